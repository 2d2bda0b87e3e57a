//! The cluster's side of a leave. Whatever a site asks, a control plane's Node is not touched.

use futures::{StreamExt, TryStreamExt, stream};
use muster_cluster::nodes::NodeSummary;
use muster_cluster::survey::Permission;
use muster_messages::failure::{Code, Failure};
use muster_messages::task::LeaveOrder;
use muster_messages::ticket::{Drain, NodeDetail};

use crate::roles::cluster::{ClusterContext, cluster_failure, node_state};

const EVICTIONS_AT_ONCE: usize = 16;

pub(crate) async fn node_detail(
    cluster: &ClusterContext,
    order: &LeaveOrder,
) -> Result<Option<NodeDetail>, Failure> {
    let name = &*order.member.name;
    let Some(node) = worker(cluster, name).await? else {
        return Ok(None);
    };
    // A job may wait for a day, and another machine may take the name meanwhile.
    if node.created > order.since {
        return Err(LeaveOrder::replaced(name));
    }
    let needed = [
        ("patch", "nodes"),
        ("delete", "nodes"),
        ("list", "pods"),
        ("create", "pods/eviction"),
    ];
    let permitted = cluster
        .check_permissions(
            "remove a node",
            needed
                .map(|(verb, what)| Permission::new(verb, what))
                .into(),
        )
        .await?;
    permitted.failure().map_or(Ok(()), Err)?;
    let tenants = cluster.api.tenants(name).await.map_err(cluster_failure)?;
    Ok(Some(NodeDetail {
        address: node
            .addresses
            .first()
            .and_then(|ip| ip.to_string().parse().ok()),
        state: node_state(node),
        pods: tenants.len(),
        at_risk: tenants
            .iter()
            .filter(|pod| pod.is_at_risk && !pod.is_stopping)
            .map(ToString::to_string)
            .collect(),
    }))
}

/// One round of evictions. The site asks again until nothing is left.
pub(crate) async fn drain(
    cluster: &ClusterContext,
    name: &str,
    uid: &str,
    dry_run: bool,
) -> Result<Drain, Failure> {
    let mut drain = Drain::default();
    let Some(node) = worker(cluster, name).await?.filter(|node| node.uid == uid) else {
        return Ok(drain);
    };
    if !dry_run {
        cluster
            .api
            .cordon(name, uid)
            .await
            .map_err(cluster_failure)?;
    }
    let evictions = stream::iter(cluster.api.tenants(name).await.map_err(cluster_failure)?).map(
        |pod| async move {
            let refusal = if pod.is_stopping {
                None
            } else {
                cluster.api.evict(&pod, dry_run).await?
            };
            Ok((pod, refusal))
        },
    );
    for (pod, refusal) in evictions
        .buffered(EVICTIONS_AT_ONCE)
        .try_collect::<Vec<_>>()
        .await
        .map_err(cluster_failure)?
    {
        match refusal {
            Some(reason) => drain.refused.push(format!("{pod}: {reason}")),
            // Only a working kubelet confirms that a pod has stopped.
            None if node.not_ready.is_none() => drain.stopping.push(pod.to_string()),
            None => {}
        }
    }
    Ok(drain)
}

pub(crate) async fn remove(cluster: &ClusterContext, name: &str, uid: &str) -> Result<(), Failure> {
    worker(cluster, name).await?;
    cluster
        .api
        .delete_node(name, uid)
        .await
        .map_err(cluster_failure)
}

async fn worker(cluster: &ClusterContext, name: &str) -> Result<Option<NodeSummary>, Failure> {
    match cluster.api.node(name).await.map_err(cluster_failure)? {
        Some(node) if node.is_control_plane => Err(Failure::new(
            Code::NODE_CONTROL_PLANE,
            format!("{name} is a control-plane node"),
            "remove it with the tool that set the cluster up, which also takes it out of etcd",
        )),
        node => Ok(node),
    }
}
