//! Finds the Node that a task is about, and logs in to its host.

use muster_messages::cluster_op::{ClusterOp, NodeDetail};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Host, NodeTarget};

use super::relocate::connect_or_follow;
use crate::host::Remote;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim};

/// Returns the task's Node, or `None` if no Node has its name.
///
/// It fails if the coordinator objects to the task, if the Node is a control plane's, or if it is
/// newer than the job.
pub(crate) async fn read_node(claim: &Claim) -> Result<Option<NodeDetail>, Failure> {
    if let Some(objection) = claim.objections.first() {
        return Err(objection.clone());
    }
    claim.request(ClusterOp::Leaver).await
}

/// Logs in to a node's host, at the address from the job, the host record or the Node, in that
/// order. Returns `None` if none of them has an address. It follows a host that has moved.
///
/// An address is not an identity, so [`super::identity`] must follow before anything is changed.
pub(crate) async fn log_in(
    site: &Site,
    claim: &Claim,
    target: &NodeTarget,
    node: Option<&NodeDetail>,
    accept_new_key: bool,
) -> Result<Option<Remote>, Abort> {
    let Some(host) = host_of(claim, target, node) else {
        return Ok(None);
    };
    Ok(Some(log_in_at(site, claim, &host, accept_new_key).await?))
}

/// Returns the host that [`log_in`] tries first.
pub(crate) fn host_of(
    claim: &Claim,
    target: &NodeTarget,
    node: Option<&NodeDetail>,
) -> Option<Host> {
    let recorded = claim.record.as_ref().map(|record| &record.route);
    let reported = node.and_then(|node| node.address.as_ref());
    target.host(recorded, reported)
}

/// Logs in to a result of [`host_of`].
pub(crate) async fn log_in_at(
    site: &Site,
    claim: &Claim,
    host: &Host,
    accept_new_key: bool,
) -> Result<Remote, Abort> {
    let message = format!("connecting to {}", host.address);
    claim.step(Step::Connect, message).await?;
    connect_or_follow(site, claim, host, accept_new_key).await
}

/// Returns whether a host that is shutting down or booting may fail in this way.
///
/// Meanwhile, PAM refuses every user but root.
pub(crate) fn may_be_booting(failure: &Failure) -> bool {
    let codes = [
        Code::SSH_UNREACHABLE,
        Code::SSH_LOST,
        Code::SSH_AUTH,
        Code::SSH_SUDO,
    ];
    codes.contains(&failure.code)
}

/// Returns the failure for a Node whose host [`log_in`] has no address for.
pub(crate) fn no_address(name: &str) -> Failure {
    Failure::new(
        Code::SSH_UNREACHABLE,
        "the Node reports no address, and has no host record",
        format!("pass its address, as {name}=HOST"),
    )
}
