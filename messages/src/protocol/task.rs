//! Tasks: one target's share of a job, as an agent gets it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::check::Waiver;
pub use crate::compat::task::*;
pub use crate::job::work::{NodeRight, NodeRights, Work};
pub use crate::job::{ApplyOrder, JoinOrder, LeaveOrder, LogsOrder, RenderOrder};
pub use crate::value::ids::{Attempt, Queue, QueueScope, Role, TaskId};
use crate::value::{ClusterName, Managed};

/// One attempt at one target, which the coordinator signs and an agent runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// The task, and the number of this attempt.
    pub attempt: Attempt,
    /// The queue that the task is for. An agent refuses it from any other.
    pub queue: Queue,
    /// When the task stops being valid.
    pub expires: Timestamp,
    /// The name of the job's cluster.
    pub cluster: ClusterName,
    /// The cluster to work on, if it is one that `cluster` manages.
    pub managed: Option<Managed>,
    /// The UID of the cluster's kube-system namespace. It is empty if the task needs no cluster.
    pub cluster_uid: String,
    /// Whether the task must change nothing.
    pub dry_run: bool,
    /// The checks that may fail.
    pub waive: Vec<Waiver>,
    /// An SSH credential that the CLI has encrypted to the site's key.
    pub sealed_credential: Option<String>,
    /// What the agent is to do.
    pub work: Work,
}
