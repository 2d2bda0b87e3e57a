//! Listens for heartbeats, and prepares for each agent that comes online.

use std::sync::Arc;
use std::time::Duration;

use async_nats::Message;
use futures::StreamExt;
use muster_bus::{Bus, During};
use muster_messages::api::RoleKey;
use muster_messages::call::{Announcement, HEARTBEAT, Heartbeat};
use muster_messages::failure::describe;
use muster_messages::task::{Queue, QueueScope, Role};
use muster_messages::{subject, wire};
use tokio::sync::{Notify, Semaphore};

use super::presence::{Presence, UnknownAgent};
use crate::lifetime::{Lifetime, retry_forever};
use crate::metrics;
use crate::store::{JobStore, RoleKeys};

/// A longer text in a heartbeat is not a public key, and is not stored.
const MAX_KEY_LENGTH: usize = 99;
/// How many agents are prepared for at once. Thousands at once would all time out, and all try again.
const CONCURRENT_ARRIVALS: usize = 8;
/// The least time between roll calls for unknown agents, since every agent answers each.
const ROLL_CALL_PAUSE: Duration = Duration::from_secs(30);

/// Feeds [`Presence`] with heartbeats.
#[derive(Clone)]
pub(crate) struct HeartbeatListener {
    pub(crate) bus: Bus,
    pub(crate) presence: Presence,
    pub(crate) jobs: JobStore,
    pub(crate) role_keys: RoleKeys,
    pub(crate) lifetime: Lifetime,
}

impl HeartbeatListener {
    /// Starts to listen, and sends a roll call so that every agent sends a heartbeat at once.
    pub(crate) async fn listen(self) -> Result<(), muster_bus::Error> {
        let client = self.bus.client();
        let mut messages = client
            .subscribe(subject::HEARTBEATS)
            .await
            .during("subscribe to heartbeats")?;
        request_heartbeats(&self.bus).await?;

        let needs_roll_call = Arc::new(Notify::new());
        let repeating = repeat_roll_calls(self.bus.clone(), needs_roll_call.clone());
        self.lifetime.spawn(repeating);

        let turns = Arc::new(Semaphore::new(CONCURRENT_ARRIVALS));
        self.lifetime.clone().spawn(async move {
            while let Some(message) = messages.next().await {
                match self.update_presence(&message) {
                    Ok(Some(heartbeat)) => self.spawn_on_agent_online(heartbeat, &turns),
                    Ok(None) => {}
                    Err(UnknownAgent) => needs_roll_call.notify_waiters(),
                }
            }
        });
        Ok(())
    }

    fn spawn_on_agent_online(&self, heartbeat: Heartbeat, turns: &Arc<Semaphore>) {
        tracing::info!(agent = ?heartbeat.agent, role = %heartbeat.queue.role, "agent online");
        self.lifetime
            .spawn(self.clone().on_agent_online(heartbeat, turns.clone()));
    }

    /// Takes in a heartbeat of either form. Returns it if its agent has just come online.
    ///
    /// NATS permissions go by subject, so an agent speaks only for the role in the subject.
    fn update_presence(&self, message: &Message) -> Result<Option<Heartbeat>, UnknownAgent> {
        if let Ok(short) = wire::decode(&message.payload)
            && let Some(queue) = site_queue(&message.subject)
        {
            return self.presence.renew(&queue, &short);
        }

        let Ok(announcement) = wire::decode::<Announcement>(&message.payload) else {
            return Ok(None);
        };
        let heartbeat = announcement.heartbeat.clone();
        if *message.subject != subject::heartbeats(&heartbeat.queue.role) {
            return Ok(None);
        }
        Ok(self.presence.update(announcement).then_some(heartbeat))
    }

    /// Creates the agent's queue, lets the jobs that wait for it go on, and stores its key.
    async fn on_agent_online(self, heartbeat: Heartbeat, turns: Arc<Semaphore>) {
        let queue = heartbeat.queue;
        if let Role::Cluster(name) = &queue.role {
            metrics::initialize_counters(name);
        }

        // A queue that can't be created gives up its turn until it is tried again.
        let create_queue = || async {
            let turn = turns.acquire().await;
            self.bus.ensure_queue(&queue).await?;
            Ok(turn)
        };
        let _turn = retry_forever(HEARTBEAT.duration(), create_queue).await;
        for view in self.jobs.running() {
            view.wake_reconciler();
        }

        if let Some(key) = heartbeat.sealing_key
            && key.len() <= MAX_KEY_LENGTH
            && queue.lane.is_shared()
        {
            let role = queue.role;
            if let Err(error) = self.role_keys.set(&RoleKey { role, key }).await {
                tracing::warn!("{}", describe(&error));
            }
        }
    }
}

async fn request_heartbeats(bus: &Bus) -> Result<(), muster_bus::Error> {
    let request = bus.client().publish(subject::ROLL_CALL, Vec::new().into());
    request.await.during("request heartbeats")
}

/// Sends a roll call whenever this coordinator may have missed a full heartbeat.
async fn repeat_roll_calls(bus: Bus, is_needed: Arc<Notify>) {
    loop {
        let unknown_agent = async {
            tokio::time::sleep(ROLL_CALL_PAUSE).await;
            is_needed.notified().await;
        };
        tokio::select! {
            // The roll call is then sent once the connection is back.
            () = bus.next_disconnection() => {}
            () = unknown_agent => {}
        }
        if let Err(error) = request_heartbeats(&bus).await {
            tracing::warn!("{}", describe(&error));
        }
    }
}

/// Returns the service's queue of the site whose heartbeats have this subject.
fn site_queue(heartbeat_subject: &str) -> Option<Queue> {
    let (_, site) = heartbeat_subject.rsplit_once('.')?;
    let role = Role::Site(site.parse().ok()?);
    let lane = QueueScope::shared();
    (heartbeat_subject == subject::heartbeats(&role)).then_some(Queue { lane, role })
}
