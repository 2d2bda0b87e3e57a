//! Decides when failures pause a job: a canary has failed, or the failure budget is spent.

use std::sync::Arc;

use muster_messages::event::Action;
use muster_messages::failure::Code;
use muster_messages::job::Job;

use super::job::JobRecord;
use super::task::TaskRecord;
use super::waves::{CANARY, Tally};

/// The failures that spend no budget, so that a closed or unreliable site can't pause the job, and
/// one broken node counts once.
const FREE_FAILURES: [Code; 5] = [
    Code::TASK_ABANDONED,
    Code::TASK_BLOCKED,
    Code::TASK_EXPIRED,
    Code::SITE_RETIRED,
    Code::SITE_WINDOW,
];

/// Returns why the job must be paused now, if it must. Only failures since the last resume count.
pub(crate) fn reason_to_pause(job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Option<String> {
    let rollout = job.rollout();
    if rollout.canary.is_none() && rollout.max_failures.is_none() {
        return None;
    }
    if job.pause().is_some() || job.is_cancelled() || job.is_dry_run() {
        return None;
    }
    // A pause only holds back tasks that have not started, or have yet to ask for a permit.
    let needs_permits = job.disruption().is_some();
    let may_ask = |task: &TaskRecord| needs_permits && !task.has_ended() && !task.status.changed;
    if !tasks
        .iter()
        .any(|task| task.is_unstarted() || may_ask(task))
    {
        return None;
    }

    let resumed = job.last_time_of(Action::Resume);
    let recent_failures = tasks.iter().filter(|task| {
        task.status.state.went_wrong() && task.status.ended > resumed && !job.is_due_for_retry(task)
    });

    let mut spent = Tally::default();
    for task in recent_failures {
        if task.status.wave == Some(CANARY) {
            return Some(format!("the canary {} failed", task.status.target));
        }
        let code = task.failure_code();
        if code.is_none_or(|code| !FREE_FAILURES.contains(code)) {
            spent.add(task);
        }
    }

    let budget = rollout.max_failures?;
    if spent.in_units_of(budget) <= budget.of(tasks.len()) {
        return None;
    }
    let failed = spent.targets;
    Some(format!(
        "{failed} targets failed, and the failure budget is {budget}"
    ))
}

/// Returns what repeating an embedded command does to its paused job.
///
/// It retries the failures, unless the job runs at most once on each target. Such a job stays paused
/// for a failed canary, since the other targets would start although no canary has succeeded.
pub(crate) fn actions_on_repeat(job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> &'static [Action] {
    if !matches!(job.job, Job::Exec(_)) {
        return &[Action::Retry, Action::Resume];
    }
    let resumed = job.last_time_of(Action::Resume);
    let has_failed_canary = tasks.iter().any(|task| {
        let status = &task.status;
        status.wave == Some(CANARY) && status.state.went_wrong() && status.ended > resumed
    });
    if has_failed_canary {
        &[]
    } else {
        &[Action::Resume]
    }
}
