//! The cluster agent's side of NATS request and reply.
//!
//! A site sends [`requests`] on behalf of a task that it has claimed. A coordinator sends signed
//! [`queries`], which belong to no job.

mod in_flight;
mod queries;
mod requests;
mod signed_query;

use std::sync::Arc;

use async_nats::{Message, Subscriber};
use futures::StreamExt;
use muster_bus::{During, Error};
use muster_messages::failure::{Code, Failure};
use muster_messages::subject;

use self::in_flight::InFlight;
use crate::roles::cluster::ClusterRegistry;
use crate::runtime::AgentContext;

/// The NATS queue group, which gives each message to only one of a cluster's agents.
const QUEUE_GROUP: &str = "agents";

/// Who sends the messages of a subscription.
#[derive(Clone, Copy)]
enum Sender {
    Site,
    Coordinator,
}

/// Subscribes to requests and queries, and answers them until the agent stops.
pub(crate) async fn serve(clusters: &Arc<ClusterRegistry>) -> Result<(), Error> {
    let own = clusters.own();
    let agent = &own.agent;
    let client = agent.bus.client();
    let subscribe = |subject| client.queue_subscribe(subject, QUEUE_GROUP.to_owned());

    let requests = subscribe(subject::all_tickets(&agent.lane, &own.name))
        .await
        .during("subscribe to requests from site agents")?;
    let queries = subscribe(subject::examinations(&agent.lane, &own.name))
        .await
        .during("subscribe to queries from coordinators")?;

    agent.spawn_until_stopping(receive(clusters.clone(), requests, Sender::Site));
    agent.spawn_until_stopping(receive(clusters.clone(), queries, Sender::Coordinator));
    Ok(())
}

/// Handles each message of a subscription in the background, or refuses it if too many are open.
async fn receive(clusters: Arc<ClusterRegistry>, mut messages: Subscriber, sender: Sender) {
    let agent = &clusters.own().agent;
    let in_flight = InFlight::default();

    while let Some(message) = messages.next().await {
        let Some(permit) = in_flight.try_acquire(&message.subject) else {
            reply_busy(agent, &message, sender).await;
            continue;
        };

        let clusters = clusters.clone();
        agent.tasks.spawn(async move {
            match sender {
                Sender::Site => requests::handle(&clusters, &message).await,
                Sender::Coordinator => queries::handle(&clusters, &message).await,
            }
            drop(permit);
        });
    }
}

async fn reply_busy(agent: &AgentContext, message: &Message, sender: Sender) {
    tracing::debug!(subject = %message.subject, "refused a message: too many in progress");

    match sender {
        // A site of any release takes the lack of an answer as temporary, and asks again.
        Sender::Site => agent.bus.reply(message, &None::<String>).await,
        Sender::Coordinator => {
            let busy = Failure::new(
                Code::CLUSTER_UNREACHABLE,
                format!("the agent {} has too many queries in progress", agent.name),
                "try again, or start another agent for the cluster",
            );
            agent.bus.reply(message, &Err::<(), _>(busy)).await;
        }
    }
}
