//! Drains and uncordons a Node from a site, by asking the cluster agent.

use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::cluster_op::{
    ClusterOp, Drain, DrainForecast, DrainRound, Holdup, NodeDetail, RemainingPod,
};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::Period;
use tokio::time::Instant;

use crate::runtime::{Abort, Claim};

const MAKE_ROOM: &str = "make room for the pods on other nodes, or relax their disruption budget";
const MAX_EVIDENCE: usize = 20;
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// How to drain a Node.
pub(crate) struct DrainOptions {
    pub(crate) timeout: Period,
    /// Whether to wait for evicted pods to stop. On a dead host, none ever does.
    pub(crate) wait_for_pods: bool,
}

/// Cordons the Node, evicts the pods that it has at that moment, and waits until those are gone.
///
/// It fails with `drain.blocked` when the time is up, or at once if an eviction is denied for good.
/// The Node then stays cordoned.
pub(crate) async fn drain(
    claim: &Claim,
    node: &NodeDetail,
    options: &DrainOptions,
) -> Result<(), Abort> {
    let started = Instant::now();
    claim.step(Step::Drain, "cordoning the Node").await?;

    let mut awaited = None;
    loop {
        let mut pods = evict(claim, node, awaited, options).await?.remaining;
        let is_late = started.elapsed() >= options.timeout.duration();
        pods.retain(|pod| is_awaited(pod.holdup, options, is_late));
        pods.sort_by_key(|pod| pod.holdup);

        let Some((worst, others)) = pods.split_first() else {
            return Ok(());
        };
        if worst.holdup == Holdup::Denied {
            return Err(blocked(worst.cause.clone(), &worst.fix, others).into());
        }
        if is_late {
            let message = format!("after {}, {}", options.timeout, worst.cause);
            return Err(blocked(message, &worst.fix, others).into());
        }

        claim.step(Step::Drain, progress(worst, others)).await?;
        awaited = Some(pods.into_iter().map(|pod| pod.uid).collect());
        // The longer a drain has taken, the less often it is worth asking.
        tokio::time::sleep((started.elapsed() / 4).clamp(MIN_PAUSE, MAX_PAUSE)).await;
    }
}

/// Fails, before anything is cordoned, if waiting would not get the drain through.
pub(crate) async fn check_possible(
    claim: &Claim,
    node: &NodeDetail,
    options: &DrainOptions,
) -> Result<(), Failure> {
    if node.pods == 0 {
        return Ok(());
    }
    let timeout = options.timeout;
    let forecast: DrainForecast = claim.request(ClusterOp::Forecast { timeout }).await?;

    match forecast.checks.iter().find_map(Check::failure) {
        Some(mut failure) if !forecast.may_clear => {
            failure.fix += "; --no-drain leaves the pods in place";
            Err(failure)
        }
        _ => Ok(()),
    }
}

/// Returns whether a pod keeps the drain from being complete.
fn is_awaited(holdup: Holdup, options: &DrainOptions, is_late: bool) -> bool {
    match holdup {
        Holdup::Denied | Holdup::Refused => true,
        Holdup::Unconfirmed => options.wait_for_pods && !is_late,
        _ => options.wait_for_pods,
    }
}

fn progress(worst: &RemainingPod, others: &[RemainingPod]) -> String {
    match others.len() {
        0 => worst.cause.clone(),
        more => format!("{} (and {more} more)", worst.cause),
    }
}

fn blocked(message: String, fix: &str, others: &[RemainingPod]) -> Failure {
    let fix = format!("{fix}, and run the job again");
    let evidence = others.iter().take(MAX_EVIDENCE);
    Failure::new(Code::DRAIN_BLOCKED, message, fix)
        .with_evidence(evidence.map(|pod| pod.cause.clone()))
}

/// Undoes the cordon of this job's [`drain`].
///
/// A Node that an administrator cordoned, before the drain or after it, stays cordoned.
pub(crate) async fn uncordon(claim: &Claim, node: &NodeDetail) -> Result<(), Failure> {
    let uid = node.state.uid.clone();
    claim.request(ClusterOp::Uncordon { uid }).await
}

/// Returns the checks of a drain: which pods would lose data and, in a dry run, what would be in
/// the way.
///
/// `command` is the subcommand of `muster` that runs this kind of job.
pub(crate) async fn checks(
    claim: &Claim,
    node: &NodeDetail,
    options: &DrainOptions,
    command: &str,
) -> Result<Vec<Check>, Failure> {
    let mut checks = Vec::new();

    if !node.at_risk.is_empty() {
        let pods = abbreviate(&node.at_risk);
        checks.push(Check::warning(
            Code::DRAIN_DATA_LOSS,
            format!(
                "these pods have no controller to replace them, or lose their emptyDir data: {pods}"
            ),
            format!(
                "save their data before the drain; `muster {command} --dry-run {}` lists them \
                 and changes nothing",
                node.state.name
            ),
        ));
    }

    if claim.is_dry_run() {
        checks.extend(evict(claim, node, None, options).await?.checks);
    }
    Ok(checks)
}

/// Asks for one round of evictions, of the `awaited` pods or else of all. In a dry run, the cluster
/// agent only simulates them.
async fn evict(
    claim: &Claim,
    node: &NodeDetail,
    awaited: Option<Vec<String>>,
    options: &DrainOptions,
) -> Result<DrainRound, Failure> {
    let uid = &node.state.uid;
    let op = ClusterOp::Evict {
        uid: uid.clone(),
        pods: awaited.clone(),
        timeout: options.timeout,
    };

    match claim.request(op).await {
        Err(failure) if failure.code == Code::TASK_UNSUPPORTED => {
            let drain = claim.request(ClusterOp::Drain(uid.clone())).await?;
            Ok(from_first_release(&drain, awaited.as_deref()))
        }
        result => result,
    }
}

/// Converts the answer of a cluster agent of the first release. Names take the place of UIDs.
fn from_first_release(drain: &Drain, awaited: Option<&[String]>) -> DrainRound {
    let mut round = DrainRound::default();
    for refusal in &drain.refused {
        let name = refusal.split(':').next().unwrap_or_default();
        let cause = format!("an eviction was refused: {refusal}");
        let pod = RemainingPod::new(name, Holdup::Refused, cause, MAKE_ROOM.to_owned());
        round.remaining.push(pod);
    }
    round.checks.push(match round.remaining.first() {
        Some(pod) => Check::failed(Code::DRAIN_BLOCKED, &pod.cause, &pod.fix),
        None => Check::passed(
            Code::DRAIN_BLOCKED,
            "the disruption budgets allow each eviction on its own",
        ),
    });

    for name in &drain.stopping {
        let cause = format!("the pod {name} is still stopping, or has a finalizer");
        let fix = "remove the pod's finalizer, or pass a longer --drain-timeout".to_owned();
        let pod = RemainingPod::new(name, Holdup::Stopping, cause, fix);
        round.remaining.push(pod);
    }
    if let Some(awaited) = awaited {
        round.remaining.retain(|pod| awaited.contains(&pod.uid));
    }
    round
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
