//! A scripted agent's presence and its queue.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use async_nats::Subscriber;
use async_nats::jetstream::stream::LastRawMessageErrorKind;
use futures::StreamExt;
use muster_bus::{Bus, Delivery, SealingKey, Verifier};
use muster_messages::call::{Announcement, HEARTBEAT, Heartbeat};
use muster_messages::failure::Failure;
use muster_messages::fleet::NodeObject;
use muster_messages::job::{Feature, JobKind};
use muster_messages::query::Query;
use muster_messages::task::{Queue, QueueScope, Role, Task};
use muster_messages::{subject, wire};
use serde::Serialize;
use tokio::task::JoinSet;

use super::queries::Responder;
use super::samples::CLUSTER_UID;
use super::task::ScriptedTask;
use crate::support::{Api, Fleet, RUNTIME, block_on, eventually, wait_for};

/// What a scripted agent announces about itself.
#[must_use]
pub(crate) struct AgentBuilder {
    role: Role,
    name: String,
    features: BTreeSet<Feature>,
}

impl AgentBuilder {
    fn new(role: Role) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);

        let mut features = Feature::settings_and_waivers();
        features.extend(JobKind::ALL.iter().map(Feature::for_kind));
        Self {
            role,
            name: format!("scripted-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
            features,
        }
    }

    /// Sets the agent's name. The default is unique.
    pub(crate) fn name(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    /// Sets the features that the agent announces. The default is all that this build has.
    pub(crate) fn features(mut self, features: &[Feature]) -> Self {
        self.features = features.iter().cloned().collect();
        self
    }

    /// Starts the agent, and waits until the coordinator lists it as online.
    pub(crate) fn start(self, fleet: &Fleet) -> ScriptedAgent {
        let key = std::fs::read_to_string(fleet.admin.path("state/coordinator.pub")).unwrap();
        let mut agent = ScriptedAgent {
            bus: fleet.connect(),
            coordinator_key: key.parse().unwrap(),
            heartbeat: self.heartbeat(),
            features: self.features,
            responder: Arc::new(Responder::new(CLUSTER_UID.to_owned())),
            background: JoinSet::new(),
        };

        agent.start_answering_queries();
        agent.start_heartbeats();
        eventually("a scripted agent is online", || agent.is_listed());
        agent
    }

    fn heartbeat(&self) -> Heartbeat {
        let cluster_uid = match self.role {
            Role::Cluster(_) => Some(CLUSTER_UID.to_owned()),
            _ => None,
        };
        Heartbeat {
            agent: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            queue: Queue {
                lane: QueueScope::shared(),
                role: self.role.clone(),
            },
            cluster_uid,
            sealing_key: Some(shared_sealing_key().public()),
            tasks: 0,
            leaving: false,
        }
    }
}

/// An agent for one role. It sends heartbeats and answers queries by itself, and takes a task only
/// when the test asks it to.
///
/// When dropped it falls silent, as an agent that crashed. [`ScriptedAgent::stop`] leaves cleanly.
pub(crate) struct ScriptedAgent {
    bus: Bus,
    coordinator_key: Verifier,
    heartbeat: Heartbeat,
    features: BTreeSet<Feature>,
    responder: Arc<Responder>,
    background: JoinSet<()>,
}

impl ScriptedAgent {
    /// Describes an agent for a site.
    pub(crate) fn site(name: &str) -> AgentBuilder {
        Self::with_role(Role::Site(name.parse().unwrap()))
    }

    /// Describes an agent for a cluster.
    pub(crate) fn cluster(name: &str) -> AgentBuilder {
        Self::with_role(Role::Cluster(name.parse().unwrap()))
    }

    /// Describes an agent for any role.
    pub(crate) fn with_role(role: Role) -> AgentBuilder {
        AgentBuilder::new(role)
    }

    /// Returns the role that the agent serves.
    pub(crate) fn role(&self) -> &Role {
        &self.heartbeat.queue.role
    }

    /// Waits for the next task in the role's queue, and verifies its signature and its address.
    #[track_caller]
    pub(crate) fn next_task(&self) -> ScriptedTask {
        let queue = &self.heartbeat.queue;
        let delivery = wait_for(&format!("{} gets a task", queue.role), || {
            block_on(self.pull())
        });

        let task: Task = self.coordinator_key.verify(delivery.payload()).unwrap();
        assert_eq!(task.queue, *queue);
        ScriptedTask::new(self.bus.clone(), &self.heartbeat.agent, task, delivery)
    }

    /// Returns whether the role's queue has a task. That includes one that the test still holds.
    pub(crate) fn has_task(&self) -> bool {
        block_on(async {
            let tasks = self.bus.jetstream().get_stream(subject::TASK_STREAM);
            let tasks = tasks.await.unwrap();
            let queue = subject::queue(&self.heartbeat.queue);
            match tasks.get_last_raw_message_by_subject(&queue).await {
                Ok(_) => true,
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => false,
                Err(error) => panic!("could not read the queue: {error}"),
            }
        })
    }

    /// Answers the coordinator's queries with `rule` wherever it returns `Some`.
    ///
    /// Other queries get the answer of a healthy cluster with no nodes.
    pub(crate) fn answer_queries<T: Serialize>(
        &self,
        rule: impl Fn(&Query) -> Option<Result<T, Failure>> + Send + 'static,
    ) {
        self.responder.add_rule(rule);
    }

    /// Adds a Node to the scripted cluster, or replaces the one with this name.
    pub(crate) fn put_node(&self, name: &str, node: NodeObject) {
        self.responder
            .nodes
            .lock()
            .insert(name.parse().unwrap(), node);
    }

    /// Sends a last heartbeat, and waits until the coordinator has taken the agent off its list.
    pub(crate) fn stop(mut self) {
        block_on(self.background.shutdown());
        self.heartbeat.leaving = true;
        block_on(send_heartbeat(
            &self.bus,
            &self.heartbeat.queue.role,
            self.encode_heartbeat(),
        ));
        eventually("a scripted agent has left", || !self.is_listed());
    }

    fn encode_heartbeat(&self) -> Vec<u8> {
        let announcement = Announcement::new(self.heartbeat.clone(), self.features.clone());
        wire::encode(&announcement)
    }

    fn start_heartbeats(&mut self) {
        let bus = self.bus.clone();
        let role = self.heartbeat.queue.role.clone();
        let heartbeat = self.encode_heartbeat();
        let mut roll_calls = self.subscribe(subject::ROLL_CALL.to_owned());
        let heartbeats = async move {
            loop {
                send_heartbeat(&bus, &role, heartbeat.clone()).await;
                let _ = tokio::time::timeout(HEARTBEAT.duration(), roll_calls.next()).await;
            }
        };
        self.background.spawn_on(heartbeats, RUNTIME.handle());
    }

    fn start_answering_queries(&mut self) {
        let queue = &self.heartbeat.queue;
        let Role::Cluster(cluster) = &queue.role else {
            return;
        };
        let queries = self.subscribe(subject::examinations(&queue.lane, cluster));
        let responder = self.responder.clone();
        let answers = responder.serve(self.bus.clone(), self.coordinator_key.clone(), queries);
        self.background.spawn_on(answers, RUNTIME.handle());
    }

    fn subscribe(&self, subject: String) -> Subscriber {
        block_on(self.bus.client().subscribe(subject)).unwrap()
    }

    fn is_listed(&self) -> bool {
        let agents = Api::new(self.bus.clone()).list("agents");
        agents
            .iter()
            .any(|agent| agent["agent"] == self.heartbeat.agent && agent["online"] == true)
    }

    /// Waits a few seconds for a task. Returns `None` at once if the queue does not exist yet.
    async fn pull(&self) -> Option<Delivery> {
        let puller = self.bus.puller(&self.heartbeat.queue).await.ok()?;
        let mut batch = pin!(puller.pull(1).await.ok()?);
        batch.next().await?.ok()
    }
}

async fn send_heartbeat(bus: &Bus, role: &Role, payload: Vec<u8>) {
    let subject = subject::heartbeats(role);
    bus.client().publish(subject, payload.into()).await.unwrap();
}

/// Returns the key of all scripted agents. The agents of one role must agree on their key.
fn shared_sealing_key() -> &'static SealingKey {
    static KEY: LazyLock<SealingKey> = LazyLock::new(SealingKey::ephemeral);
    &KEY
}
