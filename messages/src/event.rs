//! Events, as subscribers get them: CloudEvents 1.0 in JSON.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{JobSummary, TaskStatus};
use crate::stage::{Csr, Milestone};
use crate::value::{ClusterName, JobId};

/// Starts the message of a task that waits for an agent, whose role follows.
pub const WAITING_FOR: &str = "waiting for an agent of ";

/// Shows a unit variant as serde spells it.
macro_rules! display_as_serialized {
    ($name:ty) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    };
}

pub(crate) use display_as_serialized;

/// Where a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskState {
    /// Held back by the job's concurrency, waves, start time or pause.
    #[default]
    Pending,
    /// Its site or cluster has no agent online.
    Waiting,
    /// Offered to its site's agents.
    Queued,
    /// An agent is working on the host.
    Running,
    /// The host's part is done, and its Node is awaited.
    Verifying,
    /// It did what it was for.
    Succeeded,
    /// It is part of a dry run, and its checks passed.
    Planned,
    /// It did not succeed, and the cause is known.
    Failed,
    /// The job was cancelled first.
    Cancelled,
    /// The job's timeout passed before the host was changed.
    Expired,
    /// The host was changed, and Muster could not see how that ended.
    Unknown,
}

impl TaskState {
    /// Whether the task will not change again, unless it is retried.
    pub fn has_ended(self) -> bool {
        self >= Self::Succeeded
    }

    /// Whether an agent has it, or is about to.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Verifying)
    }

    /// Whether it was tried, and did not go well.
    pub fn went_wrong(self) -> bool {
        matches!(self, Self::Failed | Self::Unknown)
    }

    /// Whether the task has ended as it should.
    pub fn went_well(self) -> bool {
        matches!(self, Self::Succeeded | Self::Planned)
    }
}

display_as_serialized!(TaskState);

/// What a task is doing, or was doing when it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Step {
    /// Logging in.
    Connect,
    /// Reading the host and the cluster.
    Check,
    /// Getting keadm or images onto the host.
    Upload,
    /// Installing and configuring what the host lacks.
    Install,
    /// Running kubeadm or keadm.
    Join,
    /// Waiting for the Node.
    Verify,
    /// Cordoning the Node and evicting its pods.
    Drain,
    /// Taking the node's software off duty.
    Reset,
    /// Deleting the Node.
    Remove,
    /// Applying objects.
    Apply,
    /// Collecting logs.
    Collect,
    /// A step that a newer agent knows.
    #[serde(other)]
    Other,
}

display_as_serialized!(Step);

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobState {
    /// Some task has not ended.
    Running,
    /// No further task starts until it is resumed.
    Paused,
    /// Every task succeeded, or was planned.
    Succeeded,
    /// Some task did not succeed.
    Failed,
    /// It was cancelled before every task had ended.
    Cancelled,
}

display_as_serialized!(JobState);

/// Something that happened to a job or to one of its targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Always `1.0`.
    pub specversion: String,
    /// The same each time that this event is published.
    pub id: String,
    /// `/muster/clusters/CLUSTER/jobs/JOB`.
    pub source: String,
    /// The target, for a task's event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// When it happened.
    pub time: Timestamp,
    /// Always `application/json`.
    pub datacontenttype: String,
    /// The `type` and the `data`.
    #[serde(flatten)]
    pub body: Body,
}

/// An event's type and data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum Body {
    /// The job is stored. This is its first event.
    #[serde(rename = "muster.v1.job.accepted")]
    JobAccepted(JobSummary),
    /// The job has been paused, resumed, retried or cancelled.
    #[serde(rename = "muster.v1.job.steered")]
    JobSteered(Box<SteerEvent>),
    /// A task has moved on.
    #[serde(rename = "muster.v1.task.changed")]
    TaskChanged(Box<TaskEvent>),
    /// Every task has ended. This is the job's last event.
    #[serde(rename = "muster.v1.job.ended")]
    JobEnded(JobSummary),
    /// A joined host's CSR has been approved, or is left pending. It belongs to no job.
    #[serde(rename = "muster.v1.csr.judged")]
    CsrJudged(CsrEvent),
}

/// What can be asked of a job that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// Start no further task.
    Pause,
    /// Go on, with the failures so far forgiven.
    Resume,
    /// Run the tasks that went wrong again.
    Retry,
    /// End every task.
    Cancel,
}

display_as_serialized!(Action);

/// Who asked for what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    /// What.
    pub action: Action,
    /// When.
    pub at: Timestamp,
    /// Who, in their own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Why, if it was the coordinator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A job that has been steered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteerEvent {
    /// The job.
    pub job: JobId,
    /// The cluster.
    pub cluster: ClusterName,
    /// Counts these events of the job from 1.
    pub sequence: usize,
    /// What was asked.
    #[serde(flatten)]
    pub steer: Steer,
}

/// A CSR that belongs to no job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CsrEvent {
    /// The cluster.
    pub cluster: ClusterName,
    /// The CSR, just after it was judged.
    #[serde(flatten)]
    pub csr: Csr,
}

/// A task just after a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskEvent {
    /// The job.
    pub job: JobId,
    /// The cluster.
    pub cluster: ClusterName,
    /// Counts the task's events from 1.
    pub sequence: u32,
    /// Marks the last event of an attempt.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// What has just been seen, if the event is about that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reached: Option<Milestone>,
    /// The task.
    #[serde(flatten)]
    pub status: TaskStatus,
}

impl Event {
    /// Wraps `body` in its CloudEvents attributes.
    pub fn new(time: Timestamp, body: Body) -> Self {
        let (cluster, job) = body.origin();
        let (id, subject) = match &body {
            Body::JobAccepted(_) => (format!("{job}.accepted"), None),
            Body::JobEnded(_) => (format!("{job}.ended"), None),
            Body::JobSteered(steered) => (format!("{job}.steered.{}", steered.sequence), None),
            Body::TaskChanged(change) => {
                let TaskEvent {
                    status, sequence, ..
                } = &**change;
                (
                    format!("{job}.{}.{}.{sequence}", status.index, status.attempt),
                    Some(status.target.clone()),
                )
            }
            Body::CsrJudged(CsrEvent { csr, .. }) => {
                // Whoever made the CSR chose its name, and an id goes in a header.
                let digest = crate::wire::sha256_hex(&crate::wire::json(&(cluster, csr)));
                (format!("csr.{}", &digest[..32]), csr.node.clone())
            }
        };
        let source = format!("/muster/clusters/{cluster}/jobs/{job}");
        Self {
            specversion: "1.0".into(),
            id,
            source,
            subject,
            time,
            datacontenttype: "application/json".into(),
            body,
        }
    }
}

impl Body {
    pub(crate) fn origin(&self) -> (&ClusterName, &str) {
        match self {
            Self::JobAccepted(summary) | Self::JobEnded(summary) => {
                (&summary.cluster, &summary.job)
            }
            Self::JobSteered(event) => (&event.cluster, &event.job),
            Self::TaskChanged(event) => (&event.cluster, &event.job),
            Self::CsrJudged(event) => (&event.cluster, "_csrs"),
        }
    }
}

/// How far an upload has got. It travels on core NATS and is never stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The target's position in the job.
    pub index: usize,
    /// Bytes sent.
    pub sent: u64,
    /// Bytes in all.
    pub total: u64,
}
