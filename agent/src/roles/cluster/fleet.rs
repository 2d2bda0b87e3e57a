//! Lists Nodes for the coordinator's view of the fleet, and labels them with their sites.

use std::collections::BTreeMap;

use muster_cluster::node_cache::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::failure::Failure;
use muster_messages::fleet::{FleetPage, NodeObject, SITE_LABEL, labeled_site};
use muster_messages::value::{NodeName, SiteName};

use super::context::ClusterContext;
use super::convert::cluster_failure;

/// The size of a page. The coordinator adds to each Node, and its reply must fit one message too.
const PAGE_BYTES: usize = 320 * 1024;

// A kubelet writes these parts of its Node, and one huge Node must not keep the others from being listed.
const MAX_MACHINE_ID_CHARS: usize = 64;
const MAX_ADDRESSES: usize = 32;
const MAX_LABELS: usize = 500;
const MAX_TAINTS: usize = 100;

/// Returns the page of Nodes that starts at the name `from`.
pub(crate) async fn objects(
    cluster: &ClusterContext,
    from: Option<&NodeName>,
) -> Result<FleetPage<(NodeName, NodeObject)>, Failure> {
    let uid = cluster.api.uid();
    cluster.read_now(|view| page(view, uid, from)).await
}

fn page(view: &View<'_>, uid: &str, from: Option<&NodeName>) -> FleetPage<(NodeName, NodeObject)> {
    let mut page = FleetPage::new(uid.to_owned(), Vec::new(), None);
    let mut bytes = 0;

    for node in view.nodes_from(from.map_or("", |name| name)) {
        let Ok(name) = node.name.parse() else {
            continue;
        };
        if bytes >= PAGE_BYTES {
            page.next = Some(name);
            break;
        }
        let object = object(node);
        bytes += object.approximate_size();
        page.items.push((name, object));
    }
    page
}

fn object(node: &NodeSummary) -> NodeObject {
    let detail = &node.detail;

    let mut object = NodeObject::default();
    object.uid.clone_from(&node.uid);
    object.created = node.created;
    object.machine_id = node.machine_id.chars().take(MAX_MACHINE_ID_CHARS).collect();
    object.ready = node.not_ready.is_none();
    object.control_plane = node.is_control_plane;
    object.edge = node.is_edge;
    object.kubelet_version.clone_from(&detail.kubelet_version);
    object.addresses = node.addresses.iter().take(MAX_ADDRESSES).copied().collect();
    object.labels = detail.labels.clone().into_iter().take(MAX_LABELS).collect();
    let taints = detail.taints.iter().take(MAX_TAINTS);
    object.taints = taints.flat_map(|text| text.parse()).collect();
    object
}

/// Returns the Nodes that have these names.
pub(crate) async fn named(
    cluster: &ClusterContext,
    names: &[NodeName],
) -> Result<BTreeMap<NodeName, NodeObject>, Failure> {
    let read = |view: &View<'_>| {
        let with_object = |name: &NodeName| Some((name.clone(), object(view.node(name)?)));
        names.iter().filter_map(with_object).collect()
    };
    cluster.read_now(read).await
}

/// Returns the site in the label of each of these Nodes that has one.
pub(crate) async fn labeled_sites(
    cluster: &ClusterContext,
    names: &[NodeName],
) -> Result<BTreeMap<NodeName, SiteName>, Failure> {
    let read = |view: &View<'_>| {
        let with_site = |name: &NodeName| {
            let site = labeled_site(&view.node(name)?.detail.labels)?;
            Some((name.clone(), site))
        };
        names.iter().filter_map(with_site).collect()
    };
    cluster.read_now(read).await
}

/// Sets the site label of the Node with this name and UID. It does nothing if that Node is gone.
pub(crate) async fn set_site_label(
    cluster: &ClusterContext,
    name: &NodeName,
    uid: &str,
    site: &SiteName,
) -> Result<(), Failure> {
    let node = cluster.api.node(name).await.map_err(cluster_failure)?;
    let Some(node) = node.filter(|node| node.uid == uid) else {
        return Ok(());
    };

    let label = BTreeMap::from([(SITE_LABEL.to_owned(), site.to_string())]);
    let labeled = cluster.api.label_node(&node, &label).await;
    labeled.map_err(cluster_failure)
}
