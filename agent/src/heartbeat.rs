//! Tells coordinators that the agent is there.

use std::sync::Arc;

use futures::StreamExt;
use muster_bus::{During, Error};
use muster_messages::call::{HEARTBEAT, Heartbeat};
use muster_messages::task::{Queue, Role};
use muster_messages::{subject, wire};

use crate::Shared;

impl Shared {
    pub(crate) fn heartbeat(&self, role: Role) -> Heartbeat {
        Heartbeat {
            agent: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            queue: Queue {
                lane: self.lane.clone(),
                role,
            },
            cluster_uid: None,
            sealing_key: Some(self.sealing_key.public()),
            tasks: 0,
            leaving: false,
        }
    }
}

pub(crate) async fn start(shared: &Arc<Shared>, heartbeats: Vec<Heartbeat>) -> Result<(), Error> {
    let mut roll_calls = shared
        .bus
        .client()
        .subscribe(subject::ROLL_CALL)
        .await
        .during("listen for roll calls")?;
    beat(shared, &heartbeats).await;
    let this = shared.clone();
    shared.duties.spawn(async move {
        while !this.stopping.is_cancelled() {
            this.stopping
                .run_until_cancelled(tokio::time::timeout(
                    HEARTBEAT.duration(),
                    roll_calls.next(),
                ))
                .await;
            beat(&this, &heartbeats).await;
        }
    });
    Ok(())
}

async fn beat(shared: &Shared, heartbeats: &[Heartbeat]) {
    for heartbeat in heartbeats {
        let current = Heartbeat {
            tasks: shared.tasks.len(),
            leaving: shared.stopping.is_cancelled(),
            ..heartbeat.clone()
        };
        let sent = shared.bus.client().publish(
            subject::heartbeats(&current.queue.role),
            wire::encode(&current).into(),
        );
        if let Err(error) = sent.await {
            tracing::debug!(%error, "could not send a heartbeat");
        }
    }
}
