//! What the cluster agent does to a Node when a site asks.
//!
//! Whatever a site asks, a control plane's Node is never changed. Each change also names the UID
//! that it is meant for, so a new Node of the same name is safe.

use futures::{StreamExt, TryStreamExt, stream};
use muster_cluster::Error;
use muster_cluster::drain::DrainablePod;
use muster_cluster::nodes::NodeSummary;
use muster_cluster::survey::Permission;
use muster_messages::cluster_op::{Drain, NodeDetail};
use muster_messages::failure::{Code, Failure};
use muster_messages::task::{LeaveOrder, NodeRight, NodeRights, Task};

use crate::roles::cluster::{ClusterContext, cluster_failure, node_state};

const CONCURRENT_EVICTIONS: usize = 16;

/// The one Node that a task may work on.
///
/// The caller checks that the task has the right to each operation.
pub(crate) struct TaskNode<'a> {
    pub(crate) cluster: &'a ClusterContext,
    pub(crate) task: &'a Task,
    pub(crate) rights: NodeRights<'a>,
}

impl TaskNode<'_> {
    /// Returns the Node and what a drain would evict, or `None` if there is no such Node.
    ///
    /// It fails at once if the kubeconfig lacks a permission that a later step needs.
    pub(crate) async fn read(&self) -> Result<Option<NodeDetail>, Failure> {
        let Some(node) = self.worker().await? else {
            return Ok(None);
        };
        // A job may wait for a day, and another machine may take the name meanwhile.
        if node.created > self.rights.accepted {
            return Err(LeaveOrder::replaced(self.name()));
        }
        self.check_permissions().await?;

        let mut pods = Vec::new();
        if self.rights.allows(NodeRight::Drain) {
            pods = self.drainable_pods().await?;
        }
        let at_risk = pods.iter().filter(|pod| pod.is_at_risk && !pod.is_stopping);
        let address = node.addresses.first();

        Ok(Some(NodeDetail {
            address: address.and_then(|ip| ip.to_string().parse().ok()),
            state: node_state(node),
            pods: pods.len(),
            at_risk: at_risk.map(ToString::to_string).collect(),
        }))
    }

    /// Cordons the Node for the task's job, and tries once to evict each pod.
    ///
    /// The site asks again until none is left.
    pub(crate) async fn drain(&self, uid: &str) -> Result<Drain, Failure> {
        let mut drain = Drain::default();
        let Some(node) = self.worker().await?.filter(|node| node.uid == uid) else {
            return Ok(drain);
        };
        if !self.task.dry_run {
            let owner = self.cordon_owner();
            let cordon = self.cluster.api.cordon_as(self.name(), uid, &owner);
            cordon.await.map_err(cluster_failure)?;
        }

        let evictions: Vec<_> = stream::iter(self.drainable_pods().await?)
            .map(|pod| self.evict(pod))
            .buffered(CONCURRENT_EVICTIONS)
            .try_collect()
            .await
            .map_err(cluster_failure)?;

        // Only a working kubelet confirms that a pod has stopped.
        let will_confirm = node.not_ready.is_none();
        for Eviction { pod, refusal } in evictions {
            if let Some(reason) = refusal {
                drain.refused.push(format!("{pod}: {reason}"));
            } else if will_confirm {
                drain.stopping.push(pod.to_string());
            }
        }
        Ok(drain)
    }

    /// Makes the Node schedulable, if the task's own job cordoned it. Any other cordon stays.
    pub(crate) async fn uncordon(&self, uid: &str) -> Result<(), Failure> {
        self.worker().await?;

        let owner = self.cordon_owner();
        let uncordon = self.cluster.api.uncordon(self.name(), uid, &owner);
        uncordon.await.map_err(cluster_failure)?;
        Ok(())
    }

    /// Deletes the Node, if it still has this UID.
    pub(crate) async fn delete(&self, uid: &str) -> Result<(), Failure> {
        self.worker().await?;

        let deletion = self.cluster.api.delete_node(self.name(), uid);
        deletion.await.map_err(cluster_failure)
    }

    fn name(&self) -> &str {
        self.rights.node
    }

    /// Returns the name of the task's job in the record of who cordoned the Node.
    ///
    /// The job's id is not enough: an idempotency key that is used again repeats it.
    fn cordon_owner(&self) -> String {
        format!("{}@{}", self.task.attempt.task.job, self.rights.accepted)
    }

    /// Reads the Node from the API server, and fails if it is a control plane's.
    async fn worker(&self) -> Result<Option<NodeSummary>, Failure> {
        let name = self.name();
        match self.cluster.api.node(name).await.map_err(cluster_failure)? {
            Some(node) if node.is_control_plane => Err(Failure::new(
                Code::NODE_CONTROL_PLANE,
                format!("{name} is a control-plane node"),
                "remove it with the tool that set the cluster up, which also takes it out of etcd",
            )),
            node => Ok(node),
        }
    }

    /// Fails unless the kubeconfig has the permissions that the task's rights call for.
    async fn check_permissions(&self) -> Result<(), Failure> {
        const PERMISSIONS: [(NodeRight, &str, &str); 4] = [
            (NodeRight::Drain, "patch", "nodes"),
            (NodeRight::Delete, "delete", "nodes"),
            (NodeRight::Drain, "list", "pods"),
            (NodeRight::Drain, "create", "pods/eviction"),
        ];
        let needed = PERMISSIONS
            .into_iter()
            .filter(|(right, ..)| self.rights.allows(*right))
            .map(|(_, verb, resource)| Permission::new(verb, resource))
            .collect();
        let purpose = if self.rights.allows(NodeRight::Delete) {
            "remove a node"
        } else {
            "drain a node"
        };

        let check = self.cluster.check_permissions(purpose, needed).await?;
        check.failure().map_or(Ok(()), Err)
    }

    async fn drainable_pods(&self) -> Result<Vec<DrainablePod>, Failure> {
        let pods = self.cluster.api.drainable_pods(self.name());
        pods.await.map_err(cluster_failure)
    }

    async fn evict(&self, pod: DrainablePod) -> Result<Eviction, Error> {
        let refusal = if pod.is_stopping {
            None
        } else {
            self.cluster.api.evict(&pod, self.task.dry_run).await?
        };
        Ok(Eviction { pod, refusal })
    }
}

/// The result of one try at evicting a pod.
struct Eviction {
    pod: DrainablePod,
    /// Why the API server refused, if it did.
    refusal: Option<String>,
}
