//! Looks up the Nodes that a join needs to know about.

use futures::{StreamExt, TryStreamExt, stream};
use muster_cluster::cordon;
use muster_cluster::csr::State;
use muster_cluster::node_cache::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::cluster_op::Lookup;
use muster_messages::failure::{Code, Failure};
use muster_messages::query::ReadyNode;
use muster_messages::value::NodeName;

use super::context::ClusterContext;
use super::convert::{cluster_failure, node_state};
use super::cordons;

/// How many Nodes are read from the API server at once.
const CONCURRENCY: usize = 32;

/// Returns the Node that has a host's name, and any other Node that has its machine id.
///
/// It fails with `node.busy` if the host's own Node is being removed.
pub(crate) async fn for_host(
    cluster: &ClusterContext,
    name: &str,
    machine_id: &str,
) -> Result<Lookup, Failure> {
    // Reading the cache fails if Nodes can't be watched, which stops a join that could never end.
    let twin = cluster
        .cache
        .read(|view| find_twin(view, name, machine_id))
        .await
        .map_err(cluster_failure)?;
    let node = cluster.api.node(name).await.map_err(cluster_failure)?;
    if let Some(node) = &node
        && node.machine_id == machine_id
    {
        check_not_leaving(node)?;
    }

    Ok(Lookup {
        node: node.map(node_state),
        twin,
    })
}

/// Fails if the Node is being deleted, or if a leave has cordoned it. It may still show Ready.
fn check_not_leaving(node: &NodeSummary) -> Result<(), Failure> {
    let name = &node.name;
    let finish =
        format!("run `muster leave {name}` to finish the removal, then join the host again");

    if node.detail.is_being_deleted {
        let finalizers = node.detail.finalizers.join(", ");
        let message = format!(
            "the Node {name} is being deleted, and is waiting for the finalizer {finalizers}"
        );
        return Err(Failure::new(Code::NODE_BUSY, message, finish));
    }
    if let Some(owner) = &node.detail.cordon_owner
        && !cordon::is_temporary(owner)
    {
        let job = cordons::job_of(owner);
        return Err(Failure::new(
            Code::NODE_BUSY,
            format!("the job {job} has started to remove the Node {name}, which is cordoned"),
            format!(
                "{finish}; if that job ended before it reset the host, you can keep the node with \
                 `kubectl uncordon {name}`"
            ),
        ));
    }
    Ok(())
}

/// Returns the name of a Node that has this machine id, but another name.
fn find_twin(view: &View<'_>, name: &str, machine_id: &str) -> Option<String> {
    if machine_id.is_empty() {
        return None;
    }
    view.nodes()
        .find(|node| node.machine_id == machine_id && node.name != name)
        .map(|node| node.name.clone())
}

/// Returns those of the named Nodes that are Ready, and are not being removed.
///
/// Each is read from the API server, since the cache may be stale.
pub(crate) async fn ready_nodes(
    cluster: &ClusterContext,
    names: Vec<NodeName>,
) -> Result<Vec<ReadyNode>, Failure> {
    let nodes: Vec<Option<NodeSummary>> = stream::iter(names)
        .map(|name| async move { cluster.api.node(&name).await })
        .buffered(CONCURRENCY)
        .try_collect()
        .await
        .map_err(cluster_failure)?;
    let ready: Vec<_> = nodes
        .into_iter()
        .flatten()
        .filter(|node| node.not_ready.is_none() && check_not_leaving(node).is_ok())
        .collect();

    cluster
        .cache
        .read(|view| ready.iter().map(|node| ready_node(view, node)).collect())
        .await
        .map_err(cluster_failure)
}

fn ready_node(view: &View<'_>, node: &NodeSummary) -> ReadyNode {
    let (_, requests) = view.like(&node.name);
    let has_open_csr = requests
        .iter()
        .any(|request| request.state != State::Issued);

    ReadyNode {
        node: node_state(node.clone()),
        addresses: node.addresses.clone(),
        awaits_certificate: has_open_csr || view.csr_refusal().is_some(),
    }
}
