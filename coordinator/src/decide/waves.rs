//! Schedules waves: which targets go in the canary and in each later wave, and when the next wave
//! begins.
//!
//! A wave is filled in the job's order from the targets that can start. So a site that is offline,
//! or whose window is closed, can neither make a canary pass nor hold a wave open.

use std::collections::HashSet;
use std::sync::Arc;

use muster_messages::event::TaskState;
use muster_messages::job::Completion;
use muster_messages::value::{Portion, SiteName};

use super::job::JobRecord;
use super::task::TaskRecord;

/// The number of the canary wave.
pub(super) const CANARY: u32 = 0;

/// The wave that is being filled.
pub(super) struct Wave<'a> {
    number: u32,
    /// `None` if the wave takes all remaining targets.
    size: Option<Portion>,
    /// How many targets the whole job has.
    total: usize,
    admitted: Tally<'a>,
    /// Whether the wave is the canary, and can be filled with a host that runs no agent.
    spares_agents: bool,
}

impl<'a> Wave<'a> {
    /// Returns the wave that new tasks would go in, or `None` if the job has no waves.
    ///
    /// That is the latest wave until it is full and its tasks have ended, and then the next one.
    /// `can_start` says whether only the job's own limits can keep a task from starting.
    pub(super) fn current(
        job: &JobRecord,
        tasks: &'a [Arc<TaskRecord>],
        can_start: impl Fn(&TaskRecord) -> bool,
    ) -> Option<Self> {
        let rollout = job.rollout();
        if job.is_dry_run() || (rollout.canary.is_none() && rollout.wave.is_none()) {
            return None;
        }

        let first = if rollout.canary.is_some() { CANARY } else { 1 };
        let latest = tasks.iter().filter_map(|task| task.status.wave).max();
        let mut wave = Self::empty(job, latest.unwrap_or(first), tasks.len());

        let is_active = |task: &TaskRecord| is_active(job, task, can_start(task));
        for task in tasks {
            if task.status.wave == Some(wave.number)
                && (is_active(task) || has_meaningful_result(job, task))
            {
                wave.admitted.add(task);
            }
        }

        let is_other_candidate = |task: &Arc<TaskRecord>| {
            !task.turn.hosts_agent && task.status.wave.is_none() && is_active(task)
        };
        wave.spares_agents = wave.number == CANARY && tasks.iter().any(is_other_candidate);

        let holds_wave_open = |task: &Arc<TaskRecord>| {
            is_active(task) && (task.status.wave.is_some() || wave.has_room_for(task))
        };
        if wave.admitted.targets == 0 || tasks.iter().any(holds_wave_open) {
            Some(wave)
        } else {
            Some(Self::empty(job, wave.number + 1, tasks.len()))
        }
    }

    /// Returns the number of the wave in which a task may start, or `None` if it must wait.
    ///
    /// A task that already has a wave stays in it.
    pub(super) fn admit(&mut self, task: &'a TaskRecord) -> Option<u32> {
        if task.status.wave.is_some() {
            return task.status.wave;
        }
        if !self.has_room_for(task) {
            return None;
        }
        self.admitted.add(task);
        Some(self.number)
    }

    fn empty(job: &JobRecord, number: u32, total: usize) -> Self {
        let size = match number {
            CANARY => job.rollout().canary,
            _ => job.rollout().wave,
        };
        Self {
            number,
            size,
            total,
            admitted: Tally::default(),
            spares_agents: false,
        }
    }

    fn has_room_for(&self, task: &TaskRecord) -> bool {
        let Some(size) = self.size else {
            return true;
        };
        let is_site_admitted =
            matches!(size, Portion::Sites(_)) && self.admitted.sites.contains(&task.status.site);
        let is_spared = self.spares_agents && task.turn.hosts_agent;
        is_site_admitted || (!is_spared && self.admitted.in_units_of(size) < size.of(self.total))
    }
}

/// Returns whether a task has work left that a wave should wait for.
fn is_active(job: &JobRecord, task: &TaskRecord, can_start: bool) -> bool {
    // A canary that changed its host is waited for even if its site is offline: the change may be
    // what cut the site off.
    let is_canary_in_doubt = task.status.changed && task.status.wave == Some(CANARY);
    let is_in_doubt = is_canary_in_doubt || job.awaits_restart(task);
    job.has_work_left(task) && (can_start || task.claim.is_some() || is_in_doubt)
}

/// Returns whether a task has ended in a way that shows how the rollout goes.
///
/// A host that had already joined, or a node or an agent that needed no change, shows nothing. It gives its place
/// in the wave to another.
fn has_meaningful_result(job: &JobRecord, task: &TaskRecord) -> bool {
    let policy = job.policy();
    let may_need_nothing = policy.completion == Completion::Verified
        || policy.restarts_agent
        || job.disruption().is_some();
    let needed_nothing = may_need_nothing
        && task.status.state == TaskState::Succeeded
        && !task.has_ever_changed_target();
    task.has_ended() && !needed_nothing
}

/// Counts targets and their sites, to compare them with a [`Portion`].
#[derive(Default)]
pub(super) struct Tally<'a> {
    pub(super) targets: usize,
    sites: HashSet<&'a SiteName>,
}

impl<'a> Tally<'a> {
    pub(super) fn add(&mut self, task: &'a TaskRecord) {
        self.targets += 1;
        self.sites.insert(&task.status.site);
    }

    /// Returns the number of sites if `portion` counts sites, and else the number of targets.
    pub(super) fn in_units_of(&self, portion: Portion) -> usize {
        match portion {
            Portion::Sites(_) => self.sites.len(),
            _ => self.targets,
        }
    }
}
