//! Takes one node out of its cluster: drains it, resets its host and deletes its Node.
//!
//! Each step checks before it acts, so any attempt may follow any other.

mod inspect;
mod remove;
mod reset;

use muster_messages::cluster_op::NodeDetail;
use muster_messages::failure::Code;
use muster_messages::task::LeaveOrder;

use self::inspect::{HostState, InspectedHost};
use crate::host::Remote;
use crate::node_ops::connect;
use crate::node_ops::drain::{self, DrainOptions};
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// One attempt at one node.
struct Leave<'a> {
    claim: &'a Claim,
    order: &'a LeaveOrder,
    /// `None` if there is no Node of that name.
    node: Option<NodeDetail>,
    /// `None` if the host is not contacted.
    host: Option<Remote>,
}

/// Runs one attempt. With no `site`, the host is not contacted.
pub(crate) async fn run(
    site: Option<&Site>,
    claim: &Claim,
    order: &LeaveOrder,
) -> Result<Outcome, Abort> {
    let mut leave = Leave {
        claim,
        order,
        node: None,
        host: None,
    };
    let result = claim.with_deadline(leave.steps(site)).await;

    if let Some(host) = leave.host {
        host.close().await;
    }
    result
}

impl Leave<'_> {
    async fn steps(&mut self, site: Option<&Site>) -> Result<Outcome, Abort> {
        self.node = connect::read_node(self.claim).await?;
        let inspected = self.inspect_host(site).await?;
        self.check(&inspected).await?;
        if self.claim.is_dry_run() {
            return Ok(Outcome::Planned(self.describe(&inspected)));
        }

        self.drain().await?;
        if let (Some(reset), Some(host)) = (&inspected.reset, &mut self.host) {
            reset.run(host, self.claim).await?;
        }
        self.remove_node(&inspected).await?;

        Ok(Outcome::Left(summary(&inspected)))
    }

    async fn drain(&self) -> Result<(), Abort> {
        let Some(node) = &self.node else {
            return Ok(());
        };

        match drain::drain(self.claim, node, &self.drain_options()).await {
            // The Node stays cordoned, so that the pods that have gone do not come back.
            Err(Abort::Failed(mut failure)) if failure.code == Code::DRAIN_BLOCKED => {
                let name = &self.order.member.name;
                failure.fix += &format!("; to keep the node, run `kubectl uncordon {name}`");
                Err(failure.into())
            }
            result => result,
        }
    }

    fn drain_options(&self) -> DrainOptions {
        DrainOptions {
            timeout: self.order.settings.drain_timeout(),
            wait_for_pods: !self.order.settings.unreachable,
        }
    }

    /// Returns the steps that a real run would take.
    fn describe(&self, inspected: &InspectedHost) -> Vec<String> {
        let name = &self.order.member.name;

        let mut steps = Vec::new();
        if let Some(node) = &self.node {
            steps.push(format!("cordon {name}, and evict its pods: {}", node.pods));
        }
        if let Some(reset) = &inspected.reset {
            steps.push(format!("on the host, {}", reset.describe()));
        }
        if self.node.is_some() {
            steps.push(format!("delete the Node {name}"));
        }
        if self.claim.record.is_some() {
            steps.push("delete its host record".to_owned());
        }
        let recorded = self.claim.record.as_ref().map(|it| &it.machine.host_key);
        if self.claim.assigned.is_some() && self.node.is_none() && self.claim.record.is_none() {
            steps.push("stop expecting this machine, which has no Node".to_owned());
        }
        if let Some(pinned) = &self.claim.pinned
            && !self.claim.is_pin_dropped
            && recorded.is_none_or(|recorded| recorded.is_same_as(pinned))
        {
            steps.push("delete its pinned host key".to_owned());
        }
        steps
    }
}

/// Returns the final message of a leave that has succeeded.
fn summary(inspected: &InspectedHost) -> String {
    let host = if inspected.ends_up_reset() {
        "the host is reset"
    } else if inspected.state == HostState::NotContacted {
        "the host was not contacted"
    } else {
        "the host needed no reset"
    };
    format!("left; {host}")
}
