//! Listens for heartbeats, and prepares for each agent that comes online.

use std::sync::Arc;

use async_nats::Message;
use futures::StreamExt;
use muster_bus::{Bus, During};
use muster_messages::api::RoleKey;
use muster_messages::call::{Announcement, HEARTBEAT, Heartbeat};
use muster_messages::failure::describe;
use muster_messages::task::Role;
use muster_messages::{subject, wire};
use tokio::sync::Semaphore;

use super::presence::Presence;
use crate::lifetime::{Lifetime, retry_forever};
use crate::metrics;
use crate::store::{JobStore, RoleKeys};

/// A longer text in a heartbeat is not a public key, and is not stored.
const MAX_KEY_LENGTH: usize = 99;
/// How many agents are prepared for at once. Thousands at once would all time out, and all try again.
const CONCURRENT_ARRIVALS: usize = 8;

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
        client
            .publish(subject::ROLL_CALL, Vec::new().into())
            .await
            .during("request heartbeats")?;

        let turns = Arc::new(Semaphore::new(CONCURRENT_ARRIVALS));
        self.lifetime.clone().spawn(async move {
            while let Some(message) = messages.next().await {
                self.receive(&message, &turns);
            }
        });
        Ok(())
    }

    fn receive(&self, message: &Message, turns: &Arc<Semaphore>) {
        let Ok(announcement) = wire::decode::<Announcement>(&message.payload) else {
            return;
        };
        let heartbeat = announcement.heartbeat.clone();
        // NATS permissions go by subject, so an agent speaks only for the role in the subject.
        if *message.subject != subject::heartbeats(&heartbeat.queue.role) {
            return;
        }

        let has_come_online = self.presence.update(announcement);
        if has_come_online {
            tracing::info!(agent = ?heartbeat.agent, role = %heartbeat.queue.role, "agent online");
            self.lifetime
                .spawn(self.clone().on_agent_online(heartbeat, turns.clone()));
        }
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
