//! A request with its body, its headers and the time that its reply may take.

use std::time::Duration;

use async_nats::HeaderMap;
use muster_messages::api::{IDEMPOTENCY_HEADER, LANE_HEADER, RequestKind};
use muster_messages::task::QueueScope;
use muster_messages::value::Period;
use muster_messages::wire;
use serde::Serialize;

/// The extra time for a request that involves an agent or a large message.
const SLOW_REPLY_TIME: Period = Period::seconds(45);

/// A request that is ready to be sent.
pub(crate) struct Request {
    pub(crate) kind: RequestKind,
    pub(crate) body: Vec<u8>,
    pub(crate) headers: HeaderMap,
    /// How much longer than usual the reply may take.
    pub(crate) extra_time: Duration,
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

    /// Adds a new idempotency key, so that repeating the request after a lost reply can't create a
    /// second job.
    pub(crate) fn idempotent(self) -> Self {
        self.header(IDEMPOTENCY_HEADER, &uuid::Uuid::now_v7().to_string())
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
