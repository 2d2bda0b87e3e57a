//! A task's turn to take its node out of service.
//!
//! Such a task starts at any time to *prepare*: it runs its checks and downloads. When it then asks
//! for a permit, it *yields* its claim, its slot and its node lease, unless the scheduler has
//! *admitted* it. It is queued again once its window, its wave and the limits allow.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::event::{Step, TaskState};
use muster_messages::job::Disruption;
use muster_messages::value::SiteName;

use super::budget::reason_to_pause;
use super::job::JobRecord;
use super::site::StoredSites;
use super::task::{AgentCaller, Blocker, PENDING_MESSAGE, TaskRecord};
use super::transition::Transition;

const PREPARED_MESSAGE: &str = "prepared; waiting for its turn";

impl JobRecord {
    /// Returns how the job takes nodes out of service, if it does. A dry run does not.
    pub(crate) fn disruption(&self) -> Option<Disruption> {
        if self.is_dry_run() {
            return None;
        }
        self.job.spec().disruption()
    }

    /// Returns whether a task has come so far that it goes on after its window has closed.
    pub(super) fn has_begun(&self, task: &TaskRecord) -> bool {
        match self.disruption() {
            Some(_) => task.turn.has_acted,
            None => task.status.changed,
        }
    }

    /// Returns whether a task is between the restart of its agent and the result of that.
    ///
    /// Its agent may be offline because of the change, so no other target takes its place.
    pub(super) fn awaits_restart(&self, task: &TaskRecord) -> bool {
        task.status.changed && !task.has_ended() && self.policy().restarts_agent
    }

    /// Returns when even a task that is changing its host has to end. Stopping it at the deadline
    /// could strand its node.
    pub(crate) fn last_deadline(&self) -> Timestamp {
        let disruption = self.disruption();
        disruption.map_or(self.deadline, |it| it.duration.after(self.deadline))
    }

    /// Returns when a task expires.
    pub(super) fn deadline_for(&self, task: &TaskRecord) -> Timestamp {
        if task.turn.has_acted {
            self.last_deadline()
        } else {
            self.deadline
        }
    }

    /// Returns whether a task is under way only to prepare.
    pub(super) fn is_preparing(&self, task: &TaskRecord) -> bool {
        task.status.state.is_under_way() && !task.turn.is_admitted && self.disruption().is_some()
    }
}

impl TaskRecord {
    /// Returns whether the task has gone past its drain, and has begun to change the host.
    pub(crate) fn has_acted(&self) -> bool {
        self.turn.has_acted
    }

    /// Returns whether a cancel lets the task finish, since stopping now could strand its node.
    pub(crate) fn outlasts_cancel(&self) -> bool {
        self.turn.has_acted && self.claim.is_some()
    }
}

/// A task's request to take its node out of service.
pub(crate) struct TurnRequest<'a> {
    pub(crate) job: &'a JobRecord,
    pub(crate) task: &'a TaskRecord,
    /// All tasks of the job.
    pub(crate) tasks: &'a [Arc<TaskRecord>],
    pub(crate) hosts_agent: bool,
}

impl TurnRequest<'_> {
    /// Returns whether the task's own job lets it go on. The permits of all jobs decide the rest.
    pub(crate) fn is_due(&self, sites: &StoredSites, now: Timestamp) -> bool {
        let Self {
            job, task, tasks, ..
        } = *self;
        if task.turn.has_acted {
            return true;
        }

        // The scheduler has admitted the task without knowing this, and must decide again.
        let is_other_open = |other: &Arc<TaskRecord>| {
            other.status.index != task.status.index && job.has_work_left(other)
        };
        if self.hosts_agent && !task.turn.hosts_agent && tasks.iter().any(is_other_open) {
            return false;
        }
        if UnfinishedSites::find(job, tasks).hold_back(task) {
            return false;
        }

        let is_about_to_pause = !task.status.changed && reason_to_pause(job, tasks).is_some();
        let is_stopped = job.is_canceled() || job.is_paused_for(task) || is_about_to_pause;
        task.turn.is_admitted && !is_stopped && job.is_open(&task.status.site, sites, now)
    }
}

/// The sites in which a job has work left on a host that runs no agent.
pub(super) struct UnfinishedSites<'a>(HashSet<&'a SiteName>);

impl<'a> UnfinishedSites<'a> {
    pub(super) fn find(job: &JobRecord, tasks: &'a [Arc<TaskRecord>]) -> Self {
        if !tasks.iter().any(|task| task.turn.hosts_agent) {
            return Self(HashSet::new());
        }
        let unfinished = tasks
            .iter()
            .filter(|task| job.has_work_left(task) && !task.turn.hosts_agent);
        Self(unfinished.map(|task| &task.status.site).collect())
    }

    /// Returns whether a task's host runs the agent that the other tasks of its site still need.
    pub(super) fn hold_back(&self, task: &TaskRecord) -> bool {
        task.turn.hosts_agent && self.0.contains(&task.status.site)
    }
}

/// The part of a task's state machine that is about its turn.
impl Transition<'_> {
    pub(super) fn prepare(&mut self) {
        if self.task.status.state < TaskState::Queued && !self.task.turn.has_acted {
            self.queue(None);
            self.task.turn.is_admitted = false;
        }
    }

    /// Takes the claim from a caller whose turn has not come. This spends no attempt.
    pub(super) fn yield_turn(&mut self, caller: &AgentCaller, hosts_agent: bool) {
        if !self.is_live_holder(caller) || self.task.turn.has_acted {
            return;
        }
        self.task.claim = None;
        self.task.turn.is_prepared = true;
        self.task.turn.hosts_agent |= hosts_agent;
        self.give_up_turn();
        self.enter(TaskState::Pending, None, PREPARED_MESSAGE);
    }

    /// Makes an unclaimed task wait for its window, or for the nodes of other jobs.
    pub(super) fn hold_back(&mut self, blocker: Blocker, message: &str) {
        if self.job.has_begun(&self.task) {
            return;
        }
        // A join that has reserved a name needs its lease for its watch.
        if self.task.blocker.as_ref() != Some(&blocker) && self.task.watch.is_none() {
            self.give_up_turn();
        }
        self.wait(Some(blocker), message);
    }

    /// Returns an unclaimed task to pending.
    pub(super) fn defer(&mut self) {
        let task = &self.task;
        let may_hold_node = task.offered || task.turn.is_admitted;
        if may_hold_node && self.job.disruption().is_some() && !task.turn.has_acted {
            self.give_up_turn();
        }

        let message = if self.task.turn.is_prepared {
            PREPARED_MESSAGE
        } else {
            PENDING_MESSAGE
        };
        self.enter(TaskState::Pending, None, message);
    }

    /// Notes a step that changes the host. Returns `false` if a cancel has come first.
    pub(super) fn may_begin(&mut self, step: Step) -> bool {
        let acts = step.changes_target() && step != Step::Drain;
        if !acts || self.task.turn.has_acted || self.job.disruption().is_none() {
            return true;
        }
        self.task.turn.has_acted = !self.job.is_canceled();
        self.task.turn.has_acted
    }

    /// Gives up the task's node lease, its permit, and its place in the wave.
    fn give_up_turn(&mut self) {
        let task = &mut self.task;
        task.turn.yields += 1;
        task.turn.is_admitted = false;
        task.offered = false;
        task.status.started = None;

        // A drain starts over, and its cordon is lifted meanwhile.
        task.had_changed |= std::mem::take(&mut task.status.changed);
        if !task.had_changed {
            task.status.wave = None;
        }
    }
}
