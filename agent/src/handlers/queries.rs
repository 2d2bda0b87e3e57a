//! Answers a coordinator's signed queries, such as those of `muster doctor` and `muster nodes`.

use async_nats::Message;
use jiff::Timestamp;
use muster_messages::failure::Failure;
use muster_messages::query::{NodeQuery, Query, SignedQuery};
use serde::Serialize;

use super::signed_query::{Rejection, verify};
use crate::duties::{csr, stats};
use crate::kinds::{logs, nodes};
use crate::methods::preflight;
use crate::roles::cluster::{ClusterRegistry, cordons, fleet, lookup, managed};

/// Replies to one query with a `Result`, whose `Ok` type depends on the query.
pub(super) async fn handle(clusters: &ClusterRegistry, message: &Message) {
    if let Err(failure) = reply_with_answer(clusters, message).await {
        reply::<()>(clusters, message, Err(failure)).await;
    }
}

/// Verifies the query and replies to it. If this fails, nothing has been sent.
async fn reply_with_answer(clusters: &ClusterRegistry, message: &Message) -> Result<(), Failure> {
    let own = clusters.own();
    let agent = &own.agent;
    let payload = &message.payload;
    let now = Timestamp::now();
    let refuse = |rejection: Rejection| rejection.into_failure(&agent.name);

    match verify(payload, &agent.coordinator, &own.name, now) {
        Err(Rejection::Unknown) => {
            let query = verify(payload, &agent.coordinator, &own.name, now).map_err(refuse)?;
            answer_node_query(clusters, message, query).await
        }
        query => answer_query(clusters, message, query.map_err(refuse)?).await,
    }
}

async fn answer_query(
    clusters: &ClusterRegistry,
    message: &Message,
    query: SignedQuery,
) -> Result<(), Failure> {
    let own = clusters.own();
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

async fn answer_node_query(
    clusters: &ClusterRegistry,
    message: &Message,
    query: SignedQuery<NodeQuery>,
) -> Result<(), Failure> {
    let cluster = clusters.by_name(query.managed.as_ref()).await?;

    match query.question {
        NodeQuery::Objects { from } => {
            let page = fleet::objects(&cluster, from.as_ref()).await;
            reply(clusters, message, page).await;
        }
        NodeQuery::LabeledSites { nodes } => {
            let sites = fleet::labeled_sites(&cluster, &nodes).await;
            reply(clusters, message, sites).await;
        }
        NodeQuery::Named { nodes } => {
            let objects = fleet::named(&cluster, &nodes).await;
            reply(clusters, message, objects).await;
        }
        NodeQuery::SiteStats { report } => {
            let wanted = stats::relay(&cluster, report).await;
            reply(clusters, message, Ok(wanted)).await;
        }
        NodeQuery::SetSiteLabel { node, uid, site } => {
            let labeled = fleet::set_site_label(&cluster, &node, &uid, &site).await;
            reply(clusters, message, labeled).await;
        }
        NodeQuery::ServiceStatus {
            cluster_uid,
            node,
            job,
        } => {
            let status = cordons::service_status(&cluster, &cluster_uid, &node, &job).await;
            reply(clusters, message, status).await;
        }
        NodeQuery::Uncordon {
            cluster_uid,
            node,
            owner,
        } => {
            let lifted = cordons::lift(&cluster, &cluster_uid, &node, &owner).await;
            reply(clusters, message, lifted).await;
        }
        _ => return Err(Rejection::Unknown.into_failure(&cluster.agent.name)),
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
