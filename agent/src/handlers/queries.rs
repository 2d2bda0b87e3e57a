//! Answers a coordinator's signed queries, such as those of `muster doctor` and `muster nodes`.

use async_nats::Message;
use jiff::Timestamp;
use muster_bus::KeyError;
use muster_messages::failure::{Code, Failure};
use muster_messages::query::{Query, SignedQuery};
use muster_messages::wire;
use serde::Serialize;

use crate::duties::csr;
use crate::kinds::{logs, nodes};
use crate::methods::preflight;
use crate::roles::cluster::{ClusterContext, ClusterRegistry, lookup, managed};

/// Replies to one query with a `Result`, whose `Ok` type depends on the query.
pub(super) async fn handle(clusters: &ClusterRegistry, message: &Message) {
    if let Err(failure) = reply_with_answer(clusters, message).await {
        reply::<()>(clusters, message, Err(failure)).await;
    }
}

/// Verifies the query and replies to it. If this fails, nothing has been sent.
async fn reply_with_answer(clusters: &ClusterRegistry, message: &Message) -> Result<(), Failure> {
    let own = clusters.own();
    let query = verify(own, &message.payload)?;
    let managed = query.managed.as_ref();
    let cluster = clusters.by_name(managed);

    match query.question {
        Query::Checks(settings, hosts) => {
            let checks = preflight::doctor_checks(&*cluster.await?, &settings, hosts).await;
            reply(clusters, message, Ok(checks)).await;
        }
        Query::PendingCsrs(from) => {
            let page = csr::list_pending(&*cluster.await?, from).await;
            reply(clusters, message, page).await;
        }
        Query::Nodes(request) => {
            let page = nodes::list(&*cluster.await?, &request).await;
            reply(clusters, message, page).await;
        }
        Query::Identity => {
            let uid = cluster.await?.api.uid().to_owned();
            reply(clusters, message, Ok(uid)).await;
        }
        Query::Ready(names) => {
            let nodes = lookup::ready_nodes(&*cluster.await?, names).await;
            reply(clusters, message, nodes).await;
        }
        Query::Clusters => {
            let statuses = managed::statuses(own).await;
            reply(clusters, message, Ok(statuses)).await;
        }
        Query::Whereabouts(nodes) => {
            let locations = logs::locate(own, managed, nodes).await;
            reply(clusters, message, locations).await;
        }
    }
    Ok(())
}

async fn reply<T: Serialize + Sync>(
    clusters: &ClusterRegistry,
    message: &Message,
    answer: Result<T, Failure>,
) {
    clusters.own().agent.bus.reply(message, &answer).await;
}

/// Returns the query in a message, if the coordinator signed it for this cluster.
fn verify(own: &ClusterContext, payload: &[u8]) -> Result<SignedQuery, Failure> {
    let signed = wire::decode::<Vec<u8>>(payload).unwrap_or_default();
    let (cause, fix) = match own.agent.coordinator.verify::<SignedQuery>(&signed) {
        Ok(query) if query.cluster == own.name && query.expires > Timestamp::now() => {
            return Ok(query);
        }
        Ok(_) => (
            "takes the request for expired",
            "check its clock and the coordinator's",
        ),
        Err(KeyError::Decode(_)) => ("does not know that question", "upgrade it"),
        Err(_) => (
            "does not trust this coordinator's key",
            "give it the right --coordinator-key",
        ),
    };
    let message = format!("the agent {} {cause}", own.agent.name);
    Err(Failure::new(Code::AGENT_OFFLINE, message, fix))
}
