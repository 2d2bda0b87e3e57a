//! Logs in to the host of an `Exec` task, and makes sure that a node's host is the right machine.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use muster_messages::cluster_op::NodeDetail;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{ExecOrder, ExecTarget, NodeTarget};
use tokio::time::Instant;

use crate::host::Remote;
use crate::node_ops::connect::{no_address, read_node};
use crate::node_ops::relocate::connect_or_follow;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, unsupported};

/// How long a host that may hold a result has to come back. It is enough for a reboot.
const OUTAGE_LIMIT: Duration = Duration::from_secs(120);
const RETRY_BACKOFF: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_secs(2))
    .without_max_times();

/// Logs in to the task's host.
pub(super) async fn log_in(site: &Site, claim: &Claim, order: &ExecOrder) -> Result<Remote, Abort> {
    let accept_new_key = order.settings.accept_new_host_keys;
    match &order.target {
        ExecTarget::Host(host) => site.connect(claim, host, accept_new_key).await,
        ExecTarget::Node(node) => log_in_to_node(site, claim, node, accept_new_key).await,
        _ => Err(unsupported().into()),
    }
}

/// Logs in as [`log_in`] does, but waits a while for a host that does not answer.
pub(super) async fn log_in_with_retries(
    site: &Site,
    claim: &Claim,
    order: &ExecOrder,
) -> Result<Remote, Abort> {
    let started = Instant::now();
    let may_come_back = |abort: &Abort| {
        let codes = [Code::SSH_UNREACHABLE, Code::SSH_LOST];
        matches!(abort, Abort::Failed(failure) if codes.contains(&failure.code))
            && started.elapsed() < OUTAGE_LIMIT
    };

    (|| log_in(site, claim, order))
        .retry(RETRY_BACKOFF)
        .when(may_come_back)
        .await
}

/// Logs in to a node's host, and checks its machine id.
///
/// The cluster is asked only about a node that has no host record, so a command can repair a node
/// while its kubelet or the API server is down.
async fn log_in_to_node(
    site: &Site,
    claim: &Claim,
    target: &NodeTarget,
    accept_new_key: bool,
) -> Result<Remote, Abort> {
    let name = &target.name;
    let (host, machine_id) = match &claim.record {
        Some(record) => (
            target.host(Some(&record.route), None),
            record.machine.machine_id.clone(),
        ),
        None => {
            let node = find_node(claim, name).await?;
            (
                target.host(None, node.address.as_ref()),
                node.state.machine_id,
            )
        }
    };
    let host = host.ok_or_else(|| no_address(name))?;

    let mut remote = connect_or_follow(site, claim, &host, accept_new_key).await?;
    if !machine_id.is_empty() && remote.machine_id().await? != machine_id {
        remote.close().await;
        let failure = Failure::new(
            Code::HOST_MISMATCH,
            format!("the host at that address has a different machine id from {name}"),
            format!("pass the correct address, as {name}=HOST"),
        );
        return Err(failure.into());
    }
    Ok(remote)
}

async fn find_node(claim: &Claim, name: &str) -> Result<NodeDetail, Failure> {
    match read_node(claim).await {
        Ok(Some(node)) => Ok(node),
        Ok(None) => Err(Failure::new(
            Code::NODE_NOT_FOUND,
            format!("no Node and no host record have the name {name}"),
            format!("check the name with `muster nodes`, or give the address, as {name}=HOST"),
        )),
        // These fixes are written for a job that removes the node.
        Err(mut failure) => {
            if [Code::NODE_CONTROL_PLANE, Code::NODE_REPLACED].contains(&failure.code) {
                failure.fix = format!("to run the command there, give its address, as {name}=HOST");
            }
            Err(failure)
        }
    }
}
