//! A plain client of `muster.v1.api.*`, which sends and returns JSON as a script would.

use std::fmt::Display;

use async_nats::{HeaderMap, Request};
use muster_bus::Bus;
use muster_messages::subject;
use serde_json::{Value, json};

use super::{WAIT_LIMIT, block_on, wait_for};

/// A connection to a coordinator's API. It never retries a request.
///
/// A request's body is anything that prints as YAML or JSON: a `&str`, or `json!(job)`.
#[derive(Clone)]
pub(crate) struct Api {
    bus: Bus,
    headers: HeaderMap,
}

impl Api {
    pub(crate) fn new(bus: Bus) -> Self {
        Self {
            bus,
            headers: HeaderMap::new(),
        }
    }

    /// Returns a client that also sends this header with every request.
    pub(crate) fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value);
        client
    }

    /// Sends a request, and returns the bytes of the reply.
    #[track_caller]
    pub(crate) fn request_bytes(&self, name: &str, body: Vec<u8>) -> Vec<u8> {
        let subject = format!("{}.{name}", subject::API);
        let request = Request::new()
            .payload(body.into())
            .headers(self.headers.clone())
            .timeout(Some(WAIT_LIMIT));
        match block_on(self.bus.client().send_request(subject, request)) {
            Ok(reply) => reply.payload.into(),
            Err(error) => panic!("no reply to {name}: {error}"),
        }
    }

    /// Sends a request, and returns the reply. A refusal is `{"error": {"code": ...}}`.
    #[track_caller]
    pub(crate) fn request(&self, name: &str, body: impl Display) -> Value {
        let reply = self.request_bytes(name, body.to_string().into_bytes());
        serde_json::from_slice(&reply).unwrap()
    }

    /// Sends a request that must not be refused, and returns the reply.
    #[track_caller]
    pub(crate) fn expect_ok(&self, name: &str, body: impl Display) -> Value {
        let reply = self.request(name, &body);
        assert!(reply["error"].is_null(), "{name} {body}: {reply}");
        reply
    }

    /// Submits a job that must be accepted, and returns its id.
    #[track_caller]
    pub(crate) fn submit(&self, job: impl Display) -> String {
        let reply = self.expect_ok("submit", job);
        reply["job"].as_str().unwrap().to_owned()
    }

    /// Returns a job's status, with the first page of its tasks.
    #[track_caller]
    pub(crate) fn status(&self, job: &str) -> Value {
        self.expect_ok("status", json!({"job": job}))
    }

    /// Waits until a job has ended, and returns its status.
    #[track_caller]
    pub(crate) fn wait_for_end(&self, job: &str) -> Value {
        let status = self.expect_ok("status", json!({"job": job, "wait": "60s"}));
        assert!(status["ended"].is_string(), "it has not ended: {status}");
        status
    }

    /// Waits until one task is in this state, and returns the task's status.
    #[track_caller]
    pub(crate) fn wait_for_task(&self, job: &str, index: usize, state: &str) -> Value {
        wait_for(&format!("task {index} of {job} is {state}"), || {
            let task = self.status(job)["tasks"][index].take();
            (task["state"] == state).then_some(task)
        })
    }

    /// Returns all events of a job. It waits for the last one, so the job must be about to end.
    #[track_caller]
    pub(crate) fn events(&self, job: &str) -> Vec<Value> {
        let mut events = Vec::new();
        let mut from = json!(0);
        wait_for(&format!("{job} has published its last event"), || {
            let mut page = self.expect_ok("watch", json!({"job": job, "from": from}));
            events.append(page["events"].as_array_mut().unwrap());
            from = page["next"].take();
            (page["ended"] == true).then_some(())
        });
        events
    }

    /// Returns the items of every page of a list, such as `jobs`, `hosts` or `agents`.
    ///
    /// It asks in YAML, so that the coordinator does not take it for the first release's CLI.
    #[track_caller]
    pub(crate) fn list(&self, name: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut from = json!(0);
        while !from.is_null() {
            let mut page = self.expect_ok(name, format!("from: {from}"));
            items.append(page["items"].as_array_mut().unwrap());
            from = page["next"].take();
        }
        items
    }
}
