//! What happens next in a job.

use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::event::TaskState;
use muster_messages::failure::Code;
use muster_messages::task::Role;
use muster_messages::value::Period;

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
pub(crate) fn schedule(job: &JobRecord, tasks: &[Arc<TaskRecord>], around: &Circumstances<'_>) -> Vec<(usize, Input)> {
    // A host that only waits for its Node costs its site nothing, and so takes no room.
    let working = tasks.iter().filter(|task| matches!(task.status.state, TaskState::Queued | TaskState::Running));
    let mut room = job.job.concurrency().saturating_sub(working.count());
    let open = tasks.iter().enumerate().filter(|(_, task)| !task.status.state.has_ended());
    // Going on would cordon every node, and leave no room for the pods that are in the way.
    let is_blocked = |task: &&Arc<TaskRecord>| {
        task.status.failure.as_ref().is_some_and(|failure| failure.code == Code::DRAIN_BLOCKED)
    };
    let blocked = tasks.iter().find(is_blocked).filter(|_| !job.is_dry_run());
    let mut due = |task: &TaskRecord| match blocked {
        Some(blocked) if task.claim.is_none() && !task.status.changed => {
            Some(Input::Spare(blocked.status.target.clone()))
        }
        _ => next(job, task, around, &mut room),
    };
    open.filter_map(|(index, task)| Some((index, due(task)?))).collect()
}

fn next(job: &JobRecord, task: &TaskRecord, around: &Circumstances<'_>, room: &mut usize) -> Option<Input> {
    if job.cancelled {
        return Some(Input::Cancel);
    }
    if let Some(claim) = &task.claim {
        if around.now >= LAST_WORDS.after(job.deadline) {
            return Some(Input::Expire);
        }
        return (around.settled && claim.until <= around.now).then_some(Input::Lapse);
    }
    if around.now >= job.deadline {
        return Some(Input::Expire);
    }
    match (obstacle(job, task, around), task.status.state) {
        (Some(reason), _) => (around.settled && task.status.message != reason).then_some(Input::Wait(reason)),
        (None, TaskState::Queued | TaskState::Running) => None,
        (None, _) if *room > 0 => {
            *room -= 1;
            Some(Input::Queue)
        }
        (None, state) => (state == TaskState::Waiting).then_some(Input::Defer),
    }
}

fn obstacle(job: &JobRecord, task: &TaskRecord, around: &Circumstances<'_>) -> Option<String> {
    let (index, site) = (task.status.index, &task.status.site);
    let cluster = job.destination(index).map(|(cluster, _)| cluster);
    let mut roles = cluster.clone().map(Role::Cluster).into_iter().chain([job.worker(index, site)]);
    if let Some(offline) = roles.find(|role| !(around.is_online)(role)) {
        return Some(format!("waiting for an agent of {offline}"));
    }
    let unpinned = cluster.filter(|cluster| job.uid_of(cluster).is_none())?;
    Some(format!("waiting for the agents of cluster {unpinned} to agree on which it is"))
}
