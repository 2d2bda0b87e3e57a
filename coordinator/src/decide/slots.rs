//! Limits how many of a job's tasks are under way, in all and in each site.

use std::num::NonZeroU16;

use muster_messages::event::TaskState;

use super::input::Input;
use super::job::JobRecord;
use super::tally::{Count, Growing, Tally};
use super::task::TaskRecord;
use super::waves::Wave;

/// How many tasks of one site prepare at once, unless the job lets more of them work at once.
const PREPARING_PER_SITE: usize = 5;

/// The tasks that take up a slot.
#[derive(Default)]
pub(super) struct TakenSlots {
    working: Tally,
    preparing: Tally,
}

impl TakenSlots {
    pub(super) fn count(&mut self, job: &JobRecord, task: &TaskRecord, count: Count) {
        let state = task.status.state;
        // A verifying task only waits. But it may still fail, so a failure budget has to wait for it.
        let has_budget = job.rollout().max_failures.is_some();
        let is_working = state.is_under_way() && (has_budget || state != TaskState::Verifying);

        if job.is_preparing(task) {
            self.preparing.count(task, count);
        } else if is_working || job.awaits_restart(task) {
            self.working.count(task, count);
        }
    }
}

/// The room for further tasks, in one round.
pub(super) struct Slots<'a> {
    job: &'a JobRecord,
    working: Pool<'a>,
    /// For the tasks that check and download ahead of their turn. They have slots of their own, so
    /// that a slow download costs no site its window.
    preparing: Pool<'a>,
    wave: Option<Wave<'a>>,
}

struct Pool<'a> {
    taken: Growing<'a>,
    limit: usize,
    site_limit: usize,
}

impl<'a> Slots<'a> {
    /// There is no room at all unless `may_start`.
    pub(super) fn new(
        job: &'a JobRecord,
        taken: &'a TakenSlots,
        may_start: bool,
        wave: Option<Wave<'a>>,
    ) -> Self {
        let per_site = job
            .rollout()
            .site_concurrency
            .map(NonZeroU16::get)
            .map(usize::from);
        let pool = |taken, site_limit| Pool {
            taken: Growing::new(Some(taken)),
            limit: if may_start { job.job.concurrency() } else { 0 },
            site_limit,
        };

        Self {
            job,
            working: pool(&taken.working, per_site.unwrap_or(usize::MAX)),
            preparing: pool(
                &taken.preparing,
                PREPARING_PER_SITE.max(per_site.unwrap_or(0)),
            ),
            wave,
        }
    }

    /// Returns whether any task could still start. `has_wave` says whether it is in a wave already.
    pub(super) fn has_room(&self, has_wave: bool) -> bool {
        !self.working.is_full() && (has_wave || !self.wave.as_ref().is_some_and(Wave::is_full))
    }

    /// Returns the input that starts a task, if there is room for it.
    pub(super) fn try_start(&mut self, task: &TaskRecord) -> Option<Input> {
        if !self.working.has_room_for(task) || self.job.is_paused_for(task) {
            return None;
        }
        let wave = match &mut self.wave {
            Some(wave) => Some(wave.admit(task)?),
            None => None,
        };

        self.working.taken.add(task);
        Some(Input::Queue(wave))
    }

    /// Returns the input that lets a task prepare, if it has to and there is room for it.
    pub(super) fn try_prepare(&mut self, task: &TaskRecord) -> Option<Input> {
        if task.turn.is_prepared || self.job.disruption().is_none() {
            return None;
        }
        if !self.preparing.has_room_for(task) || self.job.is_paused_for(task) {
            return None;
        }

        self.preparing.taken.add(task);
        Some(Input::Prepare)
    }
}

impl Pool<'_> {
    fn is_full(&self) -> bool {
        self.taken.targets() >= self.limit
    }

    fn has_room_for(&self, task: &TaskRecord) -> bool {
        !self.is_full() && self.taken.in_site(&task.status.site) < self.site_limit
    }
}
