//! Puts jobs, tasks and events into words.

use std::collections::BTreeMap;

use jiff::Timestamp;
use muster_messages::api::{JobInfo, TaskStatus};
use muster_messages::event::{Steer, TaskEvent, TaskState};
use muster_messages::value::{ClusterName, Managed};

use super::text::{elapsed, printable};

/// Returns one line that says where a job stands.
pub(crate) fn headline(job: &JobInfo) -> String {
    let noun = if job.dry_run { "dry run" } else { "job" };
    let is_running = job.ended.is_none() && job.paused.is_none();
    let preposition = if is_running { "for" } else { "after" };
    let time = elapsed(job.created, job.ended.unwrap_or_else(Timestamp::now));

    format!(
        "{noun} {} {} {preposition} {time}: {}",
        job.job,
        job.state,
        tally(&job.counts)
    )
}

/// Returns the number of tasks in each state, such as `2 running, 7 succeeded`.
pub(crate) fn tally(counts: &BTreeMap<TaskState, usize>) -> String {
    let parts: Vec<_> = counts
        .iter()
        .map(|(state, number)| format!("{number} {state}"))
        .collect();
    parts.join(", ")
}

/// Returns a cluster's name, followed by the managed cluster that is reached through it.
pub(crate) fn cluster_label(cluster: &ClusterName, managed: Option<&Managed>) -> String {
    match managed {
        Some(managed) => format!("{cluster} ({managed})"),
        None => cluster.to_string(),
    }
}

/// Returns a user's name, marked if anyone could have given it.
pub(crate) fn user_label(name: &str, is_unverified: bool) -> String {
    if is_unverified {
        format!("{name} (unverified)")
    } else {
        name.to_owned()
    }
}

/// Returns who submitted a job. An embedded job has no other users, so its name is not marked.
pub(crate) fn author_label(job: &JobInfo) -> Option<String> {
    let is_unverified = !job.verified && job.lane.is_none();
    Some(user_label(job.by.as_ref()?, is_unverified))
}

/// Says that a job was paused, resumed, retried or canceled, and why or by whom.
///
/// `is_unverified` says that the user's name comes from the client, and was not verified.
pub(crate) fn describe_steer(steer: &Steer, is_unverified: bool) -> String {
    let action = steer.action;
    let line = match (&steer.reason, &steer.by) {
        (Some(reason), _) => format!("{action}: {reason}"),
        (None, Some(user)) => format!("{action}, requested by {}", user_label(user, is_unverified)),
        (None, None) => format!("{action}, requested by an unknown user"),
    };
    printable(&line)
}

/// Returns a word for what a task's event is about, and the event's message.
pub(crate) fn describe_event(event: &TaskEvent) -> (String, &str) {
    match &event.reached {
        Some(milestone) => (milestone.stage.to_string(), &milestone.message),
        None => (step_or_state(&event.status), &event.status.message),
    }
}

/// Returns a word for what a task is doing: its step, the stage of its machine, or its state.
pub(super) fn activity(task: &TaskStatus) -> String {
    match (task.state, task.step, task.stage) {
        (TaskState::Running, None, Some(stage)) => stage.to_string(),
        _ => step_or_state(task),
    }
}

/// Returns how long a task has run, or `None` if it has not started.
pub(super) fn running_time(task: &TaskStatus, now: Timestamp) -> Option<String> {
    Some(elapsed(task.started?, task.ended.unwrap_or(now)))
}

fn step_or_state(task: &TaskStatus) -> String {
    match (task.state, task.step) {
        (TaskState::Running | TaskState::Verifying, Some(step)) => step.to_string(),
        (state, _) => state.to_string(),
    }
}
