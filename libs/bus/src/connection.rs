//! Connecting, and plain requests.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event, Request, ServerAddr, jetstream};
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{During, Error};

/// Where NATS is, and how to log in.
#[derive(Clone)]
pub struct Endpoint {
    /// One or more servers of the same cluster. A URL may hold a user and password, or a token.
    pub servers: Vec<ServerAddr>,
    /// A credentials file.
    pub creds: Option<PathBuf>,
}

impl std::fmt::Display for Endpoint {
    /// Leaves out any password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = |server: &ServerAddr| match server.host() {
            host if host.contains(':') => format!("{}://[{host}]:{}", server.scheme(), server.port()),
            host => format!("{}://{host}:{}", server.scheme(), server.port()),
        };
        f.write_str(&self.servers.iter().map(shown).collect::<Vec<_>>().join(","))
    }
}

/// A connection to NATS. Clones share it, and it reconnects by itself.
#[derive(Clone)]
pub struct Bus {
    client: Client,
    jetstream: jetstream::Context,
    closed: Arc<AtomicBool>,
}

impl Bus {
    /// Connects once; `name` is what the server's monitoring shows.
    pub async fn connect(endpoint: &Endpoint, name: &str) -> Result<Self, Error> {
        let closed = Arc::new(AtomicBool::new(false));
        let was_closed = closed.clone();
        let mut options = ConnectOptions::new()
            .name(name)
            .ping_interval(Duration::from_secs(10))
            .connection_timeout(Duration::from_secs(5))
            .event_callback(move |event| {
                if !was_closed.load(Ordering::Relaxed) {
                    log(&event);
                }
                std::future::ready(())
            });
        if let Some(path) = &endpoint.creds {
            options = options.credentials_file(path).await.during(format!("read {}", path.display()))?;
        }
        options = match endpoint.servers.first().map(|server| (server.username(), server.password())) {
            Some((Some(user), Some(password))) => options.user_and_password(user.into(), password.into()),
            Some((Some(token), None)) => options.token(token.into()),
            _ => options,
        };
        let client = options.connect(&endpoint.servers).await.during(format!("connect to NATS at {endpoint}"))?;
        Ok(Self { jetstream: jetstream::new(client.clone()), client, closed })
    }

    /// The core NATS client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The JetStream context.
    pub fn jetstream(&self) -> &jetstream::Context {
        &self.jetstream
    }

    /// What the server lacks, if it is older than Muster's target.
    pub fn version_warning(&self) -> Option<String> {
        (!self.client.is_server_compatible(2, 10, 0)).then(|| {
            let version = self.client.server_info().version;
            format!("nats-server {version} can't sync each write, so a power cut may lose jobs; use 2.10 or later")
        })
    }

    /// Sends one of Muster's own messages and decodes the answer.
    pub async fn request<T: DeserializeOwned>(
        &self,
        subject: String,
        message: &impl Serialize,
        timeout: Duration,
    ) -> Result<T, Error> {
        let operation = format!("get an answer on {subject}");
        let request = Request::new().payload(wire::encode(message).into()).timeout(Some(timeout));
        let reply = self.client.send_request(subject, request).await.during(&operation)?;
        wire::decode(&reply.payload).during(operation)
    }

    /// Answers a request made with [`Bus::request`]. An asker that hears nothing asks again.
    pub async fn reply(&self, request: &async_nats::Message, answer: &impl Serialize) {
        if let Some(inbox) = request.reply.clone()
            && let Err(error) = self.client.publish(inbox, wire::encode(answer).into()).await
        {
            tracing::warn!(%error, "could not answer a request on {}", request.subject);
        }
    }

    /// Sends what is buffered, for a process that is about to exit. It does not wait for a server that is gone.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.client.flush()).await;
    }

    /// Flushes, and expects the server to go away.
    pub async fn close(self) {
        self.flush().await;
        self.closed.store(true, Ordering::Relaxed);
    }
}

fn log(event: &Event) {
    match event {
        Event::Disconnected => tracing::warn!("lost the connection to NATS; reconnecting"),
        Event::ServerError(error) => tracing::warn!(%error, "NATS refused something"),
        other => tracing::debug!(event = %other, "NATS"),
    }
}
