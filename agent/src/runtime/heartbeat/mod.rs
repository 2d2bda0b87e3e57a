//! Tells coordinators that the agent is online, which roles it has, and what it supports in each.

mod schedule;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_nats::Subscriber;
use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{CredentialInfo, During, Error};
use muster_messages::call::{
    Announcement, HEARTBEAT, Heartbeat, ShortHeartbeat, ShortHeartbeatQuery,
};
use muster_messages::relay::ListenerId;
use muster_messages::task::{Queue, Role};
use muster_messages::value::Period;
use muster_messages::{subject, wire};
use tokio::sync::watch;
use tokio::time::Instant;

use self::schedule::{Form, Schedule};
use super::context::AgentContext;

/// Returns the heartbeat for one of the agent's roles.
pub(crate) fn for_role(agent: &AgentContext, role: Role) -> Heartbeat {
    Heartbeat {
        agent: agent.name.clone(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        queue: Queue {
            lane: agent.lane.clone(),
            role,
        },
        cluster_uid: None,
        sealing_key: Some(agent.sealing_key.public()),
        tasks: 0,
        leaving: false,
    }
}

/// Publishes the roles' heartbeats until the agent stops. Those of sites come every `site_interval`.
pub(crate) async fn start(
    agent: &Arc<AgentContext>,
    announcements: Vec<Announcement>,
    site_interval: Period,
) -> Result<(), Error> {
    let (sites, clusters): (Vec<_>, Vec<_>) = announcements
        .into_iter()
        .partition(|it| matches!(it.heartbeat.queue.role, Role::Site(_)));

    // A short heartbeat does not name its lane. And a cluster's agents read each other's full ones.
    let site_interval = agent.lane.is_shared().then_some(site_interval);
    for (announcements, short_interval) in [(clusters, None), (sites, site_interval)] {
        if announcements.is_empty() {
            continue;
        }
        let subscribed = agent.bus.client().subscribe(subject::ROLL_CALL).await;
        let roll_calls = subscribed.during("subscribe to heartbeat requests")?;

        let mut sender = Sender {
            agent: agent.clone(),
            announcements,
            schedule: Schedule::new(short_interval),
        };
        let changes = Changes {
            roll_calls,
            listeners: agent.listeners.subscribe(),
            outages: agent.outages.subscribe(),
            credential: agent.credential.subscribe(),
        };
        sender.publish().await;
        agent.background.spawn(sender.run(changes));
    }
    Ok(())
}

/// What calls for a full heartbeat at once.
struct Changes {
    roll_calls: Subscriber,
    listeners: watch::Receiver<HashMap<Role, ListenerId>>,
    outages: watch::Receiver<HashSet<Role>>,
    credential: watch::Receiver<Option<CredentialInfo>>,
}

impl Changes {
    async fn next(&mut self) {
        tokio::select! {
            Some(_) = self.roll_calls.next() => {}
            Ok(()) = self.listeners.changed() => {}
            Ok(()) = self.outages.changed() => {}
            Ok(()) = self.credential.changed() => {}
        }
    }
}

/// Sends the heartbeats of the roles that have one schedule.
struct Sender {
    agent: Arc<AgentContext>,
    announcements: Vec<Announcement>,
    schedule: Schedule,
}

impl Sender {
    async fn run(mut self, mut changes: Changes) {
        let agent = self.agent.clone();
        while !agent.stopping.is_cancelled() {
            let disconnection = agent.bus.next_disconnection();
            let is_routine = tokio::select! {
                () = self.wait_for_turn() => agent.bus.is_connected(),
                () = changes.next() => false,
                () = disconnection => false,
                () = agent.stopping.cancelled() => false,
            };
            if !is_routine {
                self.schedule.restart();
            }
            self.publish().await;
        }
    }

    /// Waits until the next heartbeat is due. Meanwhile it may ask whether that can be a short one.
    async fn wait_for_turn(&mut self) {
        let due = Instant::now() + self.schedule.interval().duration();
        if self.schedule.should_ask()
            && let Some(first) = self.announcements.first()
        {
            let subject = subject::calls(&first.heartbeat.queue.role);
            let query = ShortHeartbeatQuery::ShortHeartbeats;
            let bus = &self.agent.bus;
            if let Ok(()) = bus.request(subject, &query, HEARTBEAT.duration()).await {
                self.schedule.allow_short();
            }
        }
        tokio::time::sleep_until(due).await;
    }

    async fn publish(&mut self) {
        let agent = &self.agent;
        let form = self.schedule.next_form();
        let interval = Some(self.schedule.interval()).filter(|it| *it != HEARTBEAT);

        for announcement in &mut self.announcements {
            let payload = match form {
                Form::Full => {
                    update(agent, announcement);
                    announcement.interval = interval;
                    wire::encode(announcement)
                }
                Form::Short => {
                    let clock = Timestamp::now().as_second();
                    let fields = (agent.name.clone(), agent.tasks.len(), clock);
                    wire::encode(&ShortHeartbeat::from(fields))
                }
            };

            let subject = subject::heartbeats(&announcement.heartbeat.queue.role);
            if let Err(error) = agent.bus.client().publish(subject, payload.into()).await {
                tracing::debug!(%error, "could not send a heartbeat");
            }
        }
    }
}

/// Brings an announcement up to date.
fn update(agent: &AgentContext, announcement: &mut Announcement) {
    describe_installation(agent, announcement);

    let heartbeat = &mut announcement.heartbeat;
    announcement.listener = agent.listeners.borrow().get(&heartbeat.queue.role).cloned();
    announcement.is_api_server_down = agent.outages.borrow().contains(&heartbeat.queue.role);
    announcement.clock = Some(Timestamp::now().as_second());
    heartbeat.tasks = agent.tasks.len();
    heartbeat.leaving = agent.stopping.is_cancelled();
}

fn describe_installation(agent: &AgentContext, announcement: &mut Announcement) {
    let credential = agent.credential.borrow().clone();
    let supervision = agent.supervision.as_ref();
    announcement.credential_expires = credential.as_ref().map(|credential| credential.expires);

    let installation = &mut announcement.installation;
    installation.credential_id = credential.map(|credential| credential.id);
    installation.binary_sha256 = supervision.map(|it| it.binary_sha256.clone());
    installation.arch = Some(std::env::consts::ARCH.to_owned());
    installation.updates = agent.update_method();
}
