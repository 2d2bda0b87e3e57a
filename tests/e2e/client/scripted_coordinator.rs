//! A stand-in for the coordinator, which answers requests as a test says and records them.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use muster_bus::{Bus, Storage};
use muster_messages::api::{CLIENT_HEADER, RequestKind};
use muster_messages::subject;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::support::{Fleet, Muster, block_on, repository};

/// The id of the job in [`job`].
pub(super) const JOB: &str = "j1";
const TIME: &str = "2026-01-01T00:00:00Z";

type Answer = Box<dyn Fn(&Value) -> Value + Send>;

/// A request as it arrived.
#[derive(Clone)]
pub(super) struct Received {
    pub(super) name: String,
    pub(super) body: Value,
    pub(super) has_client_header: bool,
}

#[derive(Default)]
struct Script {
    answers: HashMap<String, Answer>,
    received: Vec<Received>,
}

/// A nats-server on loopback, on which a script answers the API's requests.
pub(super) struct ScriptedCoordinator {
    fleet: Fleet,
    bus: Bus,
    script: Arc<Mutex<Script>>,
    serving: JoinHandle<()>,
}

impl ScriptedCoordinator {
    /// Starts with the cluster `prod` and the site `shop`, and accepts every job as [`JOB`].
    pub(super) fn start() -> Self {
        let fleet = Fleet::start_server(Muster::new());
        let bus = fleet.connect();
        let script = Arc::new(Mutex::new(Script::default()));
        let serving = block_on(serve(bus.clone(), script.clone()));

        let coordinator = Self {
            fleet,
            bus,
            script,
            serving,
        };
        coordinator.reply(RequestKind::Agents, sample("Page<AgentStatus>"));
        coordinator.reply(RequestKind::Keys, sample("Page<RoleKey>"));
        coordinator.reply(RequestKind::Hosts, json!({"items": []}));
        coordinator.reply(RequestKind::Submit, json!({"job": JOB}));
        coordinator
    }

    /// Returns a new user of this service.
    pub(super) fn user(&self) -> Muster {
        self.fleet.user()
    }

    /// Answers every request of this kind with `reply`.
    pub(super) fn reply(&self, kind: RequestKind, reply: Value) {
        self.answer(kind, move |_| reply.clone());
    }

    /// Answers each request of this kind with what `answer` returns for its body.
    pub(super) fn answer(
        &self,
        kind: RequestKind,
        answer: impl Fn(&Value) -> Value + Send + 'static,
    ) {
        let answers = &mut self.script.lock().answers;
        answers.insert(kind.to_string(), Box::new(answer));
    }

    /// Returns all requests so far.
    pub(super) fn received(&self) -> Vec<Received> {
        self.script.lock().received.clone()
    }

    /// Returns the bodies of the requests of this kind so far.
    pub(super) fn bodies(&self, kind: RequestKind) -> Vec<Value> {
        self.received()
            .into_iter()
            .filter(|request| request.name == kind.to_string())
            .map(|request| request.body)
            .collect()
    }

    /// Stores events of [`JOB`] in the event stream.
    pub(super) fn publish(&self, events: &[Value]) {
        block_on(async {
            let bus = &self.bus;
            bus.ensure_event_stream(Storage::default()).await.unwrap();

            for event in events {
                let subject = format!("muster.v1.events.prod.{JOB}._job");
                let publishing = bus.jetstream().publish(subject, event.to_string().into());
                publishing.await.unwrap().await.unwrap();
            }
        });
    }
}

impl Drop for ScriptedCoordinator {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

/// Subscribes to the API, and then answers in the background.
async fn serve(bus: Bus, script: Arc<Mutex<Script>>) -> JoinHandle<()> {
    let subject = format!("{}.*", subject::API);
    let mut messages = bus.client().subscribe(subject).await.unwrap();
    // The server handles a connection's messages in order, so this returns after the subscription.
    bus.jetstream().query_account().await.unwrap();

    tokio::spawn(async move {
        while let Some(message) = messages.next().await {
            let reply = script.lock().handle(&message);
            let inbox = message.reply.unwrap();
            let replying = bus.client().publish(inbox, reply.to_string().into());
            replying.await.unwrap();
        }
    })
}

impl Script {
    fn handle(&mut self, message: &async_nats::Message) -> Value {
        let headers = message.headers.clone().unwrap_or_default();
        let request = Received {
            name: message.subject.rsplit('.').next().unwrap().to_owned(),
            body: serde_json::from_slice(&message.payload).unwrap_or_default(),
            has_client_header: headers.get(CLIENT_HEADER).is_some(),
        };

        let reply = match self.answers.get(&request.name) {
            Some(answer) => answer(&request.body),
            None => refusal("request.not_found", "the script has no answer"),
        };
        self.received.push(request);
        reply
    }
}

/// Returns the first release's sample of a reply, as a last page.
pub(super) fn sample(type_name: &str) -> Value {
    let file = std::fs::read(repository().join("tests/formats/1/api.json")).unwrap();
    let samples: Value = serde_json::from_slice(&file).unwrap();

    let of_type = samples[type_name].as_object().unwrap();
    let mut reply = of_type.values().next().unwrap().clone();
    reply.as_object_mut().unwrap().remove("next");
    reply
}

pub(super) fn refusal(code: &str, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

/// Returns the status of [`JOB`]. It has ended unless `state` is `running` or `paused`.
pub(super) fn job(kind: &str, state: &str, tasks: &[Value]) -> Value {
    let mut job = json!({
        "job": JOB,
        "kind": kind,
        "cluster": "prod",
        "state": state,
        "created": TIME,
        "targets": tasks.len(),
        "counts": {},
        "tasks": tasks,
    });

    for task in tasks {
        let count = &mut job["counts"][task["state"].as_str().unwrap_or("pending")];
        *count = json!(count.as_u64().unwrap_or_default() + 1);
    }
    match state {
        "running" => {}
        "paused" => job["paused"] = json!("the canary failed"),
        _ => job["ended"] = json!(TIME),
    }
    job
}

/// Returns the status of the task for `till-INDEX` in the site `shop`.
pub(super) fn task(index: usize, state: &str) -> Value {
    json!({
        "target": format!("till-{index}"),
        "index": index,
        "site": "shop",
        "state": state,
        "attempt": 1,
        "message": "",
        "changed": false,
    })
}

/// Returns an event of [`JOB`]. `name` is its type without the prefix, such as `job.ended`.
pub(super) fn event(name: &str, data: Value) -> Value {
    json!({
        "specversion": "1.0",
        "id": format!("{JOB}.{name}"),
        "source": format!("/muster/clusters/prod/jobs/{JOB}"),
        "time": TIME,
        "datacontenttype": "application/json",
        "type": format!("muster.v1.{name}"),
        "data": data,
    })
}
