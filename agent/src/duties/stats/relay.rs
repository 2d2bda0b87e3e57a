//! The cluster agent's part in sites' stats: it publishes their readings, and decides which nodes
//! they are to measure.

use std::collections::BTreeSet;

use futures::future::join_all;
use muster_cluster::nodes::NodeSummary;
use muster_messages::site_stats::SiteReport;
use muster_messages::value::{NodeName, Period};

use super::publish::{publish_for_site, publish_node};
use crate::kubelet::{CachedReading, Latest};
use crate::roles::cluster::ClusterContext;

/// How long a kubelet that was never tried has to answer, before its node is left to the site.
const FIRST_TRY_TIMEOUT: Period = Period::seconds(2);

/// How many such kubelets are tried for one report. The stats loop gets to the others.
const MAX_FIRST_TRIES: usize = 64;

/// Publishes a site's readings. Returns those of its nodes that no other agent can read.
pub(crate) async fn relay(cluster: &ClusterContext, report: SiteReport) -> BTreeSet<NodeName> {
    let kubelets = &cluster.kubelets;
    let untried = untried_nodes(cluster, &report);
    join_all(untried.iter().map(|node| try_once(cluster, node))).await;

    for (node, reading) in &report.nodes {
        let Some(reading) = reading else {
            continue;
        };
        let cached = CachedReading::received(reading.clone(), report.interval);
        let mut is_stored = false;
        kubelets.update(node, |latest| is_stored = latest.store_from_site(cached));
        if is_stored {
            publish_for_site(cluster, &report, node, reading.clone()).await;
        }
    }

    let has_no_routes = kubelets.config().routes.is_empty();
    let needs_site = |latest: &Latest| {
        let has_no_other_reader =
            kubelets.has_heard_node_agents() && (has_no_routes || latest.is_out_of_reach());
        !latest.is_kubelet_read() && (has_no_other_reader || latest.has_heard_from_site())
    };
    let nodes = report.nodes.into_keys();
    nodes
        .filter(|node| kubelets.latest(node, needs_site))
        .collect()
}

/// Returns the report's nodes of which it is not known yet whether this agent can read them.
fn untried_nodes(cluster: &ClusterContext, report: &SiteReport) -> Vec<NodeSummary> {
    let kubelets = &cluster.kubelets;
    if !kubelets.has_heard_node_agents() {
        return Vec::new();
    }

    let is_untried = |latest: &Latest| !latest.is_kubelet_read() && !latest.is_out_of_reach();
    let names: Vec<_> = (report.nodes.keys())
        .filter(|node| kubelets.latest(node, is_untried))
        .take(MAX_FIRST_TRIES)
        .collect();
    let nodes = cluster.cache.reader().read(|view| {
        let nodes = names.iter().filter_map(|name| view.node(name));
        nodes.cloned().collect()
    });
    nodes.unwrap_or_default()
}

async fn try_once(cluster: &ClusterContext, node: &NodeSummary) {
    let kubelets = &cluster.kubelets;
    let reading = kubelets.read(node, FIRST_TRY_TIMEOUT, CachedReading::has_usage);
    if let Some(reading) = reading.await {
        publish_node(cluster, node, Some(kubelets.facts(node)), Some(reading)).await;
    }

    // An attempt with a longer timeout may have kept this one from starting.
    kubelets.update(&node.name, |latest| {
        if !latest.is_kubelet_read() {
            latest.note_failed_attempt();
        }
    });
}
