//! Which agents are online. It comes from heartbeats alone, and only their keys are stored.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{During, Error};
use muster_messages::api::{AgentStatus, RoleKey};
use muster_messages::call::{HEARTBEAT, Heartbeat};
use muster_messages::failure::describe;
use muster_messages::task::{Lane, Queue, Role};
use muster_messages::{subject, wire};
use tokio::time::Instant;

use crate::Shared;

const MISSED_HEARTBEATS: u32 = 3;
/// How long a service's silent agent stays in the list.
const REMEMBERED: Duration = Duration::from_secs(24 * 3600);
/// How long a role with no agent stays in the metrics, and so keeps its alert.
const MISSED: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default)]
pub(crate) struct Presence {
    agents: Mutex<HashMap<(Queue, String), Heard>>,
    /// When each of the service's roles was last heard, also from an agent that has left.
    roles: Mutex<BTreeMap<Role, Timestamp>>,
}

/// How one role is served.
pub(crate) struct Attendance {
    pub(crate) online: usize,
    pub(crate) last_heard: Timestamp,
}

struct Heard {
    heartbeat: Heartbeat,
    at: Instant,
    time: Timestamp,
}

impl Heard {
    fn is_online(&self) -> bool {
        self.at.elapsed() < HEARTBEAT.duration() * MISSED_HEARTBEATS
    }
}

impl Presence {
    pub(crate) fn online(&self, lane: &Lane) -> HashSet<Role> {
        let agents = self.lock();
        let online = agents
            .iter()
            .filter(|((queue, _), heard)| queue.lane == *lane && heard.is_online());
        online.map(|((queue, _), _)| queue.role.clone()).collect()
    }

    /// The cluster that this queue's agents serve, if they agree.
    pub(crate) fn cluster_uid(&self, queue: &Queue) -> Option<String> {
        self.agreed(queue, |heartbeat| heartbeat.cluster_uid.as_ref())
    }

    pub(crate) fn sealing_key(&self, queue: &Queue) -> Option<String> {
        self.agreed(queue, |heartbeat| heartbeat.sealing_key.as_ref())
    }

    fn agreed(&self, queue: &Queue, on: fn(&Heartbeat) -> Option<&String>) -> Option<String> {
        let agents = self.lock();
        let online = agents
            .values()
            .filter(|heard| heard.heartbeat.queue == *queue && heard.is_online());
        let mut values = online.filter_map(|heard| on(&heard.heartbeat));
        let first = values.next()?;
        values.all(|value| value == first).then(|| first.clone())
    }

    pub(crate) fn roles(&self) -> BTreeMap<Role, Attendance> {
        let mut heard = self.roles.lock().unwrap_or_else(PoisonError::into_inner);
        heard.retain(|_, time| Timestamp::now().duration_since(*time).unsigned_abs() < MISSED);
        let mut roles: BTreeMap<_, _> = heard
            .iter()
            .map(|(role, time)| {
                (
                    role.clone(),
                    Attendance {
                        online: 0,
                        last_heard: *time,
                    },
                )
            })
            .collect();
        drop(heard);
        for agent in self
            .list_in(&Lane::shared())
            .iter()
            .filter(|agent| agent.online)
        {
            roles
                .entry(agent.role.clone())
                .and_modify(|attendance| attendance.online += 1);
        }
        roles
    }

    pub(crate) fn list(&self) -> Vec<AgentStatus> {
        self.list_where(|_| true)
    }

    pub(crate) fn list_in(&self, lane: &Lane) -> Vec<AgentStatus> {
        self.list_where(|heard| heard.heartbeat.queue.lane == *lane)
    }

    fn list_where(&self, wanted: impl Fn(&&Heard) -> bool) -> Vec<AgentStatus> {
        let status = |heard: &Heard| {
            let Heartbeat {
                agent,
                version,
                queue,
                cluster_uid,
                sealing_key,
                tasks,
                ..
            } = heard.heartbeat.clone();
            let (online, embedded, last_seen) =
                (heard.is_online(), !queue.lane.is_shared(), heard.time);
            AgentStatus {
                agent,
                role: queue.role,
                online,
                embedded,
                last_seen,
                tasks,
                version,
                cluster_uid,
                sealing_key,
            }
        };
        let mut agents: Vec<_> = self
            .lock()
            .values()
            .filter(wanted)
            .map(status)
            .filter(|agent| agent.online || !agent.embedded)
            .collect();
        agents.sort_by(|a, b| (&a.role, &a.agent).cmp(&(&b.role, &b.agent)));
        agents
    }

    /// Returns whether the agent has just come online.
    fn note(&self, heartbeat: Heartbeat) -> bool {
        let key = (heartbeat.queue.clone(), heartbeat.agent.clone());
        if heartbeat.queue.lane.is_shared() {
            self.roles
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(heartbeat.queue.role.clone(), Timestamp::now());
        }
        let mut agents = self.lock();
        if heartbeat.leaving {
            agents.remove(&key);
            return false;
        }
        let before = agents.insert(
            key,
            Heard {
                heartbeat,
                at: Instant::now(),
                time: Timestamp::now(),
            },
        );
        let arrived = !before.is_some_and(|heard| heard.is_online());
        if arrived {
            agents.retain(|_, heard| heard.at.elapsed() < REMEMBERED);
        }
        arrived
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<(Queue, String), Heard>> {
        self.agents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Listens for heartbeats, and makes the queue of each agent that arrives.
pub(crate) async fn listen(shared: &Arc<Shared>) -> Result<(), Error> {
    let client = shared.bus.client();
    let mut messages = client
        .subscribe(subject::HEARTBEATS)
        .await
        .during("listen for heartbeats")?;
    client
        .publish(subject::ROLL_CALL, Vec::new().into())
        .await
        .during("ask for heartbeats")?;
    let this = shared.clone();
    shared.spawn(async move {
        while let Some(message) = messages.next().await {
            // NATS permissions go by subject, so an agent speaks only for the role in the subject.
            let heartbeat = wire::decode::<Heartbeat>(&message.payload).ok();
            let Some(heartbeat) =
                heartbeat.filter(|beat| subject::heartbeats(&beat.queue.role) == *message.subject)
            else {
                continue;
            };
            let (agent, queue, key) = (
                heartbeat.agent.clone(),
                heartbeat.queue.clone(),
                heartbeat.sealing_key.clone(),
            );
            if this.presence.note(heartbeat) {
                tracing::info!(?agent, role = %queue.role, "agent online");
                this.spawn(welcome(this.clone(), queue, key));
            }
        }
    });
    Ok(())
}

async fn welcome(shared: Arc<Shared>, queue: Queue, key: Option<String>) {
    if let Role::Cluster(name) = &queue.role {
        crate::metrics::start_counting(name);
    }
    while let Err(error) = shared.bus.ensure_queue(&queue).await {
        tracing::warn!("{}; retrying", describe(&error));
        tokio::time::sleep(HEARTBEAT.duration()).await;
    }
    shared
        .jobs
        .running()
        .iter()
        .for_each(|view| view.changed.notify_one());
    if let Some(key) = key.filter(|key| queue.lane.is_shared() && key.len() < 100) {
        let (name, latest) = (
            format!("role.{}", queue.role).replace(' ', "."),
            RoleKey {
                role: queue.role,
                key,
            },
        );
        let kept = shared
            .store
            .modify(&name, |known: Option<&RoleKey>| {
                (known != Some(&latest)).then(|| latest.clone())
            })
            .await;
        kept.err()
            .inspect(|error| tracing::warn!("{}", describe(error)));
    }
}
