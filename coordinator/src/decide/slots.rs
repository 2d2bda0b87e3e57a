//! Lets tasks start as far as a job's concurrency and its current wave allow.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use muster_messages::event::TaskState;
use muster_messages::value::SiteName;

use super::job::JobRecord;
use super::task::TaskRecord;
use super::transition::Input;
use super::waves::Wave;

/// How many tasks of one site prepare at once, unless the job lets more of them work at once.
const PREPARING_PER_SITE: usize = 5;

/// The room that a job has for more tasks in one round of the scheduler.
pub(super) struct Slots<'a> {
    job: &'a JobRecord,
    working: Pool<'a>,
    /// Preparing has slots of its own, so that a slow download costs no site its window.
    preparing: Pool<'a>,
    wave: Option<Wave<'a>>,
}

/// A number of slots, of which each site may take only some.
struct Pool<'a> {
    free: usize,
    site_limit: usize,
    taken_by_site: HashMap<&'a SiteName, usize>,
}

impl<'a> Slots<'a> {
    /// Counts the slots that are taken. Unless `may_start`, there are no others.
    pub(super) fn new(
        job: &'a JobRecord,
        tasks: &'a [Arc<TaskRecord>],
        may_start: bool,
        wave: Option<Wave<'a>>,
    ) -> Self {
        let rollout = job.rollout();
        let total = if may_start { job.job.concurrency() } else { 0 };
        let per_site = rollout
            .site_concurrency
            .map(NonZeroU16::get)
            .map(usize::from);
        let mut working = Pool::new(total, per_site.unwrap_or(usize::MAX));
        let mut preparing = Pool::new(total, PREPARING_PER_SITE.max(per_site.unwrap_or(0)));

        // A host that only waits for its Node costs its site nothing. It keeps its slot only if the
        // job has a failure budget, which the host may yet spend.
        let has_budget = rollout.max_failures.is_some();
        for task in tasks {
            let state = task.status.state;
            if job.is_preparing(task) {
                preparing.take(task);
            } else if (state.is_under_way() && (has_budget || state != TaskState::Verifying))
                || job.awaits_restart(task)
            {
                working.take(task);
            }
        }

        Self {
            job,
            working,
            preparing,
            wave,
        }
    }

    /// Gives a task a slot and a place in the wave, and returns the input that starts it.
    pub(super) fn try_start(&mut self, task: &'a TaskRecord) -> Option<Input> {
        if !self.working.has_room_for(task) || self.job.is_paused_for(task) {
            return None;
        }
        let wave = match &mut self.wave {
            Some(wave) => Some(wave.admit(task)?),
            None => None,
        };

        self.working.take(task);
        Some(Input::Queue(wave))
    }

    /// Returns the input that lets a task prepare, if it has yet to and there is a slot for that.
    pub(super) fn try_prepare(&mut self, task: &'a TaskRecord) -> Option<Input> {
        if task.turn.is_prepared || self.job.disruption().is_none() {
            return None;
        }
        if !self.preparing.has_room_for(task) || self.job.is_paused_for(task) {
            return None;
        }

        self.preparing.take(task);
        Some(Input::Prepare)
    }
}

impl<'a> Pool<'a> {
    fn new(free: usize, site_limit: usize) -> Self {
        Self {
            free,
            site_limit,
            taken_by_site: HashMap::new(),
        }
    }

    fn has_room_for(&self, task: &TaskRecord) -> bool {
        let taken = || self.taken_by_site.get(&task.status.site).copied();
        self.free > 0 && taken().unwrap_or(0) < self.site_limit
    }

    fn take(&mut self, task: &'a TaskRecord) {
        self.free = self.free.saturating_sub(1);
        *self.taken_by_site.entry(&task.status.site).or_default() += 1;
    }
}
