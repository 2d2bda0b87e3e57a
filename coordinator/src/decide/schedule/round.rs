//! Decides which input is due for one task.

use std::collections::HashSet;

use jiff::Timestamp;
use muster_messages::event::TaskState;
use muster_messages::job::Completion;
use muster_messages::value::{NodeName, Period};

use super::groups::{Conditions, Groups};
use crate::decide::failure;
use crate::decide::input::Input;
use crate::decide::job::JobRecord;
use crate::decide::obstacles::Obstacle;
use crate::decide::permit::{Room, Unavailable};
use crate::decide::slots::Slots;
use crate::decide::task::{Blocker, TaskRecord};
use crate::decide::turn::UnfinishedSites;
use crate::decide::window::WindowObstacle;

/// How long past the deadline an agent keeps its claim, so that it can fetch the host's journal.
const DEADLINE_GRACE: Period = Period::seconds(15);

/// One pass of the scheduler. It must get its tasks in the job's order.
pub(super) struct Round<'a> {
    pub(super) job: &'a JobRecord,
    pub(super) now: Timestamp,
    pub(super) claim_time: Timestamp,
    pub(super) is_settled: bool,
    pub(super) groups: &'a Groups,
    pub(super) halted_by: Option<&'a TaskRecord>,
    pub(super) is_about_to_pause: bool,
    pub(super) unfinished_sites: UnfinishedSites<'a>,
    pub(super) unavailable: Unavailable<'a>,
    /// The stranded nodes that this job has yet to work on.
    pub(super) under_repair: HashSet<&'a NodeName>,
    pub(super) slots: Slots<'a>,
}

/// What can make an input due for a task that has none now, apart from a change to the task, to its
/// job, or to the [`Conditions`] of its group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Awaits {
    Nothing,
    /// A slot, and a place in a wave.
    Room,
    /// The passing of time, which may end its claim. Or the nodes that other jobs take out of service.
    Time,
}

impl<'a> Round<'a> {
    /// Returns what a task is waiting for, if [`Self::input_for`] has no input for it.
    pub(super) fn awaited_by(&self, task: &TaskRecord) -> Awaits {
        if task.has_ended() {
            return Awaits::Nothing;
        }
        if task.claim.is_some() {
            return Awaits::Time;
        }

        let is_closed = self.window_obstacle_for(task).is_some();
        if self.job.disruption().is_some() {
            let is_set_aside =
                self.conditions(task).obstacle.is_some() || (is_closed && task.turn.is_prepared);
            return if is_set_aside {
                Awaits::Nothing
            } else {
                Awaits::Time
            };
        }

        let needs_only_room = task.status.state == TaskState::Pending
            && self.conditions(task).obstacle.is_none()
            && !is_closed
            && !self.job.is_paused_for(task);
        if needs_only_room {
            Awaits::Room
        } else {
            Awaits::Nothing
        }
    }

    pub(super) fn input_for(&mut self, task: &'a TaskRecord) -> Option<Input> {
        let obstacle = self.conditions(task).obstacle.as_ref();
        if task.has_ended() {
            return self.job.is_due_for_retry(task).then_some(Input::Reopen);
        }
        if self.job.is_canceled() && !task.outlasts_cancel() {
            return Some(Input::Cancel);
        }
        if self.job.is_canceled() && self.has_command_stopped(obstacle) {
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
        is_offline && self.is_settled && !self.job.lane.is_shared()
    }

    fn input_for_claimed(&self, task: &TaskRecord, claimed_until: Timestamp) -> Option<Input> {
        if self.now >= DEADLINE_GRACE.after(self.job.deadline_for(task)) {
            Some(Input::Expire)
        } else if self.is_settled && claimed_until <= self.claim_time {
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
        if self.now >= self.job.deadline_for(task) {
            return Some(Input::Expire);
        }
        if self.is_ended_by_retirement(task) {
            return Some(Input::SiteRetired);
        }
        if let Some(WindowObstacle::TooShort(window)) = self.window_obstacle_for(task) {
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
        let is_due = self.window_obstacle_for(task).is_none()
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
        if self.window_obstacle_for(task).is_some() {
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
        match self.window_obstacle_for(task)? {
            WindowObstacle::Closed(message) if *message != task.status.message => {
                Some(Input::HoldBack(Blocker::Window, message.clone()))
            }
            _ => None,
        }
    }

    fn window_obstacle_for(&self, task: &TaskRecord) -> Option<&WindowObstacle> {
        if self.job.has_begun(task) {
            return None;
        }
        self.conditions(task).window_obstacle.as_ref()
    }

    fn conditions(&self, task: &TaskRecord) -> &'a Conditions {
        self.groups.conditions(task.status.index)
    }

    fn room_for(&self, task: &TaskRecord) -> Room<'_> {
        self.unavailable.room_for(task, task.turn.hosts_agent)
    }

    /// Returns whether a task would join a host to a retired site, or wait for that site's agent.
    ///
    /// Other tasks go on, so that the nodes of a retired site can still be removed.
    fn is_ended_by_retirement(&self, task: &TaskRecord) -> bool {
        let status = &task.status;
        let conditions = self.conditions(task);
        if status.state > TaskState::Queued || !conditions.is_retired {
            return false;
        }

        let begins_join = self.job.policy().completion == Completion::Verified && !status.changed;
        begins_join || (conditions.lacks_site_agent && self.is_settled)
    }

    /// Returns the input that makes a task wait, unless it already shows this obstacle.
    fn wait_for(&self, obstacle: &Obstacle, task: &TaskRecord) -> Option<Input> {
        let message = obstacle.to_string();
        if !self.is_settled || task.status.message == message {
            return None;
        }
        Some(match obstacle {
            Obstacle::Outdated(agent) => Input::WaitForUpgrade {
                agent: agent.name.clone(),
                message,
            },
            Obstacle::Offline(_)
            | Obstacle::Unbound(_)
            | Obstacle::ApiServer(_)
            | Obstacle::Clock(_) => Input::Wait(message),
        })
    }
}
