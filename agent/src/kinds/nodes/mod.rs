//! The `Nodes` job and query: lists a cluster's nodes with their resource usage.
//!
//! A kubelet that has no current reading is read on the spot.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use muster_cluster::node_cache::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::failure::{Failure, describe};
use muster_messages::fleet::SITE_LABEL;
use muster_messages::nodes::{ListedNode, NodeList, NodeStatus, NodesRequest};
use muster_messages::sample::{Resources, Via};
use muster_messages::value::{Period, Selector};
use muster_messages::wire;
use tokio::time::Instant;

use crate::duties::stats::publish_node;
use crate::kubelet::{CachedReading, Latest};
use crate::roles::cluster::{ClusterContext, ClusterRegistry};
use crate::runtime::{Abort, Claim, Outcome};

/// The size of a page. A job's record holds its list twice, and must fit in one NATS message.
const PAGE_BYTES: usize = 256 * 1024;

/// How long a reading is reused when no stats loop keeps it up to date.
const REUSE_FOR: Duration = Duration::from_secs(5);

/// For how long after a Node was created a list waits for its site to measure it.
const NEW_NODE_PERIOD: Period = Period::minutes(2);

/// Lists the first page of the nodes that match `selector`.
pub(crate) async fn run(
    clusters: &ClusterRegistry,
    claim: &Claim,
    selector: &Selector,
) -> Result<Outcome, Abort> {
    let cluster = clusters.for_task(&claim.task).await?;
    let request = NodesRequest {
        selector: selector.clone(),
        ..NodesRequest::default()
    };

    let page = list(&cluster, &request).await?;
    Ok(Outcome::Listed(Box::new(page.map(|node| node.status))))
}

/// Returns one page of nodes, sorted by name.
pub(crate) async fn list(
    cluster: &ClusterContext,
    request: &NodesRequest,
) -> Result<NodeList<ListedNode>, Failure> {
    let (mut nodes, has_ready_control_plane) = cluster
        .read_now(|view| (select(view, request), has_ready_control_plane(view)))
        .await?;

    let timeout = request
        .timeout
        .unwrap_or(cluster.kubelets.config().timeout)
        .min(NodesRequest::LONGEST);
    let refresh_on_first_page = async {
        // The first page reads the kubelets of all pages.
        if request.from.is_none() {
            refresh(cluster, &mut nodes, timeout).await;
        }
    };
    let (mut page, ()) = tokio::join!(empty_page(cluster, timeout), refresh_on_first_page);

    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    let mut bytes = 0;
    for node in &nodes {
        let mut row = ListedNode::new(status(cluster, node, has_ready_control_plane), None);
        row.via_site = cluster.kubelets.latest(&node.name, Latest::is_from_site);
        bytes += wire::json(&row).len();
        if bytes > PAGE_BYTES && !page.nodes.is_empty() {
            page.next = Some(row.status.name);
            break;
        }
        page.nodes.push(row);
    }
    Ok(page)
}

/// Returns the Nodes that match the request's selector, from the start of its page on.
fn select(view: &View<'_>, request: &NodesRequest) -> Vec<NodeSummary> {
    view.nodes()
        .filter(|node| request.selector.matches(&node.detail.labels))
        .filter(|node| request.from.as_ref().is_none_or(|from| node.name >= *from))
        .cloned()
        .collect()
}

fn has_ready_control_plane(view: &View<'_>) -> bool {
    view.nodes()
        .any(|node| node.is_control_plane && node.not_ready.is_none())
}

/// Reads the kubelets that have no usable reading, those of Ready nodes first.
async fn refresh(cluster: &ClusterContext, nodes: &mut [NodeSummary], timeout: Period) {
    nodes.sort_by_key(|node| node.not_ready.is_some());
    join_all(
        nodes
            .iter()
            .map(|node| refresh_node(cluster, node, timeout)),
    )
    .await;
}

/// Gets a reading of a node, without waiting for a kubelet that is known to be out of reach.
async fn refresh_node(cluster: &ClusterContext, node: &NodeSummary, timeout: Period) {
    let kubelets = &cluster.kubelets;
    let name = &node.name;
    let is_left_to_site =
        |latest: &Latest| latest.is_out_of_reach() && latest.has_heard_from_site();

    let read_or_expect_site = async {
        let deadline = Instant::now() + timeout.duration();
        read_unless_current(cluster, node, timeout).await;
        if has_just_joined_a_site(cluster, node) && !kubelets.latest(name, Latest::is_kubelet_read)
        {
            tokio::time::sleep_until(deadline).await;
        }
    };
    tokio::select! {
        biased;
        () = kubelets.wait_until(name, is_left_to_site) => {}
        () = read_or_expect_site => {}
    }
}

/// Returns whether a site's first reading of the node may be about to arrive.
fn has_just_joined_a_site(cluster: &ClusterContext, node: &NodeSummary) -> bool {
    let is_new = Timestamp::now() < NEW_NODE_PERIOD.after(node.created);
    cluster.runs_duties && is_new && node.detail.labels.contains_key(SITE_LABEL)
}

async fn read_unless_current(cluster: &ClusterContext, node: &NodeSummary, timeout: Period) {
    let kubelets = &cluster.kubelets;
    let is_usable = |cached: &CachedReading| {
        let node_agent_failed = cached.reading.via == Via::Node && cached.reading.outcome.is_err();
        let is_recent = cluster.runs_duties || cached.taken.elapsed() < REUSE_FOR;
        is_recent && !node_agent_failed
    };
    let current = kubelets.latest(&node.name, Latest::current);
    if current.as_ref().is_some_and(is_usable) {
        return;
    }

    if let Some(reading) = kubelets.read(node, timeout, is_usable).await {
        publish_node(cluster, node, Some(kubelets.facts(node)), Some(reading)).await;
    }
}

/// Returns a page with what is known of the cluster as a whole, and no nodes yet.
///
/// What can't be read becomes a warning, and never fails the list.
async fn empty_page(cluster: &ClusterContext, timeout: Period) -> NodeList<ListedNode> {
    let read_kurl = async { cluster.api.kurl().await.map_err(|error| describe(&error)) };
    let (kurl, pod_counts) = tokio::join!(
        within(timeout, read_kurl),
        within(timeout, cluster.kubelets.pod_counts().settled()),
    );

    let mut page = NodeList {
        cluster: cluster.name.clone(),
        kurl_enabled: None,
        ha: None,
        warnings: Vec::new(),
        nodes: Vec::new(),
        next: None,
    };
    match kurl {
        Ok(kurl) => {
            page.kurl_enabled = Some(kurl.is_some());
            page.ha = kurl.map_or(Some(false), |kurl| kurl.ha);
            if page.ha.is_none() {
                let warning = "HA is unknown: the key ha in the ConfigMap kube-system/kurl-config \
                               is neither true nor false";
                page.warnings.push(warning.to_owned());
            }
        }
        Err(cause) => page
            .warnings
            .push(format!("kURL and HA are unknown: {cause}")),
    }
    if let Err(cause) = pod_counts {
        let warning = format!("only pods that have started are counted: {cause}");
        page.warnings.push(warning);
    }
    page
}

/// Runs `read` for at most `timeout`.
async fn within<T>(
    timeout: Period,
    read: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    match tokio::time::timeout(timeout.duration(), read).await {
        Ok(result) => result,
        Err(_) => Err(format!("timed out after {timeout}")),
    }
}

/// Returns one node's row of the list.
fn status(
    cluster: &ClusterContext,
    node: &NodeSummary,
    has_ready_control_plane: bool,
) -> NodeStatus {
    let facts = cluster.kubelets.facts(node);
    let cached = cluster.kubelets.latest(&node.name, Latest::current);
    let reading = cached.as_ref().map(|cached| &cached.reading);

    let is_out_of_service = !facts.schedulable && !facts.connected;
    let is_dispensable = !facts.primary || has_ready_control_plane;
    NodeStatus {
        name: node.name.clone(),
        connected: facts.connected,
        ready: facts.is_ready(),
        primary: facts.primary,
        schedulable: facts.schedulable,
        can_delete: is_out_of_service && is_dispensable,
        labels: node.detail.labels.clone(),
        figures: Resources::of(Some(&facts), reading),
        via: reading.map(|reading| reading.via),
        read: reading.map(|reading| reading.time),
        kubelet_version: facts.kubelet_version,
        conditions: facts.conditions,
    }
}
