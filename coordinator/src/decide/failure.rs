//! What to tell the user when the coordinator ends a task, with no answer from its agent.

use jiff::{SignedDuration, Timestamp};
use muster_messages::event::TaskState;
use muster_messages::failure::{Code, Failure};
use muster_messages::stage::{CsrState, Stage};
use muster_messages::watch::NodeObservation;

use super::job::JobRecord;
use super::task::{Blocker, NodeWatch, TaskRecord};

const RUN_AGAIN: &str =
    "run the job again: it takes up work that is under way, and never repeats it";
const SUBMIT_AGAIN: &str = "submit the job again to go on";

/// How a task ends when it does not succeed.
pub(super) struct Ending {
    pub(super) state: TaskState,
    pub(super) failure: Failure,
}

impl Ending {
    /// The task has failed, and the cause is known.
    pub(super) fn failed(failure: Failure) -> Self {
        let state = TaskState::Failed;
        Self { state, failure }
    }

    /// The task has changed its target, and nobody saw how that ended.
    pub(super) fn unknown(failure: Failure) -> Self {
        let state = TaskState::Unknown;
        Self { state, failure }
    }

    fn cancelled(message: impl Into<String>, fix: &str) -> Self {
        Self {
            state: TaskState::Cancelled,
            failure: Failure::new(Code::TASK_CANCELLED, message, fix),
        }
    }

    fn expired(message: String, fix: impl Into<String>) -> Self {
        Self {
            state: TaskState::Expired,
            failure: Failure::new(Code::TASK_EXPIRED, message, fix),
        }
    }
}

/// Why a machine has got no further, and what to do about it.
struct Holdup {
    cause: String,
    fix: String,
}

/// Ends a task whose job was cancelled.
pub(super) fn cancelled(task: &TaskRecord) -> Ending {
    if task.has_ever_changed_target() {
        let message =
            "cancelled after work on the host or in the cluster had begun, which may still finish";
        Ending::cancelled(message, RUN_AGAIN)
    } else if task.observed.is_monitored {
        let message = format!("cancelled; last: {}", task.status.message);
        Ending::cancelled(message, SUBMIT_AGAIN)
    } else if task.has_uploaded {
        let message =
            "cancelled after software may have been copied to the host; nothing else was changed";
        Ending::cancelled(message, SUBMIT_AGAIN)
    } else {
        Ending::cancelled("cancelled before the host was changed", SUBMIT_AGAIN)
    }
}

/// Ends a task that must not start, because `target` has failed with a code that halts the job.
pub(super) fn skipped(target: &str, code: &Code) -> Ending {
    let message = if *code == Code::DRAIN_BLOCKED {
        format!("not started, since the drain of {target} failed")
    } else {
        format!("not started, since {target} failed with {code}")
    };
    Ending::cancelled(message, "fix that, and run the job again")
}

/// Ends a task whose agent has sent a report that does not fit the job.
pub(super) fn unexpected_report(job: &JobRecord) -> Ending {
    let kind = job.job.job_kind();
    let run = if job.is_dry_run() { "dry run" } else { "job" };
    Ending::failed(Failure::new(
        Code::TASK_UNSUPPORTED,
        format!("the agent sent a report that does not fit this {kind} {run}"),
        "check what the task did to its target; `muster doctor` shows which agent to upgrade",
    ))
}

/// Ends a task for which no order to an agent can be built.
pub(super) fn no_work(job: &JobRecord) -> Ending {
    let kind = job.job.job_kind();
    Ending::failed(Failure::new(
        Code::TASK_UNSUPPORTED,
        format!("the {kind} job does not say what an agent is to do for this target"),
        "check the job with `muster validate -f FILE`, and submit it again",
    ))
}

/// Ends a task whose stored record can't be read.
pub(super) fn record_lost(job: &JobRecord, cause: &str) -> Ending {
    let message = format!("the task's record in the store can't be read: {cause}");
    let id = &job.id;
    let fix = format!("check the target, and run `muster retry {id}` if its work is not done");
    Ending::unknown(Failure::new(Code::STORE_DAMAGED, message, fix))
}

/// Ends a task that has used up its attempts.
pub(super) fn abandoned(task: &TaskRecord) -> Ending {
    let attempts = task.status.attempt;
    let site = &task.status.site;
    let failure = Failure::new(
        Code::TASK_ABANDONED,
        format!("{attempts} attempts were cut short by agents that stopped"),
        format!("read the logs of the agents of site {site}, then {RUN_AGAIN}"),
    );

    if task.has_ever_changed_target() {
        Ending::unknown(failure)
    } else {
        Ending::failed(failure)
    }
}

/// Ends a task whose job has run out of time.
pub(super) fn expired(task: &TaskRecord, job: &JobRecord, now: Timestamp) -> Ending {
    if task.observed.is_monitored && task.blocker.is_none() {
        return monitor_expired(task, job, now);
    }
    if let Some(watch) = &task.watch
        && task.status.state == TaskState::Verifying
    {
        return verification_expired(watch, task.observed.latest.as_ref());
    }

    let limit = match job.rollout().deadline {
        Some(_) => "deadline".to_owned(),
        None => format!("timeout of {}", job.job.timeout()),
    };
    let message = format!("the job's {limit} passed; last: {}", task.status.message);

    if task.has_ever_changed_target() {
        let fix = match &task.blocker {
            Some(blocker) => format!("{}, then {RUN_AGAIN}", how_to_remove(blocker)),
            None => RUN_AGAIN.to_owned(),
        };
        Ending::unknown(Failure::new(Code::TASK_EXPIRED, message, fix))
    } else if let Some(blocker) = &task.blocker {
        let fix = format!("{}, and submit the job again", how_to_remove(blocker));
        Ending::expired(message, fix)
    } else if task.status.state == TaskState::Waiting {
        let fix = "start that agent (`muster agents` lists them), and submit the job again";
        Ending::expired(message, fix)
    } else if matches!(task.status.state, TaskState::Pending | TaskState::Queued) {
        let fix = "submit the job again with a longer timeout; `muster agents` shows whether its \
                   agents are online";
        Ending::expired(message, fix)
    } else {
        Ending::expired(message, "submit the job again with a longer timeout")
    }
}

fn how_to_remove(blocker: &Blocker) -> String {
    match blocker {
        Blocker::OutdatedAgent { name } => format!("upgrade the agent {name}"),
        Blocker::NodeLease { holder, .. } => {
            let job = &holder.job;
            format!("let the job {job} end or run `muster cancel {job}`")
        }
    }
}

/// Ends a join whose host did its part, but whose Node was not confirmed in time.
fn verification_expired(watch: &NodeWatch, seen: Option<&NodeObservation>) -> Ending {
    if let Some(failure) = seen.and_then(|seen| node_failure(watch, seen)) {
        return Ending::failed(failure);
    }
    let name = &watch.machine.name;
    let message = format!("no agent of the cluster could confirm the Node {name}");
    Ending::unknown(Failure::new(Code::CLUSTER_UNREACHABLE, message, RUN_AGAIN))
}

/// Returns what is wrong with a joining machine's Node, if the watch has seen anything wrong.
fn node_failure(watch: &NodeWatch, seen: &NodeObservation) -> Option<Failure> {
    let name = &watch.machine.name;
    let method = watch.machine.method;
    let read_journal = format!(
        "fix what `journalctl -u {}` shows on the host, then run the job again",
        method.service()
    );

    let Some(node) = &seen.node else {
        return Some(Failure::new(
            Code::NODE_NEVER_REGISTERED,
            format!("{method} ended, but no Node {name} appeared"),
            read_journal,
        ));
    };
    let id = &node.machine_id;
    if !id.is_empty() && !node.is_of(&watch.machine.machine_id) {
        return Some(Failure::new(
            Code::NODE_NAME_TAKEN,
            format!("the Node {name} reports the machine id {id}, which is not this host's"),
            "give this host another name",
        ));
    }
    if let Some(reason) = &node.not_ready {
        return Some(Failure::new(
            Code::NODE_NOT_READY,
            format!("the Node {name} is not Ready: {reason}"),
            // For its first two minutes, a kubelet does not log that the network is not ready.
            format!(
                "fix that, then run the job again; `journalctl -u {}` on the host may say more",
                method.service()
            ),
        ));
    }
    if watch.awaits_serving {
        let Holdup { cause, fix } = csr_holdup(seen).unwrap_or(Holdup {
            cause: "it has asked for none".to_owned(),
            fix: read_journal,
        });
        return Some(Failure::new(
            Code::CSR_NOT_ISSUED,
            format!("the Node {name} is Ready, but has no serving certificate: {cause}"),
            fix,
        ));
    }
    None
}

/// Describes the machine's latest CSR, if that has no certificate.
fn csr_holdup(seen: &NodeObservation) -> Option<Holdup> {
    let csr = seen.csrs.as_ref()?.last()?;
    let name = &csr.name;
    let reason = csr.reason.as_deref().unwrap_or_default();
    let approve = format!("if it is this machine's, run `kubectl certificate approve {name}`");
    let holdup = |state: &str, fix: &str| Holdup {
        cause: format!("the {} CSR {name} {state}", csr.purpose),
        fix: fix.to_owned(),
    };

    Some(match (csr.state, &csr.rule) {
        (CsrState::Issued, _) => return None,
        (CsrState::Pending, None) => holdup("is pending", &approve),
        (CsrState::Pending, Some(rule)) => {
            holdup(&format!("breaks the rule {rule}: {reason}"), &approve)
        }
        (CsrState::Approved, _) => holdup(
            "is approved, but not issued",
            "check kube-controller-manager's signer",
        ),
        (CsrState::Denied | CsrState::Failed, _) => holdup(
            &format!("was refused: {reason}"),
            "fix that, and restart the kubelet",
        ),
    })
}

/// Ends a monitor whose machine did not get far enough in time.
fn monitor_expired(task: &TaskRecord, job: &JobRecord, now: Timestamp) -> Ending {
    let elapsed = now.duration_since(task.status.started.unwrap_or(now));
    let elapsed = SignedDuration::from_secs(elapsed.as_secs_f64().round() as i64);
    let progress = match task.status.stage {
        Some(stage) => format!("had stopped at the stage {stage}"),
        None => "had reached no stage".to_owned(),
    };

    let Holdup { cause, fix } = monitor_holdup(task, job);
    let message = format!("after {elapsed:#}, the machine {progress}: {cause}");
    Ending::expired(message, fix)
}

/// Returns the most specific explanation of why a monitored machine has got no further.
fn monitor_holdup(task: &TaskRecord, job: &JobRecord) -> Holdup {
    let mut checks = task.status.checks.iter();
    if let Some(ambiguity) = checks.find(|check| check.code == Code::NODE_AMBIGUOUS) {
        return Holdup {
            cause: ambiguity.message.clone(),
            fix: ambiguity.fix.clone(),
        };
    }

    let last_message = |fix: &str| Holdup {
        cause: task.status.message.clone(),
        fix: fix.to_owned(),
    };
    let Some(seen) = &task.observed.latest else {
        return last_message("check the API server and the cluster's agent");
    };

    // A Node that is not Ready matters more than its CSRs.
    let node = seen.node.as_ref();
    if node.is_none_or(|node| node.not_ready.is_none())
        && let Some(holdup) = csr_holdup(seen)
    {
        return holdup;
    }
    last_message(&advice_at(task.status.stage, job))
}

/// Returns what to check on a machine that has stopped at `stage`.
fn advice_at(stage: Option<Stage>, job: &JobRecord) -> String {
    let advice = match stage {
        None => "check the address, and that the machine is up and has begun to join",
        Some(Stage::AssistedAvailable) => {
            let id = &job.id;
            return format!("read the assisted service's messages with `muster explain {id}`");
        }
        Some(Stage::Ready) => {
            "check that the kubelet has serverTLSBootstrap; an issued CSR is kept for only an hour"
        }
        Some(_) => "read the kubelet's journal on the machine",
    };
    advice.to_owned()
}
