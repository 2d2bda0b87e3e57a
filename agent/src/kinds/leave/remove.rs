//! Deletes the leaving node's Node, and checks that it stays gone.

use std::time::Duration;

use muster_messages::cluster_op::{ClusterOp, NodeDetail};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use tokio::time::Instant;

use super::Leave;
use super::inspect::InspectedHost;
use crate::runtime::Abort;

/// How often the name is looked up after the deletion, and the least time for which it is.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long the name is watched if a kubelet may still run. A kubelet registers when it starts,
/// and systemd restarts it after 10 s.
const KUBELET_RESTART: Duration = Duration::from_secs(12);

impl Leave<'_> {
    /// Deletes the Node, and fails unless no Node has its name afterward.
    pub(super) async fn remove_node(&self, inspected: &InspectedHost) -> Result<(), Abort> {
        let mut watch_for = Duration::ZERO;
        if let Some(node) = &self.node {
            self.claim.step(Step::Remove, "deleting the Node").await?;
            let removal = ClusterOp::Removal(node.state.uid.clone());
            self.claim.request::<()>(removal).await?;

            let may_run_kubelet = node.state.not_ready.is_none() && !inspected.ends_up_reset();
            watch_for = if may_run_kubelet {
                KUBELET_RESTART
            } else {
                POLL_INTERVAL
            };
        }

        let deadline = Instant::now() + watch_for;
        loop {
            self.check_node_is_gone().await?;
            if Instant::now() >= deadline {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn check_node_is_gone(&self) -> Result<(), Failure> {
        let name = &self.order.member.name;
        let deleted_uid = self.node.as_ref().map(|node| &node.state.uid);

        let found = self.claim.request::<Option<NodeDetail>>(ClusterOp::Leaver);
        match found.await {
            Ok(None) => Ok(()),
            // Only a cluster agent of the first release reports such a deletion as done.
            Ok(Some(node)) if Some(&node.state.uid) == deleted_uid => Err(still_there(name)),
            Ok(Some(_)) => Err(registered_again(name)),
            Err(failure) if failure.code == Code::NODE_REPLACED => Err(registered_again(name)),
            Err(failure) => Err(failure),
        }
    }
}

fn still_there(name: &str) -> Failure {
    Failure::new(
        Code::NODE_NOT_DELETED,
        format!("the Node {name} is marked for deletion, but a finalizer blocks it"),
        format!(
            "check the controller of each finalizer that `kubectl get node {name} -o yaml` shows, \
             and run the job again"
        ),
    )
}

fn registered_again(name: &str) -> Failure {
    Failure::new(
        Code::NODE_NOT_DELETED,
        format!("the Node {name} was deleted, but has been registered again"),
        format!(
            "a machine still has its credentials, and `kubectl get node {name} -o wide` shows its \
             address; run `muster leave {name}`, or `muster leave {name}=HOST`, to reset it"
        ),
    )
}
