//! Schedules waves: which targets go in the canary and in each later wave, and when the next wave
//! begins.
//!
//! A wave is filled in the job's order from the targets that can start. So a site that is offline,
//! or whose window is closed, can neither make a canary pass nor hold a wave open.

use std::collections::BTreeMap;

use muster_messages::event::TaskState;
use muster_messages::job::Completion;
use muster_messages::value::{Portion, SiteName};

use super::job::JobRecord;
use super::tally::{Count, Growing, Tally};
use super::task::TaskRecord;

/// The number of the canary wave.
pub(super) const CANARY: u32 = 0;

/// The counts from which the current wave follows.
#[derive(Default)]
pub(super) struct WaveCounts {
    waves: BTreeMap<u32, Members>,
    /// How many active tasks are in a wave.
    active_in_waves: usize,
    /// The active tasks that are in none.
    candidates: Tally,
    /// How many of those are for a host that runs an agent.
    agent_hosts: usize,
}

/// The tasks that have been put in one wave.
#[derive(Default)]
struct Members {
    all: usize,
    /// Those that take up a place in it.
    admitted: Tally,
}

impl WaveCounts {
    /// `can_start` says whether only the job's own limits can keep the task from starting.
    pub(super) fn count(
        &mut self,
        job: &JobRecord,
        task: &TaskRecord,
        can_start: bool,
        count: Count,
    ) {
        if !job.has_waves() {
            return;
        }
        let is_active = is_active(job, task, can_start);

        let Some(number) = task.status.wave else {
            if is_active {
                self.candidates.count(task, count);
            }
            if is_active && task.turn.hosts_agent {
                count.apply(&mut self.agent_hosts);
            }
            return;
        };

        let members = self.waves.entry(number).or_default();
        count.apply(&mut members.all);
        if is_active || has_meaningful_result(job, task) {
            members.admitted.count(task, count);
        }
        if is_active {
            count.apply(&mut self.active_in_waves);
        }
        if members.all == 0 {
            self.waves.remove(&number);
        }
    }
}

impl JobRecord {
    fn has_waves(&self) -> bool {
        let rollout = self.rollout();
        !self.is_dry_run() && (rollout.canary.is_some() || rollout.wave.is_some())
    }
}

/// The wave that is being filled.
pub(super) struct Wave<'a> {
    number: u32,
    /// `None` if the wave takes all remaining targets.
    size: Option<Portion>,
    /// How many targets the whole job has.
    total: usize,
    admitted: Growing<'a>,
    /// Whether the wave is the canary, and can be filled with a host that runs no agent.
    spares_agents: bool,
}

impl<'a> Wave<'a> {
    /// Returns the wave that new tasks would go in, or `None` if the job has no waves.
    ///
    /// That is the latest wave until it is full and its tasks have ended, and then the next one.
    pub(super) fn current(job: &JobRecord, counts: &'a WaveCounts, total: usize) -> Option<Self> {
        if !job.has_waves() {
            return None;
        }
        let Some((&number, members)) = counts.waves.last_key_value() else {
            let first = if job.rollout().canary.is_some() {
                CANARY
            } else {
                1
            };
            return Some(Self::new(job, counts, first, total));
        };
        let wave = Self::new(job, counts, number, total);

        let has_candidates = |site: &SiteName| counts.candidates.in_site(site) > 0;
        let is_open = members.admitted.targets == 0
            || counts.active_in_waves > 0
            || (counts.candidates.targets > 0 && wave.has_free_place())
            || (wave.takes_whole_sites() && members.admitted.sites().any(has_candidates));
        if is_open {
            Some(wave)
        } else {
            Some(Self::new(job, counts, number + 1, total))
        }
    }

    /// Returns whether the wave takes no further task of any site.
    pub(super) fn is_full(&self) -> bool {
        !self.has_free_place() && !self.takes_whole_sites()
    }

    /// Returns the number of the wave in which a task may start, or `None` if it must wait.
    ///
    /// A task that already has a wave stays in it.
    pub(super) fn admit(&mut self, task: &TaskRecord) -> Option<u32> {
        if task.status.wave.is_some() {
            return task.status.wave;
        }
        if !self.has_room_for(task) {
            return None;
        }
        self.admitted.add(task);
        Some(self.number)
    }

    fn new(job: &JobRecord, counts: &'a WaveCounts, number: u32, total: usize) -> Self {
        let size = match number {
            CANARY => job.rollout().canary,
            _ => job.rollout().wave,
        };
        Self {
            number,
            size,
            total,
            admitted: Growing::new(counts.waves.get(&number).map(|members| &members.admitted)),
            spares_agents: number == CANARY && counts.candidates.targets > counts.agent_hosts,
        }
    }

    fn has_room_for(&self, task: &TaskRecord) -> bool {
        let is_site_admitted =
            self.takes_whole_sites() && self.admitted.in_site(&task.status.site) > 0;
        let is_spared = self.spares_agents && task.turn.hosts_agent;
        is_site_admitted || (!is_spared && self.has_free_place())
    }

    fn has_free_place(&self) -> bool {
        self.size
            .is_none_or(|size| self.admitted.in_units_of(size) < size.of(self.total))
    }

    fn takes_whole_sites(&self) -> bool {
        matches!(self.size, Some(Portion::Sites(_)))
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
/// A host that had already joined, or a node or an agent that needed no change, shows nothing. It
/// gives its place in the wave to another.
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
