//! The cluster agent's side of NATS request and reply.
//!
//! A site sends [`requests`] on behalf of a task that it has claimed. A coordinator sends signed
//! [`queries`], which belong to no job.

mod queries;
mod requests;
mod signed_query;

use std::sync::Arc;

use async_nats::Message;
use futures::{StreamExt, stream};
use muster_bus::{During, Error};
use muster_messages::subject;

use crate::roles::cluster::ClusterRegistry;

/// The NATS queue group, which gives each message to only one of a cluster's agents.
const QUEUE_GROUP: &str = "agents";

/// A message for the cluster agent, by the subscription that it arrived on.
enum Incoming {
    Request(Message),
    Query(Message),
}

/// Subscribes to requests and queries, and answers them until the agent stops.
pub(crate) async fn serve(clusters: &Arc<ClusterRegistry>) -> Result<(), Error> {
    let own = clusters.own();
    let agent = &own.agent;
    let client = agent.bus.client();
    let subscribe = |subject| client.queue_subscribe(subject, QUEUE_GROUP.to_owned());

    let requests = subscribe(subject::all_tickets(&agent.lane, &own.name))
        .await
        .during("listen for sites")?;
    let queries = subscribe(subject::examinations(&agent.lane, &own.name))
        .await
        .during("listen for coordinators")?;
    let mut messages = stream::select(
        requests.map(Incoming::Request),
        queries.map(Incoming::Query),
    );

    let clusters = clusters.clone();
    let tasks = agent.tasks.clone();
    agent.spawn_until_stopping(async move {
        while let Some(message) = messages.next().await {
            tasks.spawn(handle(clusters.clone(), message));
        }
    });
    Ok(())
}

async fn handle(clusters: Arc<ClusterRegistry>, message: Incoming) {
    match message {
        Incoming::Request(message) => requests::handle(&clusters, &message).await,
        Incoming::Query(message) => queries::handle(&clusters, &message).await,
    }
}
