//! Decides what happens next in a job: which tasks start, wait, are retried or expire.
//!
//! Which targets go in which wave is decided in [`super::waves`].

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::event::TaskState;
use muster_messages::job::Completion;
use muster_messages::task::Role;
use muster_messages::value::{Period, SiteName};

use super::budget::reason_to_pause;
use super::job::JobRecord;
use super::obstacles::{Availability, Obstacle, Obstacles};
use super::task::{Blocker, TaskRecord};
use super::transition::Input;
use super::waves::Wave;

/// How long past the deadline an agent keeps its claim, so that it can fetch the host's journal.
const DEADLINE_GRACE: Period = Period::seconds(15);

/// What the scheduler knows besides the job and its tasks.
pub(crate) struct ScheduleContext<'a> {
    pub(crate) now: Timestamp,
    pub(crate) agents: Availability<'a>,
    /// Returns whether a site is retired.
    pub(crate) is_retired: &'a dyn Fn(&SiteName) -> bool,
    /// Whether agents have had time to be heard. Until then, an agent's silence means nothing.
    pub(crate) is_settled: bool,
}

/// Returns the inputs that are due, each with the position of its task.
pub(crate) fn schedule(
    job: &JobRecord,
    tasks: &[Arc<TaskRecord>],
    context: &ScheduleContext<'_>,
) -> Vec<(usize, Input)> {
    let obstacles = Obstacles::find(job, tasks, context.agents);
    let can_start = |task: &TaskRecord| {
        let is_presumed_free = !context.is_settled && task.status.state != TaskState::Waiting;
        obstacles.of(task).is_none() || is_presumed_free
    };
    let wave = Wave::current(job, tasks, can_start);

    let mut round = Round {
        job,
        context,
        halted_by: halting_task(job, tasks),
        limits: Limits::new(job, tasks, context.now, wave),
    };
    let mut due = Vec::new();
    for (index, task) in tasks.iter().enumerate() {
        if let Some(input) = round.input_for(task, obstacles.of(task)) {
            due.push((index, input));
        }
    }
    due
}

/// Returns a task whose failure keeps the job's other targets from starting.
///
/// After a blocked drain, for example, going on would cordon every node and leave no room for the
/// pods that are in the way.
fn halting_task<'a>(job: &JobRecord, tasks: &'a [Arc<TaskRecord>]) -> Option<&'a TaskRecord> {
    if job.is_dry_run() {
        return None;
    }
    let codes = job.policy().halts_on;
    let halts = |task: &TaskRecord| task.failure_code().is_some_and(|code| codes.contains(code));

    let task = tasks.iter().find(|task| halts(task))?;
    (!job.is_due_for_retry(task)).then_some(task)
}

/// One pass of the scheduler over a job's tasks.
struct Round<'a> {
    job: &'a JobRecord,
    context: &'a ScheduleContext<'a>,
    halted_by: Option<&'a TaskRecord>,
    limits: Limits<'a>,
}

impl<'a> Round<'a> {
    fn input_for(&mut self, task: &'a TaskRecord, obstacle: Option<&Obstacle>) -> Option<Input> {
        if task.has_ended() {
            return self.job.is_due_for_retry(task).then_some(Input::Reopen);
        }
        if self.job.is_cancelled() {
            return Some(Input::Cancel);
        }
        match &task.claim {
            Some(claim) => self.input_for_claimed(claim.until),
            None => self.input_for_unclaimed(task, obstacle),
        }
    }

    fn input_for_claimed(&self, claimed_until: Timestamp) -> Option<Input> {
        let now = self.context.now;
        if now >= DEADLINE_GRACE.after(self.job.deadline) {
            Some(Input::Expire)
        } else if self.context.is_settled && claimed_until <= now {
            Some(Input::ClaimExpired)
        } else {
            None
        }
    }

    fn input_for_unclaimed(
        &mut self,
        task: &'a TaskRecord,
        obstacle: Option<&Obstacle>,
    ) -> Option<Input> {
        if let Some(failed) = self.halted_by
            && let Some(code) = failed.failure_code()
            && !task.status.changed
        {
            return Some(Input::Skip {
                target: failed.status.target.clone(),
                code: code.clone(),
            });
        }
        if self.context.now >= self.job.deadline {
            return Some(Input::Expire);
        }
        if self.is_ended_by_retirement(task) {
            return Some(Input::SiteRetired);
        }
        if let Some(obstacle) = obstacle {
            return self.wait_for(obstacle, task);
        }
        if matches!(task.blocker, Some(Blocker::NodeLease { .. })) {
            // The reconciler watches the lease, and sends `Input::LeaseFreed`.
            return None;
        }

        match task.status.state {
            TaskState::Queued => self.job.is_paused_for(task).then_some(Input::Defer),
            TaskState::Running => None,
            TaskState::Waiting => Some(self.limits.try_start(task).unwrap_or(Input::Defer)),
            _ => self.limits.try_start(task),
        }
    }

    /// Returns whether a task would join a host to a retired site, or wait for that site's agent.
    ///
    /// Other tasks go on, so that the nodes of a retired site can still be removed.
    fn is_ended_by_retirement(&self, task: &TaskRecord) -> bool {
        let status = &task.status;
        if status.state > TaskState::Queued || !(self.context.is_retired)(&status.site) {
            return false;
        }

        let begins_join = self.job.policy().completion == Completion::Verified && !status.changed;
        let role = self.job.required_role(status.index, &status.site);
        let lacks_agent = matches!(role, Role::Site(_)) && !(self.context.agents.is_online)(&role);
        begins_join || (lacks_agent && self.context.is_settled)
    }

    /// Returns the input that makes a task wait, unless it already shows this obstacle.
    fn wait_for(&self, obstacle: &Obstacle, task: &TaskRecord) -> Option<Input> {
        let message = obstacle.to_string();
        if !self.context.is_settled || task.status.message == message {
            return None;
        }
        Some(match obstacle {
            Obstacle::Outdated(agent) => Input::WaitForUpgrade {
                agent: agent.name.clone(),
                message,
            },
            Obstacle::Offline(_) | Obstacle::Unbound(_) => Input::Wait(message),
        })
    }
}

/// Lets tasks start as far as the job's start time, concurrency and current wave allow.
struct Limits<'a> {
    job: &'a JobRecord,
    /// How many more tasks may start in this round.
    free_slots: usize,
    /// How many slots the tasks of each site have taken.
    slots_by_site: HashMap<&'a SiteName, usize>,
    wave: Option<Wave<'a>>,
}

impl<'a> Limits<'a> {
    fn new(
        job: &'a JobRecord,
        tasks: &'a [Arc<TaskRecord>],
        now: Timestamp,
        wave: Option<Wave<'a>>,
    ) -> Self {
        // A host that only waits for its Node costs its site nothing. It keeps its slot only if the
        // job has a failure budget, which the host may yet spend.
        let has_budget = job.rollout().max_failures.is_some();
        let mut slots_by_site = HashMap::new();
        for task in tasks {
            let state = task.status.state;
            if state.is_under_way() && (has_budget || state != TaskState::Verifying) {
                *slots_by_site.entry(&task.status.site).or_default() += 1;
            }
        }

        let is_early = !job.is_past_start(now) && !job.is_dry_run();
        let free_slots = if is_early || reason_to_pause(job, tasks).is_some() {
            0
        } else {
            let taken = slots_by_site.values().sum();
            job.job.concurrency().saturating_sub(taken)
        };
        Self {
            job,
            free_slots,
            slots_by_site,
            wave,
        }
    }

    /// Gives a task a slot and a place in the wave, and returns the input that starts it.
    fn try_start(&mut self, task: &'a TaskRecord) -> Option<Input> {
        if self.free_slots == 0 || self.job.is_paused_for(task) {
            return None;
        }
        let site_slots = self.slots_by_site.entry(&task.status.site).or_default();
        if let Some(limit) = self.job.rollout().site_concurrency
            && *site_slots >= limit.get().into()
        {
            return None;
        }
        let wave = match &mut self.wave {
            Some(wave) => Some(wave.admit(task)?),
            None => None,
        };

        *site_slots += 1;
        self.free_slots -= 1;
        Some(Input::Queue(wave))
    }
}
