//! A request as the handlers get it. Its NATS headers are read here, once.

use async_nats::Message;
use jiff::Timestamp;
use muster_messages::api::{
    ApiError, CLIENT_HEADER, CLUSTER_HEADER, IDEMPOTENCY_HEADER, LANE_HEADER, PART_HEADER,
    TRANSFER_HEADER, USER_HEADER, is_released_client,
};
use muster_messages::document::{self, Read};
use muster_messages::event::{Action, Steer};
use muster_messages::job::JobKind;
use muster_messages::task::QueueScope;
use serde::Serialize;

use crate::error::invalid;

const MAX_USER_CHARS: usize = 100;

/// A request from a client.
pub(super) struct Request<'a> {
    pub(super) caller: Caller,
    pub(super) body: &'a [u8],
    pub(super) transfer: TransferHeaders<'a>,
}

/// Who sent a request, according to its headers. Nothing verifies them.
pub(super) struct Caller {
    /// The name that the user gave, for the job's events.
    pub(super) user: Option<String>,
    pub(super) idempotency_key: Option<String>,
    /// Whether the client has said that it can read jobs of any kind.
    has_client_header: bool,
    /// An invalid lane fails only the requests that use it.
    lane: Result<QueueScope, ApiError>,
}

/// The headers that say how the body of `submit` or `upload` relates to a transfer.
pub(super) struct TransferHeaders<'a> {
    /// Whether the body of `submit` names a transfer that holds the job.
    pub(super) is_uploaded_job: bool,
    /// The id of the part that is the body of `upload`, in JSON.
    pub(super) part: Option<&'a str>,
    /// The cluster that the manifests in the body of `upload` are for.
    pub(super) cluster: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub(super) fn new(message: &'a Message) -> Self {
        let header = |name: &str| Some(message.headers.as_ref()?.get(name)?.as_str());
        Self {
            caller: Caller {
                user: header(USER_HEADER).map(sanitize_user),
                idempotency_key: header(IDEMPOTENCY_HEADER).map(str::to_owned),
                has_client_header: header(CLIENT_HEADER).is_some(),
                lane: header(LANE_HEADER).map_or(Ok(QueueScope::shared()), parse_lane),
            },
            body: &message.payload,
            transfer: TransferHeaders {
                is_uploaded_job: header(TRANSFER_HEADER).is_some(),
                part: header(PART_HEADER),
                cluster: header(CLUSTER_HEADER),
            },
        }
    }

    /// Reads the body as YAML or JSON. An empty body is an object with no fields.
    pub(super) fn parse<T: Read>(&self) -> Result<T, ApiError> {
        if self.body.trim_ascii().is_empty() {
            return Ok(document::read(b"{}")?);
        }
        Ok(document::read(self.body)?)
    }

    /// Returns whether the client can read a job of this kind. `parsed` is the request's body.
    pub(super) fn can_read(&self, kind: &JobKind, parsed: &impl Serialize) -> bool {
        kind.is_in_first_release()
            || !is_released_client(self.caller.has_client_header, self.body, parsed)
    }
}

impl Caller {
    /// Returns the lane of the caller's agents: the service's, unless it is an embedded command.
    pub(super) fn lane(&self) -> Result<QueueScope, ApiError> {
        self.lane.clone()
    }

    /// Returns the record of this caller taking `action` now.
    pub(super) fn steer(&self, action: Action) -> Steer {
        Steer {
            action,
            at: Timestamp::now(),
            by: self.user.clone(),
            reason: None,
        }
    }
}

fn sanitize_user(name: &str) -> String {
    let printable = name.chars().filter(|c| !c.is_control());
    printable.take(MAX_USER_CHARS).collect()
}

fn parse_lane(name: &str) -> Result<QueueScope, ApiError> {
    QueueScope::try_from(name.to_owned()).map_err(|fix| invalid(LANE_HEADER, fix))
}
