//! Connecting, and plain requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event, Request, jetstream};
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::{subject, wire};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{During, Endpoint, Error};

/// A connection to NATS. Clones share it, and it reconnects by itself.
#[derive(Clone)]
pub struct Bus {
    client: Client,
    jetstream: jetstream::Context,
    closed: Arc<AtomicBool>,
    endpoint: Arc<Endpoint>,
}

impl Bus {
    /// Connects once; `name` is what the server's monitoring shows.
    pub async fn connect(endpoint: &Endpoint, name: &str) -> Result<Self, Error> {
        let closed = Arc::new(AtomicBool::new(false));
        let was_closed = closed.clone();
        let options = ConnectOptions::new()
            .name(name)
            .ping_interval(Duration::from_secs(10))
            .connection_timeout(Duration::from_secs(5))
            .event_callback(move |event| {
                if !was_closed.load(Ordering::Relaxed) {
                    log(&event);
                }
                std::future::ready(())
            });
        let connecting = endpoint.log_in(options).await?.connect(&endpoint.servers);
        let client = connecting
            .await
            .during(format!("connect to NATS at {endpoint}"))?;
        let jetstream = match &endpoint.domain {
            Some(domain) => jetstream::with_domain(client.clone(), domain),
            None => jetstream::new(client.clone()),
        };
        Ok(Self {
            jetstream,
            client,
            closed,
            endpoint: Arc::new(endpoint.clone()),
        })
    }

    /// How this connection is weaker than one that `muster init` sets up.
    pub fn weaknesses(&self) -> Vec<Check> {
        let (server, is_remote) = (self.client.server_info(), !self.endpoint.is_local());
        let weaknesses = [
            (
                !server.auth_required,
                "NATS asks for no login, so whoever reaches it can run commands as root on hosts",
                "see `muster init --existing-nats`",
            ),
            (
                is_remote && !server.tls_required && !self.endpoint.requires_tls(),
                "the connection to NATS is not encrypted",
                "turn TLS on, and use tls://",
            ),
            (
                is_remote && server.tls_required && !self.endpoint.requires_tls(),
                "an impostor could turn TLS off",
                "write the address as tls://",
            ),
        ];
        let holding = weaknesses.into_iter().filter(|(holds, ..)| *holds);
        holding
            .map(|(_, weakness, fix)| Check::warning(Code::BROKER_WEAK, weakness, fix))
            .collect()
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

    /// Answers a request made with [`Bus::request`]. An asker that hears nothing asks again.
    pub async fn reply(&self, request: &async_nats::Message, answer: &impl Serialize) {
        if let Some(inbox) = request
            .reply
            .clone()
            .filter(|inbox| subject::is_for_answers(inbox))
            && let Err(error) = self
                .client
                .publish(inbox, wire::encode(answer).into())
                .await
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
