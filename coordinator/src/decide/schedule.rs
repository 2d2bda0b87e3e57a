//! What happens next in a job.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::event::TaskState;
use muster_messages::failure::Code;
use muster_messages::job::Kind;
use muster_messages::task::Role;
use muster_messages::value::{Period, SiteName};

use super::rollout::{Wave, reason_to_pause};
use super::{Input, JobRecord, TaskRecord};

/// Past the deadline, an agent has this long to bring the host's journal.
const LAST_WORDS: Period = Period::seconds(15);

pub(crate) struct Circumstances<'a> {
    pub(crate) now: Timestamp,
    pub(crate) is_online: &'a dyn Fn(&Role) -> bool,
    /// False just after a start, when silence from an agent means nothing yet.
    pub(crate) settled: bool,
}

/// The inputs that are due, each with its task's position.
pub(crate) fn schedule(
    job: &JobRecord,
    tasks: &[Arc<TaskRecord>],
    around: &Circumstances<'_>,
) -> Vec<(usize, Input)> {
    let obstacles = obstacles(job, tasks, around);
    let obstacle = |task: &TaskRecord| {
        obstacles
            .get(&scope(job, &tasks[task.status.index]))
            .and_then(Option::as_ref)
    };
    let can_start = |task: &TaskRecord| {
        obstacle(task).is_none() || !around.settled && task.status.state != TaskState::Waiting
    };
    let mut gate = Gate::new(job, tasks, around.now, Wave::current(job, tasks, can_start));
    // Going on would cordon every node, and leave no room for the pods that are in the way.
    let is_blocked = |task: &&Arc<TaskRecord>| {
        task.status
            .failure
            .as_ref()
            .is_some_and(|failure| failure.code == Code::DRAIN_BLOCKED)
    };
    let blocked = tasks
        .iter()
        .find(is_blocked)
        .filter(|task| !job.is_dry_run() && !job.is_to_retry(task));

    let due = tasks.iter().enumerate().filter_map(|(index, task)| {
        let state = task.status.state;
        let input = match (blocked, &task.claim, obstacle(task)) {
            _ if state.has_ended() => job.is_to_retry(task).then_some(Input::Reopen),
            _ if job.is_cancelled() => Some(Input::Cancel),
            (Some(blocked), None, _) if !task.status.changed => {
                Some(Input::Spare(blocked.status.target.clone()))
            }
            (_, Some(_), _) if around.now >= LAST_WORDS.after(job.deadline) => Some(Input::Expire),
            (_, Some(claim), _) => {
                (around.settled && claim.until <= around.now).then_some(Input::Lapse)
            }
            _ if around.now >= job.deadline => Some(Input::Expire),
            (.., Some(reason)) => (around.settled && task.status.message != *reason)
                .then(|| Input::Wait(reason.clone())),
            _ if state == TaskState::Queued => job.holds_back(task).then_some(Input::Defer),
            _ if state == TaskState::Running => None,
            _ => gate
                .admit(task)
                .or((state == TaskState::Waiting).then_some(Input::Defer)),
        };
        Some((index, input?))
    });
    due.collect()
}

/// Lets tasks start, as far as the job's limits allow.
struct Gate<'a> {
    job: &'a JobRecord,
    is_shut: bool,
    room: usize,
    working: HashMap<&'a SiteName, usize>,
    wave: Option<Wave<'a>>,
}

impl<'a> Gate<'a> {
    fn new(
        job: &'a JobRecord,
        tasks: &'a [Arc<TaskRecord>],
        now: Timestamp,
        wave: Option<Wave<'a>>,
    ) -> Self {
        let mut working = HashMap::new();
        // A host that only waits for its Node costs its site nothing, but may yet spend the budget.
        let has_budget = job.job.common().rollout.max_failures.is_some();
        for task in tasks.iter().filter(|task| {
            task.status.state.is_under_way()
                && (has_budget || task.status.state != TaskState::Verifying)
        }) {
            *working.entry(&task.status.site).or_default() += 1;
        }
        let is_early = job
            .job
            .common()
            .rollout
            .start_at
            .is_some_and(|start| now < start.0 && !job.is_dry_run());
        let room = job.job.concurrency().saturating_sub(working.values().sum());
        Self {
            job,
            is_shut: is_early || reason_to_pause(job, tasks).is_some(),
            room,
            working,
            wave,
        }
    }

    fn admit(&mut self, task: &'a TaskRecord) -> Option<Input> {
        if self.is_shut || self.room == 0 || self.job.holds_back(task) {
            return None;
        }
        let at_site = self.working.entry(&task.status.site).or_default();
        if self
            .job
            .job
            .common()
            .rollout
            .site_concurrency
            .is_some_and(|limit| *at_site >= limit.get().into())
        {
            return None;
        }
        let wave = match &mut self.wave {
            Some(wave) => Some(wave.admit(task)?),
            None => None,
        };
        (*at_site, self.room) = (*at_site + 1, self.room - 1);
        Some(Input::Queue(wave))
    }
}

/// Tasks of one scope need the same agents.
type Scope<'a> = (&'a SiteName, Option<usize>);

fn scope<'a>(job: &JobRecord, task: &'a TaskRecord) -> Scope<'a> {
    (
        &task.status.site,
        matches!(job.job.kind(), Kind::Apply | Kind::Logs).then_some(task.status.index),
    )
}

fn obstacles<'a>(
    job: &JobRecord,
    tasks: &'a [Arc<TaskRecord>],
    around: &Circumstances<'_>,
) -> HashMap<Scope<'a>, Option<String>> {
    let mut all = HashMap::new();
    for task in tasks.iter().filter(|task| !task.status.state.went_well()) {
        all.entry(scope(job, task))
            .or_insert_with(|| obstacle(job, task, around));
    }
    all
}

fn obstacle(job: &JobRecord, task: &TaskRecord, around: &Circumstances<'_>) -> Option<String> {
    let (index, site) = (task.status.index, &task.status.site);
    let cluster = job.destination(index).map(|(cluster, _)| cluster);
    let mut roles = cluster
        .clone()
        .map(Role::Cluster)
        .into_iter()
        .chain([job.worker(index, site)]);
    if let Some(offline) = roles.find(|role| !(around.is_online)(role)) {
        return Some(format!("{}{offline}", muster_messages::event::WAITING_FOR));
    }
    let unpinned = cluster.filter(|cluster| job.uid_of(cluster).is_none())?;
    Some(format!(
        "waiting for the agents of cluster {unpinned} to agree on which it is"
    ))
}
