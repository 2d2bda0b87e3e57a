//! The client, and how it sends one request. The other modules add the typed methods.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{RequestError, RequestErrorKind};
use backon::{ConstantBuilder, Retryable};
use muster_bus::Bus;
use muster_messages::access::User;
use muster_messages::api::{CLIENT_HEADER, ErrorReply, Page, RequestKind, USER_HEADER};
use muster_messages::permission::READS;
use muster_messages::subject;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::decoded::Decoded;
use crate::error::{Error, Result};
use crate::request::Request;

/// How long the coordinator has to answer a request that needs nothing else.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an unanswered request is repeated. It is long enough for a coordinator to restart.
const RETRY_PERIOD: Duration = Duration::from_secs(6);
/// The same for a request that has reached a coordinator. That one may be frozen while others work,
/// and this is about how long NATS then takes to drop it.
const TIMEOUT_RETRY_PERIOD: Duration = Duration::from_secs(30);
const RETRY_BACKOFF: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(100))
    .without_max_times();

/// The reply to one attempt at a request.
type Sent = std::result::Result<Vec<u8>, RequestError>;

/// A client of the coordinator's API. Clones share one connection.
#[derive(Clone)]
pub struct Client {
    bus: Bus,
    author: String,
    /// The user that the credentials prove, if they prove one.
    user: Option<User>,
    /// Whether the coordinator has turned out to serve no verified users.
    has_fallen_back: Arc<AtomicBool>,
    rights: Rights,
    /// How long an unanswered request is repeated.
    retry_period: Duration,
}

/// What the client's credentials allow. NATS would refuse anything else only by not answering.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rights {
    /// Every request on `muster.v1.api.*`, and reading the stream of events.
    All,
    /// Only the requests of a verified user, which the coordinator allows or refuses.
    Verified,
    ReadOnly,
    /// A subscriber's credentials from the first release, which allow only [`READS`].
    ReadOnlyWithoutClusterQueries,
}

impl Client {
    /// Returns a client that submits and controls jobs in the name of `user`.
    ///
    /// The name is not verified, unless [`Client::verified`] replaces it. What the client may do
    /// depends on its NATS credentials.
    pub fn new(bus: Bus, user: &str) -> Self {
        Self {
            bus,
            author: user.replace(char::is_control, ""),
            user: None,
            has_fallen_back: Arc::default(),
            rights: Rights::All,
            retry_period: RETRY_PERIOD,
        }
    }

    /// Sends requests as `user`, whom the credentials must have been issued to.
    ///
    /// The connection must use [`User::inbox_prefix`] as its inbox.
    #[must_use]
    pub fn verified(mut self, user: User) -> Self {
        self.author = user.name.to_string();
        self.user = Some(user);
        self.rights = Rights::Verified;
        self
    }

    /// Does the same as [`Client::verified`], for credentials that also have the permissions of the
    /// first release's operators. They work with a coordinator that knows no verified users, too.
    #[must_use]
    pub fn verified_if_supported(self, user: User) -> Self {
        Self {
            rights: Rights::All,
            ..self.verified(user)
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
        !matches!(self.rights, Rights::All | Rights::Verified)
    }

    /// Returns the user that the credentials prove, if they prove one.
    pub fn user(&self) -> Option<&User> {
        self.user.as_ref()
    }

    /// Whether the credentials are limited to some sites or clusters.
    pub fn has_limited_scope(&self) -> bool {
        self.user().is_some_and(|user| user.scope.is_limited())
    }

    /// Returns the name under which this client's jobs are recorded.
    pub fn author(&self) -> &str {
        &self.author
    }

    pub(crate) fn may_use_jetstream(&self) -> bool {
        self.rights == Rights::All
    }

    /// Returns the connection to NATS.
    pub fn bus(&self) -> &Bus {
        &self.bus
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
            !is_too_large(error) && failing_since.elapsed() < self.retry_period_after(error)
        };
        let sending = (|| self.send_once(request))
            .retry(RETRY_BACKOFF)
            .when(should_retry);

        let own_subject = match &self.user {
            Some(user) => subject::user_request(user, request.kind),
            None => subject::request(request.kind),
        };
        let sent = tokio::select! {
            sent = sending => sent,
            () = self.bus.denied(&own_subject) => return Err(Error::Denied(own_subject)),
        };

        match sent {
            Ok(reply) => match serde_json::from_slice(&reply) {
                Ok(ErrorReply { error }) => Err(Error::Refused(error)),
                Err(_) => Ok(reply),
            },
            Err(cause) if is_too_large(&cause) => Err(Error::TooLarge(request.body.len())),
            Err(cause) if self.rights == Rights::Verified && has_no_responders(&cause) => {
                Err(Error::NoVerifiedUsers)
            }
            Err(cause) => Err(Error::NoAnswer {
                request: request.kind,
                subject: own_subject,
                cause,
            }),
        }
    }

    fn retry_period_after(&self, error: &RequestError) -> Duration {
        let has_timed_out = error.kind() == RequestErrorKind::TimedOut && self.bus.is_connected();
        if has_timed_out && !self.retry_period.is_zero() {
            TIMEOUT_RETRY_PERIOD
        } else {
            self.retry_period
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

    async fn send_once(&self, request: &Request) -> Sent {
        let unverified = subject::request(request.kind);
        let Some(user) = &self.user else {
            return self.send_on(unverified, request).await;
        };

        if !self.has_fallen_back.load(Ordering::Relaxed) {
            let verified = subject::user_request(user, request.kind);
            match self.send_on(verified.clone(), request).await {
                Err(error) if has_no_responders(&error) && self.rights == Rights::All => {}
                sent => return sent,
            }

            // Either no coordinator ran, or an older one. A newer one that has started meanwhile
            // must not get the request without its user.
            let probe = Request::with_bytes(RequestKind::Status, Vec::new());
            self.send_on(subject::request(probe.kind), &probe).await?;
            match self.send_on(verified, request).await {
                Err(error) if has_no_responders(&error) => {}
                sent => return sent,
            }
            self.has_fallen_back.store(true, Ordering::Relaxed);
        }
        self.send_on(unverified, request).await
    }

    async fn send_on(&self, subject: String, request: &Request) -> Sent {
        let mut headers = request.headers.clone();
        headers.insert(CLIENT_HEADER, env!("CARGO_PKG_VERSION"));
        headers.insert(USER_HEADER, self.author.as_str());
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

fn has_no_responders(error: &RequestError) -> bool {
    error.kind() == RequestErrorKind::NoResponders
}

fn is_too_large(error: &RequestError) -> bool {
    error.kind() == RequestErrorKind::MaxPayloadExceeded
}
