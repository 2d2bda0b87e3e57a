//! The states of jobs and tasks.

use serde::{Deserialize, Serialize};

use crate::value::display_as_serialized;

/// The state of a task. The states from `Succeeded` on are final.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskState {
    /// The job's concurrency, waves, start time or pause holds the task back.
    #[default]
    Pending,
    /// The task needs an agent that is offline or too old, its window is closed, or another job is
    /// in its way.
    Waiting,
    /// The task is offered to agents, and none has claimed it yet.
    Queued,
    /// An agent is working on the task.
    Running,
    /// The work on the host is done, and its Node is not Ready yet.
    Verifying,
    /// The task has reached its goal.
    Succeeded,
    /// The task is part of a dry run, and its checks passed.
    Planned,
    /// The task did not succeed, and the cause is known.
    Failed,
    /// The job was canceled before the task ended.
    Cancelled,
    /// The job's timeout passed before the host was changed.
    Expired,
    /// The host was changed, and Muster could not see how that ended.
    Unknown,
}

impl TaskState {
    /// Returns whether the task will not change again, unless it is retried.
    pub fn has_ended(self) -> bool {
        self >= Self::Succeeded
    }

    /// Returns whether an agent has the task, or is about to claim it.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Verifying)
    }

    /// Returns whether the task was tried and did not succeed. A retry runs such tasks again.
    pub fn went_wrong(self) -> bool {
        matches!(self, Self::Failed | Self::Unknown)
    }

    /// Returns whether the task has succeeded, or has passed its dry run.
    pub fn went_well(self) -> bool {
        matches!(self, Self::Succeeded | Self::Planned)
    }
}

display_as_serialized!(TaskState);

/// The state of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobState {
    /// Some task has not ended.
    Running,
    /// No further task starts until the job is resumed.
    Paused,
    /// Every task has succeeded, or has passed its dry run.
    Succeeded,
    /// Every task has ended, and at least one did not succeed.
    Failed,
    /// The job was canceled before every task had ended.
    Cancelled,
}

display_as_serialized!(JobState);
