//! Drains and uncordons a Node from a site, by asking the cluster agent.

use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::cluster_op::{ClusterOp, Drain, NodeDetail};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::Period;
use tokio::time::Instant;

use crate::runtime::{Abort, Claim};

const MAKE_ROOM: &str = "make room for the pods on other nodes, or relax their disruption budget";
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// How to drain a Node.
pub(crate) struct DrainOptions {
    pub(crate) timeout: Period,
    /// Whether to wait for evicted pods to stop. On a dead host, none ever does.
    pub(crate) wait_for_pods: bool,
}

/// Cordons the Node and evicts its pods, until none is left.
///
/// When the time is up it fails with `drain.blocked`, and the Node stays cordoned.
pub(crate) async fn drain(
    claim: &Claim,
    node: &NodeDetail,
    options: &DrainOptions,
) -> Result<(), Abort> {
    let started = Instant::now();
    claim.step(Step::Drain, "cordoning the Node").await?;

    loop {
        let round = evict(claim, node).await?;
        let (obstacle, fix) = if let Some(refusal) = round.refused.first() {
            (format!("an eviction is refused: {refusal}"), MAKE_ROOM)
        } else if options.wait_for_pods && !round.stopping.is_empty() {
            let obstacle = format!("pods are still stopping: {}", abbreviate(&round.stopping));
            (obstacle, "give a longer --drain-timeout")
        } else {
            return Ok(());
        };

        if started.elapsed() >= options.timeout.duration() {
            let failure = Failure::new(
                Code::DRAIN_BLOCKED,
                format!("after {}, {obstacle}", options.timeout),
                format!("{fix}, and run the job again"),
            );
            let other_refusals = round.refused.into_iter().skip(1);
            return Err(failure.with_evidence(other_refusals).into());
        }

        claim.step(Step::Drain, obstacle).await?;
        // The longer a drain has taken, the less often it is worth asking.
        tokio::time::sleep((started.elapsed() / 4).clamp(MIN_PAUSE, MAX_PAUSE)).await;
    }
}

/// Undoes the cordon of this job's [`drain`].
///
/// A Node that an administrator cordoned, before the drain or after it, stays cordoned.
#[expect(dead_code, reason = "a leave deletes its Node, or leaves it cordoned")]
pub(crate) async fn uncordon(claim: &Claim, node: &NodeDetail) -> Result<(), Failure> {
    let uid = node.state.uid.clone();
    claim.request(ClusterOp::Uncordon { uid }).await
}

/// Returns the checks of a drain: which pods would lose data and, in a dry run, whether a
/// disruption budget is in the way.
///
/// `command` is the subcommand of `muster` that runs this kind of job.
pub(crate) async fn checks(
    claim: &Claim,
    node: &NodeDetail,
    command: &str,
) -> Result<Vec<Check>, Failure> {
    let mut checks = Vec::new();

    if !node.at_risk.is_empty() {
        let pods = abbreviate(&node.at_risk);
        checks.push(Check::warning(
            Code::DRAIN_DATA_LOSS,
            format!("these pods have no controller, or lose an emptyDir: {pods}"),
            format!(
                "`muster {command} --dry-run` shows this beforehand, in time to save what they \
                 hold"
            ),
        ));
    }

    if claim.is_dry_run() {
        checks.push(match evict(claim, node).await?.refused.first() {
            Some(refusal) => Check::failed(
                Code::DRAIN_BLOCKED,
                format!("an eviction would be refused: {refusal}"),
                MAKE_ROOM,
            ),
            None => Check::passed(
                Code::DRAIN_BLOCKED,
                "no disruption budget refuses any one eviction",
            ),
        });
    }
    Ok(checks)
}

/// Asks for one round of evictions. In a dry run, the cluster agent only simulates them.
async fn evict(claim: &Claim, node: &NodeDetail) -> Result<Drain, Failure> {
    claim
        .request(ClusterOp::Drain(node.state.uid.clone()))
        .await
}

/// Lists the first few pods, and counts the rest.
fn abbreviate(pods: &[String]) -> String {
    const SHOWN: usize = 5;

    if pods.len() <= SHOWN {
        return pods.join(", ");
    }
    let (shown, rest) = pods.split_at(SHOWN);
    format!("{} and {} more", shown.join(", "), rest.len())
}
