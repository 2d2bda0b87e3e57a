//! The connection to NATS, and requests and replies over it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::connection::State;
use async_nats::{
    Client, ClientError, ConnectErrorKind, ConnectOptions, Event, Message, Request, jetstream,
};
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::{subject, wire};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backoff::Reconnect;
use crate::credential::CredentialInfo;
use crate::endpoint::Endpoint;
use crate::error::{During, Error};
use crate::http_proxy::Route;
use crate::notices::Notices;

const PING_INTERVAL: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection to NATS. Clones share it, and it reconnects by itself.
#[derive(Clone)]
pub struct Bus {
    client: Client,
    jetstream: jetstream::Context,
    /// Set by [`Bus::close`], after which losing the server is not logged.
    is_closed: Arc<AtomicBool>,
    notices: Notices,
    endpoint: Arc<Endpoint>,
    credential: Option<CredentialInfo>,
}

impl Bus {
    /// Connects, with no retry. `name` is what the server's monitoring shows for this client.
    ///
    /// A `wss://` address is reached through the proxy in `HTTPS_PROXY`, unless `NO_PROXY` lists it.
    pub async fn connect(endpoint: &Endpoint, name: &str) -> Result<Self, Error> {
        Self::connect_with(endpoint, name, Reconnect::Promptly, None).await
    }

    /// Does the same as [`Bus::connect`], and chooses how the connection is restored once it is lost.
    ///
    /// A silent server is pinged after 10 s, or after `ping_interval` if that is longer. Three
    /// unanswered pings count as a loss.
    pub async fn connect_with(
        endpoint: &Endpoint,
        name: &str,
        reconnect: Reconnect,
        ping_interval: Option<Duration>,
    ) -> Result<Self, Error> {
        let is_closed = Arc::new(AtomicBool::new(false));
        let notices = Notices::default();
        let options = base_options(name, is_closed.clone(), notices.clone())
            .ping_interval(ping_interval.unwrap_or_default().max(PING_INTERVAL));
        let client = dial(endpoint, endpoint.configure(options)?, reconnect).await?;

        let jetstream = match &endpoint.domain {
            Some(domain) => jetstream::with_domain(client.clone(), domain),
            None => jetstream::new(client.clone()),
        };
        Ok(Self {
            client,
            jetstream,
            is_closed,
            notices,
            endpoint: Arc::new(endpoint.clone()),
            credential: endpoint.credential(),
        })
    }

    /// Returns the core NATS client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Returns the JetStream context.
    pub fn jetstream(&self) -> &jetstream::Context {
        &self.jetstream
    }

    /// Waits until NATS denies this connection the subject of a user's request.
    ///
    /// The request itself would only time out.
    pub async fn denied(&self, subject: &str) {
        self.notices.denied(subject).await;
    }

    /// Returns a future that ends when the connection is next lost. Messages may be lost with it.
    pub fn next_disconnection(&self) -> impl Future<Output = ()> + Send + use<> {
        self.notices.next_disconnection()
    }

    pub(crate) fn notices(&self) -> &Notices {
        &self.notices
    }

    /// Describes the credentials of this connection, if Muster has issued them.
    ///
    /// Their file may have been replaced since, but a connection keeps those that it began with.
    pub fn credential(&self) -> Option<&CredentialInfo> {
        self.credential.as_ref()
    }

    /// Returns whether the connection is up at this moment.
    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Returns a warning for each way in which this connection is less secure than one that
    /// `muster init` sets up.
    pub fn weaknesses(&self) -> Vec<Check> {
        let server = self.client.server_info();
        let mut warnings = Vec::new();

        if !server.auth_required {
            warnings.push(Check::warning(
                Code::BROKER_WEAK,
                "NATS requires no login, so anyone who can reach it can run commands as root \
                 on your hosts",
                "require a login, with the permissions that `muster init --existing-nats` \
                 prints",
            ));
        }

        if self.endpoint.is_loopback() || self.endpoint.requires_tls() {
            return warnings;
        }
        if server.tls_required {
            warnings.push(Check::warning(
                Code::BROKER_WEAK,
                "TLS is not enforced by this client, so an attacker on the network could turn \
                 it off",
                "write the address as tls://",
            ));
        } else {
            warnings.push(Check::warning(
                Code::BROKER_WEAK,
                "the connection to NATS is not encrypted",
                "turn TLS on, and use tls:// or wss://",
            ));
        }
        warnings
    }

    /// Returns a warning if the server is older than Muster needs.
    pub fn version_warning(&self) -> Option<String> {
        if self.client.is_server_compatible(2, 10, 0) {
            return None;
        }

        let version = self.client.server_info().version;
        Some(format!(
            "nats-server {version} can't sync each write, so a power cut may lose jobs; \
             use 2.10 or later"
        ))
    }

    /// Sends a message in Muster's wire encoding, and decodes the reply.
    pub async fn request<T: DeserializeOwned>(
        &self,
        subject: String,
        message: &impl Serialize,
        timeout: Duration,
    ) -> Result<T, Error> {
        let operation = format!("get an answer on {subject}");
        let request = Request::new()
            .payload(wire::encode(message).into())
            .timeout(Some(timeout));

        let reply = self
            .client
            .send_request(subject, request)
            .await
            .during(&operation)?;
        wire::decode(&reply.payload).during(operation)
    }

    /// Replies to a request that was made with [`Bus::request`].
    ///
    /// A failure is only logged, since a requester that gets no reply asks again.
    pub async fn reply(&self, request: &Message, answer: &impl Serialize) {
        let Some(inbox) = &request.reply else {
            return;
        };
        // The requester chooses this subject, and must not make us publish on one that it may not.
        if !subject::is_for_answers(inbox) {
            return;
        }

        let payload = wire::encode(answer).into();
        if let Err(error) = self.client.publish(inbox.clone(), payload).await {
            tracing::warn!(%error, "could not answer a request on {}", request.subject);
        }
    }

    /// Sends what is buffered, for a process that is about to exit. It does not wait long for a
    /// server that is gone.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, self.client.flush()).await;
    }

    /// Flushes, and stops logging connection events, since the server is expected to go away.
    pub async fn close(self) {
        self.flush().await;
        self.is_closed.store(true, Ordering::Relaxed);
    }
}

/// Makes the first connection, directly or through a proxy, and sets how later ones are made.
async fn dial(
    endpoint: &Endpoint,
    mut options: ConnectOptions,
    reconnect: Reconnect,
) -> Result<Client, Error> {
    let mut servers = endpoint.servers.clone();
    let mut forwarder = None;
    if let Some(route) = Route::find(&servers, |name| std::env::var(name).ok())? {
        options = route.configure(options);
        servers = vec![forwarder.insert(route.forward().await?).address.clone()];
    }

    // async-nats also asks for a delay before the first connection, which needs none.
    let has_connected = Arc::new(AtomicBool::new(false));
    let is_reconnecting = has_connected.clone();
    let options = options.reconnect_delay_callback(move |attempt| {
        // The client keeps this callback, and so the forwarder, for as long as it may reconnect.
        let _keep = &forwarder;
        if is_reconnecting.load(Ordering::Relaxed) {
            reconnect.delay(attempt, &mut fastrand::Rng::new())
        } else {
            Duration::ZERO
        }
    });

    let client = options.connect(servers).await;
    has_connected.store(true, Ordering::Relaxed);
    client.during(format!("connect to NATS at {endpoint}"))
}

/// Returns the options that do not depend on the endpoint.
fn base_options(name: &str, is_closed: Arc<AtomicBool>, notices: Notices) -> ConnectOptions {
    ConnectOptions::new()
        .name(name)
        .connection_timeout(CONNECT_TIMEOUT)
        .event_callback(move |event| {
            let is_handled = notices.record(&event);
            if !is_handled && !is_closed.load(Ordering::Relaxed) {
                log_event(&event);
            }
            std::future::ready(())
        })
}

fn log_event(event: &Event) {
    match event {
        Event::Disconnected => tracing::warn!("lost the connection to NATS; reconnecting"),
        Event::ServerError(error) => tracing::warn!(%error, "NATS reported an error"),
        Event::ClientError(ClientError::Other(cause))
            if *cause == ConnectErrorKind::AuthorizationViolation.to_string() =>
        {
            tracing::warn!("NATS refuses the credentials; they may be revoked or may have expired");
        }
        other => tracing::debug!(event = %other, "NATS"),
    }
}
