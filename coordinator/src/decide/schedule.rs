//! Decides what happens next in a job: which tasks start, wait, are retried or expire.
//!
//! Which targets go in which wave is decided in [`super::waves`], and how many may start in
//! [`super::slots`].

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::event::TaskState;
use muster_messages::job::Completion;
use muster_messages::task::Role;
use muster_messages::value::{NodeName, Period};

use super::budget::reason_to_pause;
use super::failure;
use super::job::JobRecord;
use super::obstacles::{Availability, Obstacle, Obstacles};
use super::permit::{Permits, Room, Unavailable};
use super::site::StoredSites;
use super::slots::Slots;
use super::task::{Blocker, TaskRecord};
use super::transition::Input;
use super::turn::UnfinishedSites;
use super::waves::Wave;
use super::window::{Closure, Closures};

/// How long past the deadline an agent keeps its claim, so that it can fetch the host's journal.
const DEADLINE_GRACE: Period = Period::seconds(15);

/// What the scheduler knows besides the job and its tasks.
pub(crate) struct ScheduleContext<'a> {
    pub(crate) now: Timestamp,
    pub(crate) agents: Availability<'a>,
    pub(crate) sites: &'a StoredSites,
    /// The permits of the job's cluster. They are empty for a job that needs none.
    pub(crate) permits: &'a Permits,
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
    let closures = Closures::find(job, tasks, context.sites, context.now);
    let unfinished_sites = UnfinishedSites::find(job, tasks);

    let mut unavailable = Unavailable::new(job, context.permits);
    for task in tasks {
        if task.turn.is_admitted && task.status.state.is_under_way() {
            unavailable.add(task);
        }
    }

    let can_start = |task: &TaskRecord| {
        let is_presumed_free = !context.is_settled && task.status.state != TaskState::Waiting;
        let is_held_back = closures.of(task).is_some()
            || unfinished_sites.hold_back(task)
            || matches!(unavailable.room_for(task, false), Room::Lost(_));
        (obstacles.of(task).is_none() || is_presumed_free) && (!is_held_back || job.has_begun(task))
    };
    let wave = Wave::current(job, tasks, can_start);

    // The agent's host waits for the others of its site, so they can't wait for its repair.
    let under_repair = tasks
        .iter()
        .filter(|task| job.has_work_left(task) && unavailable.is_stranded(task))
        .filter(|task| !task.turn.hosts_agent)
        .filter_map(|task| task.status.node.as_ref())
        .collect();

    let is_about_to_pause = reason_to_pause(job, tasks).is_some();
    let is_early = !job.is_past_start(context.now) && !job.is_dry_run();
    let mut round = Round {
        job,
        context,
        halted_by: halting_task(job, tasks),
        is_about_to_pause,
        closures: &closures,
        unfinished_sites,
        unavailable,
        under_repair,
        slots: Slots::new(job, tasks, !is_early && !is_about_to_pause, wave),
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
    is_about_to_pause: bool,
    closures: &'a Closures<'a>,
    unfinished_sites: UnfinishedSites<'a>,
    unavailable: Unavailable<'a>,
    /// The stranded nodes that this job has yet to work on.
    under_repair: HashSet<&'a NodeName>,
    slots: Slots<'a>,
}

impl<'a> Round<'a> {
    fn input_for(&mut self, task: &'a TaskRecord, obstacle: Option<&Obstacle>) -> Option<Input> {
        if task.has_ended() {
            return self.job.is_due_for_retry(task).then_some(Input::Reopen);
        }
        if self.job.is_cancelled() && !task.outlasts_cancel() {
            return Some(Input::Cancel);
        }
        if self.job.is_cancelled() && self.has_command_stopped(obstacle) {
            // The command that cancels the job would not stay until the claim has expired.
            return Some(Input::Restart);
        }
        match &task.claim {
            Some(claim) => self.input_for_claimed(task, claim.until),
            None => self.input_for_unclaimed(task, obstacle),
        }
    }

    fn has_command_stopped(&self, obstacle: Option<&Obstacle>) -> bool {
        let is_offline = matches!(obstacle, Some(Obstacle::Offline(_)));
        is_offline && self.context.is_settled && !self.job.lane.is_shared()
    }

    fn input_for_claimed(&self, task: &TaskRecord, claimed_until: Timestamp) -> Option<Input> {
        let now = self.context.now;
        if now >= DEADLINE_GRACE.after(self.job.deadline_for(task)) {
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
        if self.context.now >= self.job.deadline_for(task) {
            return Some(Input::Expire);
        }
        if self.is_ended_by_retirement(task) {
            return Some(Input::SiteRetired);
        }
        if let Some(Closure::TooShort(window)) = self.closure_for(task) {
            let failure = failure::window_too_short(task, self.job, *window);
            return Some(Input::Reject(failure));
        }
        if let Some(obstacle) = obstacle {
            return self.wait_for(obstacle, task);
        }
        if matches!(task.blocker, Some(Blocker::NodeLease { .. })) {
            // The reconciler watches the lease, and sends `Input::LeaseFreed`.
            return None;
        }

        match task.status.state {
            TaskState::Queued if self.job.is_paused_for(task) => Some(Input::Defer),
            TaskState::Queued if self.job.is_preparing(task) => None,
            TaskState::Queued => self.wait_for_window(task),
            TaskState::Running => None,
            _ if task.turn.has_acted || self.job.awaits_restart(task) => Some(Input::Queue(None)),
            _ => self.try_start(task).or_else(|| self.explain_wait(task)),
        }
    }

    /// Starts a task if its turn has come, or else lets it prepare.
    fn try_start(&mut self, task: &'a TaskRecord) -> Option<Input> {
        let is_due = self.closure_for(task).is_none()
            && !self.unfinished_sites.hold_back(task)
            && self.room_for(task) == Room::Free;

        let Some(start) = is_due.then(|| self.slots.try_start(task)).flatten() else {
            return self.slots.try_prepare(task);
        };
        if self.job.disruption().is_some() {
            self.unavailable.add(task);
        }
        Some(start)
    }

    /// Returns the input that shows why a task can't start, unless it shows that already.
    fn explain_wait(&self, task: &TaskRecord) -> Option<Input> {
        if self.closure_for(task).is_some() {
            return self.wait_for_window(task);
        }
        let is_paused = self.is_about_to_pause || self.job.is_paused_for(task);
        let shows_other_job = task.blocker == Some(Blocker::Unavailable);

        match self.room_for(task) {
            Room::Lost(nodes)
                if task.turn.is_prepared
                    && !is_paused
                    && !nodes.iter().any(|node| self.under_repair.contains(node)) =>
            {
                Some(Input::Reject(failure::blocked(nodes, self.job)))
            }
            // The message stays as it is while jobs take turns, which spares many writes.
            Room::Taken(_) if shows_other_job => None,
            Room::Taken(Some(other)) => {
                let message =
                    format!("waiting for the job {other}, which has nodes out of service");
                Some(Input::HoldBack(Blocker::Unavailable, message))
            }
            _ if task.status.state == TaskState::Waiting || task.turn.is_admitted => {
                Some(Input::Defer)
            }
            _ => None,
        }
    }

    fn wait_for_window(&self, task: &TaskRecord) -> Option<Input> {
        match self.closure_for(task)? {
            Closure::Closed(message) if *message != task.status.message => {
                Some(Input::HoldBack(Blocker::Window, message.clone()))
            }
            _ => None,
        }
    }

    fn closure_for(&self, task: &TaskRecord) -> Option<&Closure> {
        if self.job.has_begun(task) {
            return None;
        }
        self.closures.of(task)
    }

    fn room_for(&self, task: &TaskRecord) -> Room<'_> {
        self.unavailable.room_for(task, task.turn.hosts_agent)
    }

    /// Returns whether a task would join a host to a retired site, or wait for that site's agent.
    ///
    /// Other tasks go on, so that the nodes of a retired site can still be removed.
    fn is_ended_by_retirement(&self, task: &TaskRecord) -> bool {
        let status = &task.status;
        let site = self.context.sites.get(&status.site);
        if status.state > TaskState::Queued || !site.is_some_and(|site| site.is_retired()) {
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
