//! Shows the coordinator the temporary cordons that jobs have left, and lifts them for it.

use muster_cluster::cordon;
use muster_cluster::nodes::NodeSummary;
use muster_messages::failure::{Code, Failure};
use muster_messages::query::ServiceStatus;
use muster_messages::value::{JobId, NodeName};

use super::context::ClusterContext;
use super::convert::cluster_failure;

/// Returns whether a Node is back in service after `job`, or `None` if there is no such Node.
pub(crate) async fn service_status(
    cluster: &ClusterContext,
    cluster_uid: &str,
    name: &NodeName,
    job: &JobId,
) -> Result<Option<ServiceStatus>, Failure> {
    let Some(node) = read_node(cluster, cluster_uid, name).await? else {
        return Ok(None);
    };
    let is_of_job = |owner: &String| cordon::is_temporary(owner) && job_of(owner) == &**job;

    let mut status = ServiceStatus::default();
    status.is_ready = node.not_ready.is_none();
    status.cordon_owner = node.detail.cordon_owner.clone().filter(is_of_job);
    Ok(Some(status))
}

/// Lifts a Node's cordon, if it is temporary and still has this owner.
pub(crate) async fn lift(
    cluster: &ClusterContext,
    cluster_uid: &str,
    name: &NodeName,
    owner: &str,
) -> Result<(), Failure> {
    if let Some(node) = read_node(cluster, cluster_uid, name).await?
        && cordon::is_temporary(owner)
    {
        let uncordon = cluster.api.uncordon(name, &node.uid, owner);
        uncordon.await.map_err(cluster_failure)?;
    }
    Ok(())
}

/// Returns the ID of the job in a cordon's owner.
pub(super) fn job_of(owner: &str) -> &str {
    owner.split('@').next().unwrap_or_default()
}

async fn read_node(
    cluster: &ClusterContext,
    cluster_uid: &str,
    name: &NodeName,
) -> Result<Option<NodeSummary>, Failure> {
    let actual = cluster.api.uid();
    if actual != cluster_uid {
        return Err(Failure::new(
            Code::CLUSTER_MISMATCH,
            format!("the Node {name} is in the cluster {cluster_uid}, and not in {actual}"),
            "start an agent for that cluster",
        ));
    }
    cluster.api.node(name).await.map_err(cluster_failure)
}
