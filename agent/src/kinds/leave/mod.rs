//! Takes one node out. Each step checks before it acts, so any attempt may follow any other.

mod drain;
mod inspect;
mod judge;
mod reset;

use muster_messages::event::Step;
use muster_messages::task::LeaveOrder;
use muster_messages::ticket::{NodeDetail, Want};

use crate::host::Remote;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// One attempt at one node.
struct Leave<'a> {
    claim: &'a Claim,
    order: &'a LeaveOrder,
    node: Option<NodeDetail>,
    /// `None` when there is no host to reset.
    host: Option<Remote>,
    found: Found,
}

/// What the host turned out to be.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    Member,
    /// An earlier attempt or job has reset it.
    Reset,
    /// It has the Node's machine id, but no credentials.
    Outsider,
}

/// With no `site`, the host is left alone.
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
        found: Found::Nothing,
    };
    let result = claim.with_deadline(leave.steps(site)).await;
    if let Some(host) = leave.host {
        host.close().await;
    }
    result
}

impl Leave<'_> {
    async fn steps(&mut self, site: Option<&Site>) -> Result<Outcome, Abort> {
        let reset = self.inspect(site).await?;
        if self.claim.task.dry_run {
            return Ok(Outcome::Planned(self.describe(reset.as_ref())));
        }
        self.drain().await?;
        if let Some(reset) = &reset {
            self.reset(reset).await?;
        }
        self.remove().await?;
        let host = match (&reset, self.found) {
            (Some(_), _) | (_, Found::Reset) => "the host is reset",
            (None, Found::Nothing) => "the host was not contacted",
            (None, _) => "the host needed no reset",
        };
        Ok(Outcome::Left(format!("left; {host}")))
    }

    async fn remove(&self) -> Result<(), Abort> {
        let Some(node) = &self.node else {
            return Ok(());
        };
        self.claim.step(Step::Remove, "deleting the Node").await?;
        Ok(self
            .claim
            .request(Want::Removal(node.state.uid.clone()))
            .await?)
    }

    fn describe(&self, reset: Option<&reset::Reset>) -> Vec<String> {
        let name = &self.order.member.name;
        let steps = [
            self.node
                .as_ref()
                .map(|node| format!("cordon {name}, and evict its pods: {}", node.pods)),
            reset.map(|reset| format!("on the host, {reset}")),
            self.node
                .as_ref()
                .map(|_| format!("delete the Node {name}")),
            self.claim
                .record
                .as_ref()
                .map(|_| "delete its host record".to_owned()),
        ];
        steps.into_iter().flatten().collect()
    }
}
