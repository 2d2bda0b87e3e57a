//! What the cluster agent does to a Node when a site asks.
//!
//! Whatever a site asks, a control plane's Node is never changed. Each change also names the UID
//! that it is meant for, so a new Node of the same name is safe.

mod forecast;
mod holdup;
mod refusal;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_cluster::drain::DrainablePod;
use muster_cluster::nodes::{LEASE_NAMESPACE, NodeSummary};
use muster_cluster::survey::Permission;
use muster_cluster::{Error, cordon};
use muster_messages::cluster_op::{Drain, DrainForecast, DrainRound, NodeDetail, NodeHealth};
use muster_messages::failure::{Code, Failure};
use muster_messages::task::{NodeRight, NodeRights, Task};
use muster_messages::value::Period;
use tokio::time::Instant;

use self::forecast::Forecast;
use self::holdup::{Eviction, Kubelet};
use crate::roles::cluster::{ClusterContext, cluster_failure, node_state};

const CONCURRENT_EVICTIONS: usize = 16;

/// How long a deleted Node's finalizers have. It is well within the time that a site waits for an
/// answer.
const FINALIZER_WAIT: Duration = Duration::from_secs(20);
const FINALIZER_POLL_INTERVAL: Duration = Duration::from_millis(500);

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
            return Err(refusal::replaced(self.name(), &self.task.work));
        }
        self.check_permissions().await?;

        let mut pods = Vec::new();
        if self.rights.allows(NodeRight::Drain) {
            pods = self.pods(None).await?;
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

    /// Returns what the Node says about its software, or `None` if there is no such Node.
    pub(crate) async fn health(&self) -> Result<Option<NodeHealth>, Failure> {
        let api = &self.cluster.api;
        let reads = futures::try_join!(api.node(self.name()), api.lease_renewal(self.name()));
        let (node, lease_renewed) = reads.map_err(cluster_failure)?;

        Ok(node.map(|node| {
            let detail = node.detail.clone();
            let mut health = NodeHealth::new(node_state(node));
            health.kubelet_version.clone_from(&detail.kubelet_version);
            health.boot_id.clone_from(&detail.boot_id);
            health.lease_renewed = lease_renewed;
            health.is_cordoned = detail.is_unschedulable;
            health
        }))
    }

    /// Returns what would be in the way of a drain. It changes nothing.
    pub(crate) async fn forecast_drain(&self, timeout: Period) -> Result<DrainForecast, Failure> {
        match self.worker().await? {
            Some(node) => self.forecast(&node, self.pods(None).await?, timeout).await,
            None => Ok(DrainForecast::default()),
        }
    }

    /// Cordons the Node for the task's job, and tries once to evict each pod.
    ///
    /// The site asks again with the UIDs of the pods that are left as `only`, until there are none.
    /// So a pod that tolerates the cordon is not followed by its replacements.
    pub(crate) async fn evict(
        &self,
        uid: &str,
        only: Option<&[String]>,
        timeout: Period,
    ) -> Result<DrainRound, Failure> {
        let mut round = DrainRound::default();
        let Some(node) = self.cordon(uid).await? else {
            return Ok(round);
        };
        let pods = self.pods(only).await?;

        if self.task.dry_run {
            round.checks = self.forecast(&node, pods, timeout).await?.checks;
        } else {
            let evictions = self.evict_each(pods, false).await?;
            round.remaining = evictions
                .iter()
                .filter_map(|eviction| eviction.remaining(kubelet_of(&node), Timestamp::now()))
                .collect();
        }
        Ok(round)
    }

    /// Does one round of a drain for a site agent of the first release, which tracks no pods.
    pub(crate) async fn drain(&self, uid: &str) -> Result<Drain, Failure> {
        let mut drain = Drain::default();
        let Some(node) = self.cordon(uid).await? else {
            return Ok(drain);
        };

        let pods = self.pods(None).await?;
        for Eviction { pod, refusal } in self.evict_each(pods, self.task.dry_run).await? {
            if let Some(refusal) = refusal {
                drain.refused.push(format!("{pod}: {}", refusal.reason));
            } else if node.not_ready.is_none() {
                drain.stopping.push(pod.to_string());
            }
        }
        Ok(drain)
    }

    /// Makes the Node schedulable, if the task's own job cordoned it, or if an earlier task has left a
    /// temporary cordon. Any other cordon stays.
    pub(crate) async fn uncordon(&self, uid: &str) -> Result<(), Failure> {
        let node = self.worker().await?;

        let owner = match node.and_then(|node| node.detail.cordon_owner.clone()) {
            Some(earlier) if cordon::is_temporary(&earlier) => earlier,
            _ => self.cordon_owner(),
        };
        let uncordon = self.cluster.api.uncordon(self.name(), uid, &owner);
        uncordon.await.map_err(cluster_failure)?;
        Ok(())
    }

    /// Deletes the Node, if it still has this UID, and waits until it is gone.
    pub(crate) async fn delete(&self, uid: &str) -> Result<(), Failure> {
        self.worker().await?;

        let deletion = self.cluster.api.delete_node(self.name(), uid);
        deletion.await.map_err(cluster_failure)?;

        let deadline = Instant::now() + FINALIZER_WAIT;
        while let Some(node) = self.worker().await?.filter(|node| node.uid == uid) {
            if Instant::now() >= deadline {
                return Err(not_deleted(&node));
            }
            tokio::time::sleep(FINALIZER_POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Cordons the Node, except in a dry run. Returns `None` if no Node has this UID.
    async fn cordon(&self, uid: &str) -> Result<Option<NodeSummary>, Failure> {
        let node = self.worker().await?.filter(|node| node.uid == uid);
        if node.is_some() && !self.task.dry_run {
            let owner = self.cordon_owner();
            let cordon = self.cluster.api.cordon_as(self.name(), uid, &owner);
            cordon.await.map_err(cluster_failure)?;
        }
        Ok(node)
    }

    /// Simulates the evictions, and returns what they show.
    async fn forecast(
        &self,
        node: &NodeSummary,
        pods: Vec<DrainablePod>,
        timeout: Period,
    ) -> Result<DrainForecast, Failure> {
        let shortfalls = self.cluster.api.budget_shortfalls(self.name(), &pods).await;
        let evictions = self.evict_each(pods, true).await?;
        let forecast = Forecast {
            evictions: &evictions,
            shortfalls: shortfalls.map_err(cluster_failure)?,
            kubelet: kubelet_of(node),
            timeout,
            now: Timestamp::now(),
        };

        let mut result = DrainForecast::default();
        result.checks = forecast.checks();
        result.may_clear = forecast.may_clear();
        if self.rights.allows(NodeRight::Delete) {
            result.checks.extend(forecast::node_finalizer(node));
        }
        Ok(result)
    }

    fn name(&self) -> &str {
        self.rights.node
    }

    /// Returns the name of the task's job in the record of who cordoned the Node.
    ///
    /// The job's id is not enough: an idempotency key that is used again repeats it. A temporary owner
    /// also names the attempt, so that the coordinator can't lift the cordon of a later one.
    fn cordon_owner(&self) -> String {
        let attempt = &self.task.attempt;
        let owner = format!("{}@{}", attempt.task.job, self.rights.accepted);
        if self.rights.allows(NodeRight::Delete) {
            return owner;
        }
        cordon::temporary_owner(&format!("{owner},attempt={}", attempt.number))
    }

    /// Reads the Node from the API server, and fails if it is a control plane's.
    async fn worker(&self) -> Result<Option<NodeSummary>, Failure> {
        let name = self.name();
        match self.cluster.api.node(name).await.map_err(cluster_failure)? {
            Some(node) if node.is_control_plane => {
                Err(refusal::control_plane(name, &self.task.work))
            }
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
        let mut needed: Vec<_> = PERMISSIONS
            .into_iter()
            .filter(|(right, ..)| self.rights.allows(*right))
            .map(|(_, verb, resource)| Permission::new(verb, resource))
            .collect();
        let purpose = if self.rights.allows(NodeRight::Delete) {
            "remove a node"
        } else if self.rights.allows(NodeRight::Verify) {
            let leases = Permission::new("get", "leases.coordination.k8s.io");
            needed.push(leases.within(LEASE_NAMESPACE));
            "drain and verify a node"
        } else {
            "drain a node"
        };

        let check = self.cluster.check_permissions(purpose, needed).await?;
        check.failure().map_or(Ok(()), Err)
    }

    /// Returns the pods with these UIDs, or else all that a drain removes.
    async fn pods(&self, only: Option<&[String]>) -> Result<Vec<DrainablePod>, Failure> {
        let api = &self.cluster.api;
        let pods = match only {
            Some(uids) => api.remaining_pods(self.name(), uids).await,
            None => api.drainable_pods(self.name()).await,
        };
        pods.map_err(cluster_failure)
    }

    async fn evict_each(
        &self,
        pods: Vec<DrainablePod>,
        dry_run: bool,
    ) -> Result<Vec<Eviction>, Failure> {
        stream::iter(pods)
            .map(|pod| self.evict_one(pod, dry_run))
            .buffered(CONCURRENT_EVICTIONS)
            .try_collect()
            .await
            .map_err(cluster_failure)
    }

    async fn evict_one(&self, pod: DrainablePod, dry_run: bool) -> Result<Eviction, Error> {
        let refusal = if pod.is_stopping {
            None
        } else {
            self.cluster.api.try_evict(&pod, dry_run).await?
        };
        Ok(Eviction { pod, refusal })
    }
}

fn kubelet_of(node: &NodeSummary) -> Kubelet {
    match node.detail.conditions.get("Ready") {
        Some(Some(true)) => Kubelet::Ready,
        Some(Some(false)) => Kubelet::NotReady,
        _ => Kubelet::Silent,
    }
}

fn not_deleted(node: &NodeSummary) -> Failure {
    let name = &node.name;
    let finalizers = node.detail.finalizers.join(", ");
    let release = holdup::release(&format!("kubectl patch node {name}"));
    Failure::new(
        Code::NODE_NOT_DELETED,
        format!("the Node {name} is marked for deletion, but the finalizer {finalizers} blocks it"),
        format!("{release}, and run the job again"),
    )
}
