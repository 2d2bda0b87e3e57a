//! What to tell the user when the coordinator ends a task, with no answer from its agent.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use muster_messages::event::TaskState;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Completion, JobKind};
use muster_messages::stage::{CsrState, Stage};
use muster_messages::value::{NodeName, Window};
use muster_messages::watch::NodeObservation;

use super::job::JobRecord;
use super::obstacles::remedy_for;
use super::task::{Blocker, NodeWatch, TaskRecord};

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

    fn canceled(message: impl Into<String>, fix: impl Into<String>) -> Self {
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

/// Why a machine is making no progress, and what to do about it.
struct Holdup {
    cause: String,
    fix: String,
}

/// Returns the advice to run a job's unfinished targets again.
///
/// Only a job that changes nodes gets `muster retry`. Other jobs may hand their results to the
/// command that submitted them, so that command has to run again.
fn run_again(job: &JobRecord) -> String {
    if job.policy().takes_node_lease {
        format!("run `muster retry {}`", job.id)
    } else {
        "run the job again".to_owned()
    }
}

/// Returns [`run_again`] for a task that may have left work in progress on its target.
fn continue_work(job: &JobRecord) -> String {
    let run_again = run_again(job);
    if job.kind() == JobKind::Exec {
        return format!("check what the command did on the host; to repeat it, {run_again}");
    }
    format!("{run_again}; Muster continues any work in progress, and does not repeat it")
}

/// Ends a task whose job was canceled.
pub(super) fn canceled(task: &TaskRecord, job: &JobRecord) -> Ending {
    let to_continue = format!("to continue, {}", run_again(job));

    if task.status.changed && job.kind() == JobKind::Exec {
        let message = "cancelled after the command had started; it is stopped only if its agent \
                       is still connected to the host";
        Ending::canceled(message, continue_work(job))
    } else if job.disruption().is_some() && task.has_ever_changed_target() {
        let message = if task.turn.has_acted || task.turn.had_acted {
            "cancelled after the change had started; the Node is uncordoned once it is Ready"
        } else {
            "cancelled during the drain; the host is unchanged, and the Node is uncordoned"
        };
        Ending::canceled(message, to_continue)
    } else if task.has_ever_changed_target() {
        let message = "cancelled after work on the host or in the cluster had started; that work \
                       may still finish";
        Ending::canceled(message, continue_work(job))
    } else if task.observed.is_monitored {
        let message = format!("cancelled; last status: {}", task.status.message);
        Ending::canceled(message, to_continue)
    } else if task.has_uploaded {
        let message =
            "cancelled after software may have been copied to the host; nothing else was changed";
        Ending::canceled(message, to_continue)
    } else {
        Ending::canceled("cancelled before the host was changed", to_continue)
    }
}

/// Ends a task that must not start, because `target` has failed with a code that halts the job.
pub(super) fn skipped(target: &str, code: &Code, job: &JobRecord) -> Ending {
    let message = if *code == Code::DRAIN_BLOCKED {
        format!("not started because the drain of {target} failed")
    } else {
        format!("not started because {target} failed with {code}")
    };
    let fix = format!("fix the failure of {target}, then {}", run_again(job));
    Ending::canceled(message, fix)
}

/// Ends a task that can't start, because its site is retired.
pub(super) fn site_retired(task: &TaskRecord, job: &JobRecord) -> Ending {
    let site = &task.status.site;
    let run_again = run_again(job);
    let otherwise = match &task.status.node {
        Some(node) if job.policy().completion == Completion::Left => {
            format!("if the host is gone, run `muster leave {node} --unreachable`")
        }
        _ => "otherwise leave the site out of the job".to_owned(),
    };
    let failure = Failure::new(
        Code::SITE_RETIRED,
        format!("site {site} is retired"),
        format!(
            "to use the site again, run `muster sites restore {site}`, then {run_again}; \
             {otherwise}"
        ),
    );

    if task.has_ever_changed_target() {
        Ending::unknown(failure)
    } else {
        Ending::failed(failure)
    }
}

/// Returns the failure of a task whose site's stored window has no room for it.
pub(super) fn window_too_short(task: &TaskRecord, job: &JobRecord, window: Window) -> Failure {
    let site = &task.status.site;
    Failure::new(
        Code::SITE_WINDOW,
        format!(
            "the window of site {site}, {window}, is too short: one node may take {}",
            job.task_duration()
        ),
        format!(
            "set a longer one with `muster sites set {site} --window WINDOW`, then {}; or submit \
             the job again with shorter timeouts, or with `--window always`",
            run_again(job)
        ),
    )
}

/// Returns the failure of a task for which the `stranded` nodes leave no room.
pub(super) fn blocked(stranded: &BTreeSet<&NodeName>, job: &JobRecord) -> Failure {
    const NAMED: usize = 3;

    let names: Vec<_> = stranded.iter().take(NAMED).map(|name| &***name).collect();
    let mut names = names.join(", ");
    if stranded.len() > NAMED {
        names += &format!(" and {} more", stranded.len() - NAMED);
    }
    Failure::new(
        Code::TASK_BLOCKED,
        format!("not started because a job has left {names} out of service"),
        format!(
            "repair {names}, or remove what is lost with `muster leave NAME --unreachable`, then \
             {}; to go on regardless, submit the job again with a higher --site-concurrency or \
             --max-unavailable",
            run_again(job)
        ),
    )
}

/// Ends a task whose agent has sent a report that does not fit the job.
pub(super) fn unexpected_report(job: &JobRecord) -> Ending {
    let kind = job.job.job_kind();
    let run = if job.is_dry_run() { "dry run" } else { "job" };
    Ending::failed(Failure::new(
        Code::TASK_UNSUPPORTED,
        format!("the agent sent a report that is not valid for this {kind} {run}"),
        "check the state of the target, and run `muster doctor` to see which agent to upgrade",
    ))
}

/// Ends a task for which no order to an agent can be built.
pub(super) fn no_work(job: &JobRecord) -> Ending {
    let kind = job.job.job_kind();
    Ending::failed(Failure::new(
        Code::TASK_UNSUPPORTED,
        format!("the {kind} job defines no work for this target"),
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

/// Ends a task that had not ended in a backup of the time `saved`.
pub(super) fn restored(job: &JobRecord, saved: Timestamp) -> Ending {
    let message = format!(
        "the job was restored from a backup of {saved:.0}, and this task may have run since"
    );
    let fix = format!(
        "check the target, and only if its work is not done, {}",
        run_again(job)
    );
    Ending::unknown(Failure::new(Code::STORE_RESTORED, message, fix))
}

/// Ends a task that has used up its attempts.
pub(super) fn abandoned(task: &TaskRecord, job: &JobRecord) -> Ending {
    let attempts = task.status.attempt;
    let site = &task.status.site;
    let continue_work = continue_work(job);
    let failure = Failure::new(
        Code::TASK_ABANDONED,
        format!("all {attempts} attempts were interrupted before they finished"),
        format!("check the logs of the agents of site {site}, then {continue_work}"),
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
        return verification_expired(watch, task.observed.latest.as_deref(), job);
    }

    let limit = match job.rollout().deadline {
        Some(_) => "deadline".to_owned(),
        None => format!("timeout of {}", job.job.timeout()),
    };
    let message = format!(
        "the job's {limit} expired; last status: {}",
        task.status.message
    );

    if task.has_ever_changed_target() {
        let fix = match &task.blocker {
            Some(blocker) => format!("{}, then {}", how_to_remove(blocker), continue_work(job)),
            None => continue_work(job),
        };
        Ending::unknown(Failure::new(Code::TASK_EXPIRED, message, fix))
    } else if let Some(blocker) = &task.blocker {
        let fix = format!("{}, then {}", how_to_remove(blocker), run_again(job));
        Ending::expired(message, fix)
    } else if task.status.state == TaskState::Waiting {
        let fix = format!(
            "{}, then {}",
            remedy_for(&task.status.message),
            run_again(job)
        );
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
            format!("wait for the job {job} to finish or run `muster cancel {job}`")
        }
        Blocker::Window => "wait until the window is open".to_owned(),
        Blocker::Unavailable => "wait for that job to finish".to_owned(),
    }
}

/// Ends a join whose host did its part, but whose Node was not confirmed in time.
fn verification_expired(
    watch: &NodeWatch,
    seen: Option<&NodeObservation>,
    job: &JobRecord,
) -> Ending {
    if let Some(failure) = seen.and_then(|seen| node_failure(watch, seen, job)) {
        return Ending::failed(failure);
    }
    let name = &watch.machine.name;
    let message = format!("no cluster agent could confirm that the Node {name} is Ready");
    Ending::unknown(Failure::new(
        Code::CLUSTER_UNREACHABLE,
        message,
        continue_work(job),
    ))
}

/// Returns what is wrong with a joining machine's Node, if the watch has seen anything wrong.
fn node_failure(watch: &NodeWatch, seen: &NodeObservation, job: &JobRecord) -> Option<Failure> {
    let name = &watch.machine.name;
    let method = watch.machine.method;
    let command = format!("journalctl -u {}", method.service());
    let journal = format!("`{command}` on the host, or `muster exec {name} -- {command} -n 50`");
    let run_again = run_again(job);
    let read_journal = format!("run {journal}; fix the error that it shows, then {run_again}");

    let Some(node) = &seen.node else {
        return Some(Failure::new(
            Code::NODE_NEVER_REGISTERED,
            format!("{method} finished, but the Node {name} was never registered"),
            read_journal,
        ));
    };
    let id = &node.machine_id;
    if !id.is_empty() && !node.is_of(&watch.machine.machine_id) {
        return Some(Failure::new(
            Code::NODE_NAME_TAKEN,
            format!("the Node {name} reports the machine id {id}, which belongs to another host"),
            "join this host under another name",
        ));
    }
    if let Some(reason) = &node.not_ready {
        return Some(Failure::new(
            Code::NODE_NOT_READY,
            format!("the Node {name} is not Ready: {reason}"),
            // For its first two minutes, a kubelet does not log that the network is not ready.
            format!("fix that error, then {run_again}; for details, run {journal}"),
        ));
    }
    if watch.awaits_serving {
        let Holdup { cause, fix } = csr_holdup(seen).unwrap_or(Holdup {
            cause: "the kubelet has not requested one".to_owned(),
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
    let command = csr.approve_command();
    let approve = format!("if the CSR is from this machine, run `{command}`");
    let holdup = |state: &str, fix: &str| Holdup {
        cause: format!("the {} CSR {name} {state}", csr.purpose),
        fix: fix.to_owned(),
    };

    Some(match (csr.state, &csr.rule) {
        (CsrState::Issued, _) => return None,
        (CsrState::Pending, None) => holdup("is pending", &approve),
        (CsrState::Pending, Some(rule)) => {
            holdup(&format!("violates the rule {rule}: {reason}"), &approve)
        }
        (CsrState::Approved, _) => holdup(
            "is approved, but not issued",
            "check the CSR signer in kube-controller-manager",
        ),
        (CsrState::Denied | CsrState::Failed, _) => holdup(
            &format!("was refused: {reason}"),
            "fix that error, then restart the kubelet",
        ),
    })
}

/// Ends a monitor whose machine did not get far enough in time.
fn monitor_expired(task: &TaskRecord, job: &JobRecord, now: Timestamp) -> Ending {
    let elapsed = now.duration_since(task.status.started.unwrap_or(now));
    let elapsed = SignedDuration::from_secs(elapsed.as_secs_f64().round() as i64);
    let progress = match task.status.stage {
        Some(stage) => format!("was still at the stage {stage}"),
        None => "had not reached any stage".to_owned(),
    };

    let Holdup { cause, fix } = monitor_holdup(task, job);
    let message = format!("after {elapsed:#}, the machine {progress}: {cause}");
    Ending::expired(message, fix)
}

/// Returns the most specific explanation of why a monitored machine is making no progress.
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
        return last_message("check the API server and the cluster agent");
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
        None => "check the address, and that the machine is running and has started to join",
        Some(Stage::AssistedAvailable) => {
            let id = &job.id;
            return format!("read the assisted service's messages with `muster explain {id}`");
        }
        Some(Stage::Ready) => {
            "check that serverTLSBootstrap is enabled for the kubelet; Kubernetes deletes an \
             issued CSR after one hour"
        }
        Some(_) => "read the kubelet's journal on the machine",
    };
    advice.to_owned()
}
