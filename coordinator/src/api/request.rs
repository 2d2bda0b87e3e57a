//! A request as the handlers get it. Its NATS headers are read here, once.

use async_nats::Message;
use muster_messages::access::User;
use muster_messages::api::audit::AuditEntry;
use muster_messages::api::output::RECIPIENT_HEADER;
use muster_messages::api::{
    ApiError, CLIENT_HEADER, CLUSTER_HEADER, IDEMPOTENCY_HEADER, LANE_HEADER, PART_HEADER,
    RequestKind, TRANSFER_HEADER, USER_HEADER, is_released_client,
};
use muster_messages::document::{self, Read};
use muster_messages::job::JobKind;
use muster_messages::task::QueueScope;
use parking_lot::Mutex;
use serde::Serialize;

use super::caller::Caller;
use crate::audit;
use crate::error::invalid;

const MAX_USER_CHARS: usize = 100;

/// A request from a client.
pub(super) struct Request<'a> {
    pub(super) kind: RequestKind,
    pub(super) caller: Caller,
    pub(super) body: &'a [u8],
    pub(super) transfer: TransferHeaders<'a>,
    pub(super) trail: Mutex<Trail>,
    /// Whether the client has said that it can read jobs of any kind.
    has_client_header: bool,
}

/// What the audit log has about a request so far.
#[derive(Default)]
pub(super) struct Trail {
    pub(super) has_entry: bool,
    /// The entries that get the request's outcome.
    pub(super) unfinished: Vec<AuditEntry>,
}

/// The headers that say how the body of `submit` or `upload` relates to a transfer.
pub(super) struct TransferHeaders<'a> {
    /// Whether the body of `submit` names a transfer that holds the job.
    pub(super) is_uploaded_job: bool,
    /// The id of the part that is the body of `upload`, in JSON.
    pub(super) part: Option<&'a str>,
    /// The cluster that the manifests in the body of `upload` are for.
    pub(super) cluster: Option<&'a str>,
    /// The public key to which the reply to `output` is encrypted.
    pub(super) recipient: Option<&'a str>,
}

impl<'a> Request<'a> {
    /// Reads a request. `verified` is the user that its subject names.
    pub(super) fn new(kind: RequestKind, verified: Option<User>, message: &'a Message) -> Self {
        let header = |name: &str| Some(message.headers.as_ref()?.get(name)?.as_str());
        let name = match &verified {
            Some(user) => Some(user.name.to_string()),
            None => header(USER_HEADER).map(sanitize_user),
        };
        // Only embedded commands have lanes of their own, and they have no verified users.
        let lane = match header(LANE_HEADER) {
            Some(lane) if verified.is_none() => parse_lane(lane),
            _ => Ok(QueueScope::shared()),
        };

        Self {
            kind,
            caller: Caller {
                verified,
                name,
                idempotency_key: header(IDEMPOTENCY_HEADER).map(str::to_owned),
                lane,
            },
            trail: Mutex::default(),
            has_client_header: header(CLIENT_HEADER).is_some(),
            body: &message.payload,
            transfer: TransferHeaders {
                is_uploaded_job: header(TRANSFER_HEADER).is_some(),
                part: header(PART_HEADER),
                cluster: header(CLUSTER_HEADER),
                recipient: header(RECIPIENT_HEADER),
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
        kind.is_in_first_release() || !is_released_client(self.has_client_header, self.body, parsed)
    }

    /// Returns an audit entry for this request, to which a handler adds what it is about.
    pub(super) fn entry(&self) -> AuditEntry {
        let Caller { verified, name, .. } = &self.caller;
        audit::new_entry(self.kind).by(verified.as_ref(), name.as_deref())
    }
}

fn sanitize_user(name: &str) -> String {
    let printable = name.chars().filter(|c| !c.is_control());
    printable.take(MAX_USER_CHARS).collect()
}

fn parse_lane(name: &str) -> Result<QueueScope, ApiError> {
    QueueScope::try_from(name.to_owned()).map_err(|fix| invalid(LANE_HEADER, fix))
}
