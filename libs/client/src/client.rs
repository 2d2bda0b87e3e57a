//! The client, and how it sends one request. The other modules add the typed methods.

use std::time::Duration;

use async_nats::{HeaderMap, RequestError, RequestErrorKind};
use backon::{ConstantBuilder, Retryable};
use muster_bus::Bus;
use muster_messages::api::{
    CLIENT_HEADER, ErrorReply, IDEMPOTENCY_HEADER, LANE_HEADER, Page, RequestKind, USER_HEADER,
};
use muster_messages::permission::READS;
use muster_messages::task::QueueScope;
use muster_messages::value::Period;
use muster_messages::{subject, wire};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::decoded::Decoded;
use crate::error::{Error, Result};

/// How long the coordinator has to answer a request that needs nothing else.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// The extra time for a request that involves an agent or a large message.
const SLOW_REPLY_TIME: Period = Period::seconds(45);
/// How long an unanswered request is repeated. It is long enough for a coordinator to restart.
const RETRY_PERIOD: Duration = Duration::from_secs(6);
const RETRY_BACKOFF: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(100))
    .without_max_times();

/// A client of the coordinator's API. Clones share one connection.
#[derive(Clone)]
pub struct Client {
    bus: Bus,
    user: String,
    rights: Rights,
    /// How long an unanswered request is repeated.
    retry_period: Duration,
}

/// What the client's credentials allow. NATS would refuse anything else only by not answering.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rights {
    All,
    ReadOnly,
    /// A subscriber's credentials from the first release, which allow only [`READS`].
    ReadOnlyWithoutClusterQueries,
}

impl Client {
    /// Returns a client that submits and controls jobs in the name of `user`.
    ///
    /// The name only appears in events. What the client may do depends on its NATS credentials.
    pub fn new(bus: Bus, user: &str) -> Self {
        Self {
            bus,
            user: user.replace(char::is_control, ""),
            rights: Rights::All,
            retry_period: RETRY_PERIOD,
        }
    }

    /// Marks the credentials as a subscriber's, so that other requests fail at once.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.rights = Rights::ReadOnly;
        self
    }

    /// Does the same as [`Client::read_only`], for credentials that the first release issued.
    #[must_use]
    pub fn read_only_without_cluster_queries(mut self) -> Self {
        self.rights = Rights::ReadOnlyWithoutClusterQueries;
        self
    }

    /// Makes a request fail at once if no coordinator runs, for a caller that can do without one.
    #[must_use]
    pub fn without_retries(mut self) -> Self {
        self.retry_period = Duration::ZERO;
        self
    }

    /// Whether the credentials are marked as a subscriber's.
    pub fn is_read_only(&self) -> bool {
        self.rights != Rights::All
    }

    /// Returns the connection to NATS.
    pub fn bus(&self) -> &Bus {
        &self.bus
    }

    /// Returns the headers that say who asks.
    ///
    /// They include a new idempotency key, so that a request which is repeated after a lost reply
    /// can't create a second job.
    pub(crate) fn identity_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(USER_HEADER, self.user.as_str());
        headers.insert(IDEMPOTENCY_HEADER, uuid::Uuid::now_v7().to_string());
        headers
    }

    /// Fetches all pages of a list. `request_from` builds the request for one page.
    pub(crate) async fn all_pages<T: DeserializeOwned>(
        &self,
        request_from: impl Fn(u64) -> Request,
    ) -> Result<Decoded<Vec<T>>> {
        let mut items = Decoded::default();
        let mut next = Some(0);

        while let Some(from) = next {
            let page: Page<Value> = self.call(request_from(from)).await?;
            items.append(Decoded::from_items(&page.items));
            next = page.next;
        }
        Ok(items)
    }

    /// Sends a request, and decodes its reply.
    pub(crate) async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let reply = self.send(&request).await?;
        serde_json::from_slice(&reply).map_err(|cause| Error::UnreadableReply {
            request: request.kind,
            cause,
        })
    }

    /// Sends a request until it is answered, and returns the reply unless that is an error.
    pub(crate) async fn send(&self, request: &Request) -> Result<Vec<u8>> {
        self.check_rights(request.kind)?;

        let mut first_failure = None;
        let should_retry = |error: &RequestError| {
            let failing_since = first_failure.get_or_insert_with(Instant::now);
            !is_too_large(error) && failing_since.elapsed() < self.retry_period
        };
        let sent = (|| self.send_once(request))
            .retry(RETRY_BACKOFF)
            .when(should_retry)
            .await;

        match sent {
            Ok(reply) => match serde_json::from_slice(&reply) {
                Ok(ErrorReply { error }) => Err(Error::Refused(error)),
                Err(_) => Ok(reply),
            },
            Err(cause) if is_too_large(&cause) => Err(Error::TooLarge(request.body.len())),
            Err(cause) => Err(Error::NoAnswer {
                request: request.kind,
                cause,
            }),
        }
    }

    fn check_rights(&self, request: RequestKind) -> Result<()> {
        if self.is_read_only() && !request.is_read_only() {
            return Err(Error::ReadOnly(request));
        }
        if self.rights == Rights::ReadOnlyWithoutClusterQueries
            && !READS.contains(&request.to_string().as_str())
        {
            return Err(Error::OutdatedCredentials(request));
        }
        Ok(())
    }

    async fn send_once(&self, request: &Request) -> std::result::Result<Vec<u8>, RequestError> {
        let subject = subject::request(request.kind);
        let mut headers = request.headers.clone();
        headers.insert(CLIENT_HEADER, env!("CARGO_PKG_VERSION"));
        let message = async_nats::Request::new()
            .payload(request.body.clone().into())
            .headers(headers)
            .timeout(Some(REPLY_TIMEOUT + request.extra_time));

        let reply = self.bus.client().send_request(subject, message).await?;
        Ok(reply.payload.into())
    }
}

/// Decodes what is left of a reply after its list was taken out.
pub(crate) fn decode_reply<T: DeserializeOwned>(request: RequestKind, reply: &Value) -> Result<T> {
    T::deserialize(reply).map_err(|cause| Error::UnreadableReply { request, cause })
}

fn is_too_large(error: &RequestError) -> bool {
    error.kind() == RequestErrorKind::MaxPayloadExceeded
}

/// A request that is ready to be sent.
pub(crate) struct Request {
    kind: RequestKind,
    body: Vec<u8>,
    headers: HeaderMap,
    /// How much longer than usual the reply may take.
    extra_time: Duration,
}

impl Request {
    pub(crate) fn new(kind: RequestKind, body: &impl Serialize) -> Self {
        Self::with_bytes(kind, wire::json(body))
    }

    pub(crate) fn with_bytes(kind: RequestKind, body: Vec<u8>) -> Self {
        Self {
            kind,
            body,
            headers: HeaderMap::new(),
            extra_time: Duration::ZERO,
        }
    }

    pub(crate) fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers = headers;
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Names the group of agents that the request is for.
    pub(crate) fn scope(self, scope: &QueueScope) -> Self {
        self.header(LANE_HEADER, &scope.to_string())
    }

    /// Allows for the time that the request tells the coordinator to wait.
    pub(crate) fn waiting(mut self, wait: Option<Period>) -> Self {
        self.extra_time = wait.map_or(Duration::ZERO, Period::duration);
        self
    }

    /// Allows for the time that an agent or a large message takes.
    pub(crate) fn slow(self) -> Self {
        self.waiting(Some(SLOW_REPLY_TIME))
    }
}
