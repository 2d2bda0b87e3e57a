//! The keys of a job and of its tasks.

use muster_messages::value::JobId;

pub(super) fn job_key(id: &JobId) -> String {
    format!("job.{id}")
}

pub(super) fn task_key(id: &JobId, index: usize) -> String {
    format!("task.{id}.{index}")
}

/// Returns the key pattern of all tasks of a job.
pub(super) fn task_pattern(id: &JobId) -> String {
    format!("task.{id}.*")
}
