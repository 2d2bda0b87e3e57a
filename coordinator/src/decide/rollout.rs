//! Waves and the failure budget.
//!
//! A wave is filled from the targets that can start, so an offline site can't make a canary pass, or hold a wave open.

use std::collections::HashSet;
use std::sync::Arc;

use muster_messages::event::{Action, TaskState};
use muster_messages::failure::Code;
use muster_messages::job::{Kind, Rollout};
use muster_messages::value::{Portion, SiteName};

use super::{JobRecord, TaskRecord};

const CANARY: u32 = 0;

/// Targets, counted as a [`Portion`] counts them.
#[derive(Default)]
struct Tally<'a> {
    targets: usize,
    sites: HashSet<&'a SiteName>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, task: &'a TaskRecord) {
        self.targets += 1;
        self.sites.insert(&task.status.site);
    }

    fn in_units_of(&self, portion: Portion) -> usize {
        if let Portion::Sites(_) = portion {
            self.sites.len()
        } else {
            self.targets
        }
    }
}

/// The wave that is being filled.
pub(super) struct Wave<'a> {
    number: u32,
    size: Option<Portion>,
    total: usize,
    members: Tally<'a>,
}

impl<'a> Wave<'a> {
    /// `None` for a job with no waves. `can_start` says whether a target's agents are online.
    pub(super) fn current(
        job: &JobRecord,
        tasks: &'a [Arc<TaskRecord>],
        can_start: impl Fn(&TaskRecord) -> bool,
    ) -> Option<Self> {
        let Rollout { canary, wave, .. } = job.job.common().rollout;
        canary.or(wave).filter(|_| !job.is_dry_run())?;
        let empty = |number| Self {
            number,
            size: if number == CANARY { canary } else { wave },
            total: tasks.len(),
            members: Tally::default(),
        };
        let mut current = empty(
            tasks
                .iter()
                .filter_map(|task| task.status.wave)
                .max()
                .unwrap_or(u32::from(canary.is_none())),
        );
        let is_open = |task: &TaskRecord| !task.status.state.has_ended() || job.is_to_retry(task);
        // It may be the join that has cut its site off.
        let is_in_doubt =
            |task: &TaskRecord| task.status.changed && task.status.wave == Some(CANARY);
        let is_active = |task: &TaskRecord| {
            is_open(task) && (task.claim.is_some() || is_in_doubt(task) || can_start(task))
        };
        // A host that had joined already says nothing of how joins go.
        let counts = |task: &TaskRecord| match task.status.state {
            TaskState::Succeeded => task.has_touched_host() || job.job.kind() != Kind::Join,
            state => state.has_ended() || is_active(task),
        };
        for task in tasks
            .iter()
            .filter(|task| task.status.wave == Some(current.number) && counts(task))
        {
            current.members.add(task);
        }
        let holds_it_open = |task: &Arc<TaskRecord>| {
            is_active(task) && (task.status.wave.is_some() || current.has_room_for(task))
        };
        Some(
            if current.members.targets == 0 || tasks.iter().any(holds_it_open) {
                current
            } else {
                empty(current.number + 1)
            },
        )
    }

    fn has_room_for(&self, task: &TaskRecord) -> bool {
        self.size.is_none_or(|size| {
            self.members.in_units_of(size) < size.of(self.total)
                || matches!(size, Portion::Sites(_))
                    && self.members.sites.contains(&task.status.site)
        })
    }

    /// The task's wave, if it may start.
    pub(super) fn admit(&mut self, task: &'a TaskRecord) -> Option<u32> {
        task.status.wave.or_else(|| {
            self.has_room_for(task).then(|| {
                self.members.add(task);
                self.number
            })
        })
    }
}

/// Only failures since the last `resume` count, and a site that keeps dropping out spends no budget.
pub(crate) fn reason_to_pause(job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Option<String> {
    let Rollout {
        canary,
        max_failures,
        ..
    } = job.job.common().rollout;
    canary
        .or(max_failures)
        .filter(|_| job.pause().is_none() && !job.is_cancelled() && !job.is_dry_run())?;
    tasks
        .iter()
        .find(|task| !task.status.state.has_ended() && task.status.started.is_none())?;
    let (resumed, mut failures) = (job.last(Action::Resume), Tally::default());
    for task in tasks.iter().filter(|task| {
        task.status.state.went_wrong() && task.status.ended > resumed && !job.is_to_retry(task)
    }) {
        if task.status.wave == Some(CANARY) {
            return Some(format!("the canary {} has failed", task.status.target));
        }
        if task.status.failure.as_ref().is_none_or(|failure| {
            ![Code::TASK_ABANDONED, Code::TASK_EXPIRED].contains(&failure.code)
        }) {
            failures.add(task);
        }
    }
    let budget =
        max_failures.filter(|budget| failures.in_units_of(*budget) > budget.of(tasks.len()))?;
    Some(format!(
        "{} targets have failed, and the budget is {budget}",
        failures.targets
    ))
}
