//! Decides what happens next in a job: which tasks start, wait, are retried or expire.
//!
//! A round looks only at the tasks that are *awake*, and at as many others as there is room to start.
//! A task is woken when it, its job or its group's conditions change, and stays awake for as long as
//! it gets inputs. All else that a round needs is in counts that are kept up to date. So a round's
//! cost follows from what has changed, and not from the size of the job.
//!
//! The exception is a job that takes nodes out of service. Its tasks depend on each other in more ways,
//! so they are woken together.

mod groups;
mod ready;
mod round;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::event::TaskState;

use self::groups::Groups;
use self::ready::{Line, Ready};
use self::round::{Awaits, Round};
use super::budget::Failures;
use super::input::Input;
use super::job::JobRecord;
use super::obstacles::Availability;
use super::permit::{Permits, Room, Unavailable};
use super::site::StoredSites;
use super::slots::{Slots, TakenSlots};
use super::tally::Count;
use super::task::TaskRecord;
use super::turn::UnfinishedSites;
use super::waves::{Wave, WaveCounts};

/// What the scheduler knows besides the job and its tasks.
pub(crate) struct ScheduleContext<'a> {
    pub(crate) now: Timestamp,
    /// The time by the clock that claims are timed with.
    pub(crate) claim_time: Timestamp,
    pub(crate) agents: Availability<'a>,
    pub(crate) sites: &'a StoredSites,
    /// Whether agents have had time to be heard. Until then, an agent's silence means nothing.
    pub(crate) is_settled: bool,
}

/// The result of a round.
#[derive(Default)]
pub(crate) struct Decisions {
    /// The inputs that are due, each with the position of its task.
    pub(crate) inputs: Vec<(usize, Input)>,
    /// Why the job must be paused, if it must.
    pub(crate) pause: Option<String>,
}

/// Schedules one job. It does no I/O, and must be told of each change.
pub(crate) struct Scheduler {
    job: Arc<JobRecord>,
    tasks: Vec<Arc<TaskRecord>>,
    groups: Groups,
    counts: Counts,
    phase: Phase,
    claim_time: Timestamp,
    are_conditions_stale: bool,
    awake: BTreeSet<usize>,
    /// The tasks that [`Awaits::Time`].
    timed: BTreeSet<usize>,
    /// The tasks that [`Awaits::Room`].
    ready: Ready,
}

/// Counts of all tasks that are not awake, and during a round of all tasks.
#[derive(Default)]
struct Counts {
    failures: Failures,
    slots: TakenSlots,
    waves: WaveCounts,
    /// For each task that is counted: whether only the job's own limits could keep it from starting.
    can_start: Vec<Option<bool>>,
}

/// What concerns every task of the job, and changes a few times at most.
#[derive(Clone, Copy, Default, PartialEq)]
struct Phase {
    is_settled: bool,
    has_started: bool,
    is_past_deadline: bool,
    is_past_last_deadline: bool,
    halted_by: Option<usize>,
}

/// The tasks that a round has looked at.
struct Visited {
    inputs: Vec<(usize, Input)>,
    /// What each awake task that has no input is waiting for.
    resting: Vec<(usize, Awaits)>,
}

impl Scheduler {
    pub(crate) fn new(job: Arc<JobRecord>, tasks: Vec<Arc<TaskRecord>>) -> Self {
        Self {
            groups: Groups::new(&job, &tasks),
            counts: Counts::new(tasks.len()),
            phase: Phase::default(),
            claim_time: Timestamp::MIN,
            are_conditions_stale: true,
            awake: (0..tasks.len()).collect(),
            timed: BTreeSet::new(),
            ready: Ready::default(),
            job,
            tasks,
        }
    }

    pub(crate) fn tasks(&self) -> &[Arc<TaskRecord>] {
        &self.tasks
    }

    /// Takes in the job's record, unless it is the one that the scheduler has.
    pub(crate) fn note_job(&mut self, job: &Arc<JobRecord>) {
        if !Arc::ptr_eq(job, &self.job) {
            *self = Self::new(job.clone(), std::mem::take(&mut self.tasks));
        }
    }

    pub(crate) fn note_task(&mut self, task: Arc<TaskRecord>) {
        let index = task.status.index;
        self.wake(index);
        self.tasks[index] = task;
    }

    /// Notes that an agent or a site has changed.
    pub(crate) fn note_surroundings(&mut self) {
        self.are_conditions_stale = true;
    }

    /// Notes that time has passed, which may end claims, and open or close windows.
    pub(crate) fn note_time(&mut self) {
        self.are_conditions_stale |= self.job.has_windows() || self.groups.has_wrong_clock;
        for index in std::mem::take(&mut self.timed) {
            self.wake(index);
        }
    }

    /// Wakes the tasks that the noted changes concern. Returns whether a round is needed.
    pub(crate) fn begin_round(&mut self, context: &ScheduleContext<'_>) -> bool {
        if std::mem::take(&mut self.are_conditions_stale) {
            for index in self.groups.refresh(&self.job, &self.tasks, context) {
                self.wake(index);
            }
        }

        self.claim_time = context.claim_time;
        let now = context.now;
        let phase = Phase {
            is_settled: context.is_settled,
            has_started: self.job.is_past_start(now),
            is_past_deadline: now >= self.job.deadline,
            is_past_last_deadline: now >= self.job.last_deadline(),
            ..self.phase
        };
        let are_woken_together = self.job.disruption().is_some() && !self.awake.is_empty();
        if phase != self.phase || are_woken_together {
            self.phase = phase;
            self.wake_all();
        }
        !self.awake.is_empty()
    }

    /// Runs the round that [`Self::begin_round`] has begun.
    ///
    /// `permits` are those of the job's cluster. They are empty for a job that needs none.
    pub(crate) fn decide(&mut self, now: Timestamp, permits: &Permits) -> Decisions {
        self.count_awake(permits);
        let halted_by = self.counts.failures.halted_by(&self.job, &self.tasks);
        if halted_by != self.phase.halted_by {
            self.phase.halted_by = halted_by;
            self.wake_all();
            self.count_awake(permits);
        }

        let pause = self.counts.failures.reason_to_pause(&self.job, &self.tasks);
        let mut round = self.round(now, permits, pause.is_some());
        let Visited { inputs, resting } = self.visit(&mut round);

        for (index, awaits) in resting {
            self.rest(index, awaits);
        }
        // A task with an input is looked at again, in case the input can't be stored.
        for (index, _) in &inputs {
            self.wake(*index);
        }
        Decisions { inputs, pause }
    }

    /// Offers `round` each task that is awake or could start, in the job's order.
    fn visit<'a>(&'a self, round: &mut Round<'a>) -> Visited {
        let mut inputs = Vec::new();
        let mut resting = Vec::new();
        let mut awake = self.awake.iter().copied().peekable();
        let mut firsts = self.ready.firsts().peekable();
        // The next task of each line whose earlier one has started.
        let mut followers = BTreeSet::new();

        loop {
            let candidates = [firsts.peek(), followers.first()];
            let has_room = round.slots.has_room(self.ready.has_tasks_with_wave());
            let candidate = candidates
                .into_iter()
                .flatten()
                .min()
                .copied()
                .filter(|_| has_room);

            if let Some(index) = awake.next_if(|&index| candidate.is_none_or(|it| index < it)) {
                let task = &self.tasks[index];
                match round.input_for(task) {
                    Some(input) => inputs.push((index, input)),
                    None => resting.push((index, round.awaited_by(task))),
                }
            } else if let Some(index) = candidate {
                firsts.next_if_eq(&index);
                followers.remove(&index);
                if let Some(input) = round.input_for(&self.tasks[index]) {
                    inputs.push((index, input));
                    followers.extend(self.ready.next_in(self.line_of(index), index + 1));
                }
            } else {
                return Visited { inputs, resting };
            }
        }
    }

    fn round<'a>(
        &'a self,
        now: Timestamp,
        permits: &'a Permits,
        is_about_to_pause: bool,
    ) -> Round<'a> {
        let job = &*self.job;
        let tasks = interdependent(job, &self.tasks);
        let unavailable = unavailable(job, tasks, permits);

        // The agent's host waits for the others of its site, so they can't wait for its repair.
        let under_repair = tasks
            .iter()
            .filter(|task| job.has_work_left(task) && unavailable.is_stranded(task))
            .filter(|task| !task.turn.hosts_agent)
            .filter_map(|task| task.status.node.as_ref())
            .collect();

        let may_start = (self.phase.has_started || job.is_dry_run()) && !is_about_to_pause;
        let wave = Wave::current(job, &self.counts.waves, self.tasks.len());
        Round {
            job,
            now,
            claim_time: self.claim_time,
            is_settled: self.phase.is_settled,
            groups: &self.groups,
            halted_by: self.phase.halted_by.map(|index| &*self.tasks[index]),
            is_about_to_pause,
            unfinished_sites: UnfinishedSites::find(job, tasks),
            unavailable,
            under_repair,
            slots: Slots::new(job, &self.counts.slots, may_start, wave),
        }
    }

    /// Adds the tasks that are awake to the counts.
    fn count_awake(&mut self, permits: &Permits) {
        let job = &*self.job;
        let tasks = interdependent(job, &self.tasks);
        let unfinished_sites = UnfinishedSites::find(job, tasks);
        let unavailable = unavailable(job, tasks, permits);

        for &index in &self.awake {
            let task = &self.tasks[index];
            let conditions = self.groups.conditions(index);
            let is_presumed_free =
                !self.phase.is_settled && task.status.state != TaskState::Waiting;
            let is_held_back = conditions.window_obstacle.is_some()
                || unfinished_sites.hold_back(task)
                || matches!(unavailable.room_for(task, false), Room::Lost(_));
            let can_start = (conditions.obstacle.is_none() || is_presumed_free)
                && (!is_held_back || job.has_begun(task));
            self.counts.set(job, task, Some(can_start));
        }
    }

    fn wake(&mut self, index: usize) {
        self.counts.set(&self.job, &self.tasks[index], None);
        self.ready.remove(self.line_of(index), index);
        self.timed.remove(&index);
        self.awake.insert(index);
    }

    /// Makes the next round look at every task.
    pub(crate) fn wake_all(&mut self) {
        self.counts = Counts::new(self.tasks.len());
        self.ready = Ready::default();
        self.timed.clear();
        self.awake = (0..self.tasks.len()).collect();
    }

    fn rest(&mut self, index: usize, awaits: Awaits) {
        self.awake.remove(&index);
        match awaits {
            Awaits::Nothing => {}
            Awaits::Room => self.ready.insert(self.line_of(index), index),
            Awaits::Time => drop(self.timed.insert(index)),
        }
    }

    fn line_of(&self, index: usize) -> Line {
        Line {
            group: self.groups.number_of(index),
            has_wave: self.tasks[index].status.wave.is_some(),
        }
    }
}

impl Counts {
    fn new(tasks: usize) -> Self {
        Self {
            can_start: vec![None; tasks],
            ..Self::default()
        }
    }

    /// Counts a task anew, or with `None` takes it out. It must not have changed since it was counted.
    fn set(&mut self, job: &JobRecord, task: &TaskRecord, can_start: Option<bool>) {
        let before = std::mem::replace(&mut self.can_start[task.status.index], can_start);
        for (can_start, count) in [(before, Count::Out), (can_start, Count::In)] {
            if let Some(can_start) = can_start {
                self.failures.count(job, task, count);
                self.slots.count(job, task, count);
                self.waves.count(job, task, can_start, count);
            }
        }
    }
}

/// Returns all tasks of a job that takes nodes out of service, and none of any other job.
fn interdependent<'a>(job: &JobRecord, tasks: &'a [Arc<TaskRecord>]) -> &'a [Arc<TaskRecord>] {
    if job.disruption().is_some() {
        tasks
    } else {
        &[]
    }
}

/// Returns the nodes that have a permit, and those whose tasks are about to ask for one.
fn unavailable<'a>(
    job: &JobRecord,
    tasks: &'a [Arc<TaskRecord>],
    permits: &'a Permits,
) -> Unavailable<'a> {
    let mut unavailable = Unavailable::new(job, permits);
    for task in tasks {
        if task.turn.is_admitted && task.status.state.is_under_way() {
            unavailable.add(task);
        }
    }
    unavailable
}
