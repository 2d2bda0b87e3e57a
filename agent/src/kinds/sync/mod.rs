//! The `Sync` job: sets and removes the labels and taints of one Node.
//!
//! Each write starts from a fresh read of the Node, so any attempt may follow any other.

mod changes;

use std::time::Duration;

use muster_cluster::node_edit::NodeEdit;
use muster_cluster::nodes::NodeSummary;
use muster_cluster::{Cluster, Error};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::fleet::Assignment;
use muster_messages::job::SyncOrder;

use crate::roles::cluster::{ClusterRegistry, cluster_failure};
use crate::runtime::{Abort, Claim, Outcome, unsupported};

/// How many times a write is tried while others keep changing the Node, as a kubelet does.
const MAX_WRITE_ATTEMPTS: usize = 20;
const PAUSE_AFTER_CONFLICT: Duration = Duration::from_millis(50);

/// One attempt at one Node.
struct NodeSync<'a> {
    api: &'a Cluster,
    order: &'a SyncOrder,
    assigned: &'a Assignment,
}

/// Runs one attempt.
pub(crate) async fn run(
    clusters: &ClusterRegistry,
    claim: &Claim,
    order: &SyncOrder,
) -> Result<Outcome, Abort> {
    if let Some(objection) = claim.objections.first() {
        return Err(objection.clone().into());
    }
    let cluster = clusters.for_task(&claim.task).await?;
    let sync = NodeSync {
        api: &cluster.api,
        order,
        assigned: claim.assigned.as_ref().ok_or_else(unsupported)?,
    };
    claim.with_deadline(sync.steps(claim)).await
}

impl NodeSync<'_> {
    async fn steps(&self, claim: &Claim) -> Result<Outcome, Abort> {
        // A dry run finds a refusal before the coordinator records the labels as Muster's.
        let planned = self.write(true).await?;
        if claim.is_dry_run() {
            return Ok(Outcome::Planned(planned));
        }

        let mut message = "the Node already has these labels and taints".to_owned();
        if !planned.is_empty() {
            message = planned.join("; ");
            claim.step(Step::Apply, &message).await?;
            self.write(false).await?;
        }
        Ok(Outcome::done(message))
    }

    /// Changes the Node, checks what the API server has stored, and returns the changes.
    async fn write(&self, dry_run: bool) -> Result<Vec<String>, Abort> {
        let api = self.api;
        let target = &self.order.node;

        for _ in 0..MAX_WRITE_ATTEMPTS {
            let mut node = self.read().await?;
            let changes = changes::apply(&mut node, target, self.assigned)?;
            if changes.is_empty() {
                return Ok(changes);
            }

            let saved = api.retry(|| api.save_node(&node, dry_run)).await;
            if let Some(mut stored) = saved.map_err(write_failure)? {
                let missing = changes::apply(&mut stored, target, self.assigned)?;
                if !missing.is_empty() {
                    return Err(undone(&missing).into());
                }
                return Ok(changes);
            }
            tokio::time::sleep(PAUSE_AFTER_CONFLICT).await;
        }
        Err(Abort::Retry(
            "found that the Node keeps changing".to_owned(),
        ))
    }

    /// Reads the Node, and fails unless it is the worker that the job means.
    async fn read(&self) -> Result<NodeEdit, Failure> {
        let name = &self.order.node.name;
        let found = self.api.retry(|| self.api.edit_node(name)).await;
        let Some(node) = found.map_err(cluster_failure)? else {
            return Err(Failure::new(
                Code::NODE_NOT_FOUND,
                format!("there is no Node named {name}"),
                "check the name and the cluster; `muster nodes` lists the Nodes",
            ));
        };

        self.check(&node.summary())?;
        Ok(node)
    }

    fn check(&self, node: &NodeSummary) -> Result<(), Failure> {
        let name = &node.name;
        if node.is_control_plane {
            return Err(Failure::new(
                Code::NODE_CONTROL_PLANE,
                format!("{name} is a control-plane node, and Muster changes only workers"),
                "use kubectl label or kubectl taint for it",
            ));
        }

        let is_replaced = match &self.order.node.uid {
            Some(uid) => *uid != node.uid,
            None => node.created > self.order.since,
        };
        if is_replaced {
            return Err(Failure::new(
                Code::NODE_REPLACED,
                format!("{name} is not the Node that this job was planned for"),
                "to change the new Node, run the sync again or submit a new job",
            ));
        }
        Ok(())
    }
}

fn write_failure(error: Error) -> Failure {
    let mut failure = cluster_failure(error);
    if failure.code == Code::CLUSTER_FORBIDDEN {
        failure.fix = "grant patch on nodes to the kubeconfig's user (RBAC; features.labelNodes \
                       in the Helm chart)"
            .to_owned();
    }
    failure
}

fn undone(missing: &[String]) -> Failure {
    Failure::new(
        Code::NODE_LABELS,
        format!(
            "the API server accepted the request, but did not {}",
            missing.join("; ")
        ),
        "check the cluster's mutating admission webhooks and policies for Nodes",
    )
}
