//! Decides when failures pause a job: a canary has failed, or the failure budget is spent.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_messages::event::Action;
use muster_messages::failure::Code;
use muster_messages::job::Job;

use super::job::JobRecord;
use super::tally::{Count, Growing, Tally};
use super::task::TaskRecord;
use super::waves::CANARY;

/// The failures that spend no budget, so that a closed or unreliable site can't pause the job, and
/// one broken node counts once.
const FREE_FAILURES: [Code; 5] = [
    Code::TASK_ABANDONED,
    Code::TASK_BLOCKED,
    Code::TASK_EXPIRED,
    Code::SITE_RETIRED,
    Code::SITE_WINDOW,
];

/// The failures of a job that may stop its other tasks.
#[derive(Default)]
pub(super) struct Failures {
    /// The canaries that have failed since the last resume.
    canaries: BTreeSet<usize>,
    /// The failures since then that count against the budget.
    spent: Tally,
    /// The tasks whose failure keeps all other targets from starting.
    halting: BTreeSet<usize>,
    /// How many tasks a pause would hold back.
    pausable: usize,
}

impl Failures {
    pub(super) fn count(&mut self, job: &JobRecord, task: &TaskRecord, count: Count) {
        // A pause only holds back tasks that have not started, or have yet to ask for a permit.
        let may_ask = || !task.has_ended() && !task.status.changed && job.disruption().is_some();
        if task.is_unstarted() || may_ask() {
            count.apply(&mut self.pausable);
        }
        if !task.status.state.went_wrong() || job.is_dry_run() {
            return;
        }

        let code = task.failure_code();
        if code.is_some_and(|code| job.policy().halts_on.contains(code)) {
            count.apply_to_set(&mut self.halting, task);
        }
        if task.status.ended <= job.last_time_of(Action::Resume) || job.is_due_for_retry(task) {
            return;
        }
        if task.status.wave == Some(CANARY) {
            count.apply_to_set(&mut self.canaries, task);
        } else if code.is_none_or(|code| !FREE_FAILURES.contains(code)) {
            self.spent.count(task, count);
        }
    }

    /// Returns why the job must be paused now, if it must.
    pub(super) fn reason_to_pause(
        &self,
        job: &JobRecord,
        tasks: &[Arc<TaskRecord>],
    ) -> Option<String> {
        if job.pause().is_some() || job.is_canceled() || self.pausable == 0 {
            return None;
        }
        if let Some(&canary) = self.canaries.first() {
            return Some(format!("the canary {} failed", tasks[canary].status.target));
        }

        let budget = job.rollout().max_failures?;
        if Growing::new(Some(&self.spent)).in_units_of(budget) <= budget.of(tasks.len()) {
            return None;
        }
        let failed = self.spent.targets;
        Some(format!(
            "{failed} targets failed, and the failure budget is {budget}"
        ))
    }

    /// Returns the position of a task whose failure keeps the job's other targets from starting.
    ///
    /// After a blocked drain, for example, going on would cordon every node and leave no room for the
    /// pods that are in the way.
    pub(super) fn halted_by(&self, job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Option<usize> {
        let first = *self.halting.first()?;
        (!job.is_due_for_retry(&tasks[first])).then_some(first)
    }
}

/// Does the same as [`Failures::reason_to_pause`], from all of a job's tasks.
pub(crate) fn reason_to_pause(job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Option<String> {
    let mut failures = Failures::default();
    for task in tasks {
        failures.count(job, task, Count::In);
    }
    failures.reason_to_pause(job, tasks)
}

/// Returns what repeating an embedded command does to its paused job.
///
/// It retries the failures, unless the job runs at most once on each target. Such a job stays paused
/// for a failed canary, since the other targets would start although no canary has succeeded.
pub(crate) fn actions_on_repeat(job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> &'static [Action] {
    if !matches!(*job.job, Job::Exec(_)) {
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
