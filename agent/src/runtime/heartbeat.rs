//! Tells coordinators that the agent is online, which roles it has, and what it supports in each.

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{During, Error};
use muster_messages::call::{Announcement, HEARTBEAT, Heartbeat};
use muster_messages::task::{Queue, Role};
use muster_messages::{subject, wire};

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

/// Publishes the announcements now, at each interval, on each roll call, when a listener, an
/// outage or the credential changes, and when the agent stops.
pub(crate) async fn start(
    agent: &Arc<AgentContext>,
    mut announcements: Vec<Announcement>,
) -> Result<(), Error> {
    let mut roll_calls = agent
        .bus
        .client()
        .subscribe(subject::ROLL_CALL)
        .await
        .during("subscribe to heartbeat requests")?;
    let mut listeners = agent.listeners.subscribe();
    let mut credential = agent.credential.subscribe();
    let mut outages = agent.outages.subscribe();
    publish(agent, &mut announcements).await;

    let context = agent.clone();
    agent.background.spawn(async move {
        while !context.stopping.is_cancelled() {
            tokio::select! {
                () = tokio::time::sleep(HEARTBEAT.duration()) => {}
                Some(_) = roll_calls.next() => {}
                Ok(()) = listeners.changed() => {}
                Ok(()) = outages.changed() => {}
                Ok(()) = credential.changed() => {}
                () = context.stopping.cancelled() => {}
            }
            publish(&context, &mut announcements).await;
        }
    });
    Ok(())
}

/// Brings each announcement up to date, and publishes it.
async fn publish(agent: &AgentContext, announcements: &mut [Announcement]) {
    for announcement in announcements {
        describe_installation(agent, announcement);
        let heartbeat = &mut announcement.heartbeat;
        announcement.listener = agent.listeners.borrow().get(&heartbeat.queue.role).cloned();
        announcement.is_api_server_down = agent.outages.borrow().contains(&heartbeat.queue.role);
        announcement.clock = Some(Timestamp::now().as_second());
        heartbeat.tasks = agent.tasks.len();
        heartbeat.leaving = agent.stopping.is_cancelled();

        let subject = subject::heartbeats(&heartbeat.queue.role);
        let payload = wire::encode(announcement).into();
        if let Err(error) = agent.bus.client().publish(subject, payload).await {
            tracing::debug!(%error, "could not send a heartbeat");
        }
    }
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
