//! The events that subscribers get: CloudEvents 1.0 in JSON.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stage::{Csr, Milestone};
pub use super::state::{JobState, TaskState};
use super::status::{JobInfo, TaskStatus};
use crate::compat::api::JobSummary;
use crate::job::JobKind;
pub use crate::job::step::Step;
use crate::value::{ClusterName, JobId, display_as_serialized};
use crate::wire;

/// The start of the message of a task whose agent is offline. The agent's role follows.
pub const WAITING_FOR: &str = "waiting for an agent of ";

/// The start of the message of a task whose site's window is closed. When it opens follows.
pub const WAITING_FOR_WINDOW: &str = "waiting for the window that opens ";

/// Something that happened to a job or to one of its targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "EncodedEvent", into = "EncodedEvent")]
#[non_exhaustive]
pub struct Event {
    /// Always `1.0`.
    pub specversion: String,
    /// An id that stays the same if the event is published again.
    pub id: String,
    /// `/muster/clusters/CLUSTER/jobs/JOB`.
    pub source: String,
    /// The target, for an event about a task.
    pub subject: Option<String>,
    /// When it happened.
    pub time: Timestamp,
    /// Always `application/json`.
    pub datacontenttype: String,
    /// The event's `type` and `data`.
    pub body: Body,
    /// The job's kind, if the [`JobSummary`] in `body` cannot name it.
    newer_kind: Option<JobKind>,
    /// Whether the `by` in `body` is verified. The released types in `body` can't say that.
    is_verified: bool,
}

/// An event's type and data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum Body {
    /// The job is stored. This is its first event. [`Event::job_info`] gives the job.
    #[serde(rename = "muster.v1.job.accepted")]
    JobAccepted(JobSummary),
    /// The job has been paused, resumed, retried or canceled.
    #[serde(rename = "muster.v1.job.steered")]
    JobSteered(Box<SteerEvent>),
    /// A task's status has changed.
    #[serde(rename = "muster.v1.task.changed")]
    TaskChanged(Box<TaskEvent>),
    /// Every task has ended. This is the job's last event. [`Event::job_info`] gives the job.
    #[serde(rename = "muster.v1.job.ended")]
    JobEnded(JobSummary),
    /// A joined host's CSR has been approved, or is left pending. It belongs to no job.
    #[serde(rename = "muster.v1.csr.judged")]
    CsrJudged(CsrEvent),
}

impl Event {
    /// Wraps `body` in its CloudEvents attributes.
    pub fn new(time: Timestamp, body: Body) -> Self {
        let (cluster, job) = body.origin();
        Self {
            specversion: "1.0".to_owned(),
            id: body.id(),
            source: format!("/muster/clusters/{cluster}/jobs/{job}"),
            subject: body.subject(),
            time,
            datacontenttype: "application/json".to_owned(),
            body,
            newer_kind: None,
            is_verified: false,
        }
    }

    /// Returns the first event of a job of any kind.
    pub fn job_accepted(time: Timestamp, job: JobInfo) -> Self {
        Self {
            newer_kind: newer_kind(&job),
            is_verified: job.verified,
            ..Self::new(time, Body::JobAccepted(job.into()))
        }
    }

    /// Returns the last event of a job of any kind.
    pub fn job_ended(time: Timestamp, job: JobInfo) -> Self {
        Self {
            newer_kind: newer_kind(&job),
            is_verified: job.verified,
            ..Self::new(time, Body::JobEnded(job.into()))
        }
    }

    /// Returns the event of a pause, resume, retry or cancel.
    pub fn job_steered(steered: SteerEvent, is_verified: bool) -> Self {
        Self {
            is_verified,
            ..Self::new(steered.steer.at, Body::JobSteered(Box::new(steered)))
        }
    }

    /// Returns the job's status with its true kind, if this is the job's first or last event.
    pub fn job_info(&self) -> Option<JobInfo> {
        match &self.body {
            Body::JobAccepted(job) | Body::JobEnded(job) => Some(to_job_info(
                job.clone(),
                self.newer_kind.clone(),
                self.is_verified,
            )),
            _ => None,
        }
    }

    /// Returns whether the event names a user in `by`, and NATS's permissions prove that name.
    pub fn is_verified(&self) -> bool {
        self.is_verified
    }
}

impl Body {
    /// Returns the cluster and the job in the event's NATS subject.
    pub(crate) fn origin(&self) -> (&ClusterName, &str) {
        match self {
            Self::JobAccepted(job) | Self::JobEnded(job) => (&job.cluster, &job.job),
            Self::JobSteered(event) => (&event.cluster, &event.job),
            Self::TaskChanged(event) => (&event.cluster, &event.job),
            Self::CsrJudged(event) => (&event.cluster, "_csrs"),
        }
    }

    fn id(&self) -> String {
        let (cluster, job) = self.origin();
        match self {
            Self::JobAccepted(_) => format!("{job}.accepted"),
            Self::JobEnded(_) => format!("{job}.ended"),
            Self::JobSteered(event) => format!("{job}.steered.{}", event.sequence),
            Self::TaskChanged(event) => {
                let TaskStatus { index, attempt, .. } = event.status;
                format!("{job}.{index}.{attempt}.{}", event.sequence)
            }
            Self::CsrJudged(event) => {
                // The CSR's author chose its name, so the name is unfit for a NATS header.
                let digest = wire::sha256_hex(&wire::json(&(cluster, &event.csr)));
                format!("csr.{}", &digest[..32])
            }
        }
    }

    fn subject(&self) -> Option<String> {
        match self {
            Self::JobAccepted(_) | Self::JobEnded(_) | Self::JobSteered(_) => None,
            Self::TaskChanged(event) => Some(event.status.target.clone()),
            Self::CsrJudged(event) => event.csr.node.clone(),
        }
    }
}

/// What a user can ask of a job that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// Start no further task.
    Pause,
    /// Continue. The failures so far no longer count against the failure budget.
    Resume,
    /// Run the failed tasks again.
    Retry,
    /// End every task.
    Cancel,
}

display_as_serialized!(Action);

/// The record of one [`Action`] on a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    /// What was asked for.
    pub action: Action,
    /// When it was asked for.
    pub at: Timestamp,
    /// The user's name. [`Event::is_verified`] says whether it is more than the client's word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The reason, if the coordinator took the action by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The data of [`Body::JobSteered`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteerEvent {
    /// The job's id.
    pub job: JobId,
    /// The name of the job's cluster.
    pub cluster: ClusterName,
    /// The number of this action within the job, from 1.
    pub sequence: usize,
    /// The action, and who asked for it.
    #[serde(flatten)]
    pub steer: Steer,
}

/// The data of [`Body::CsrJudged`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CsrEvent {
    /// The name of the cluster that has the CSR.
    pub cluster: ClusterName,
    /// The CSR, just after the decision.
    #[serde(flatten)]
    pub csr: Csr,
}

/// The data of [`Body::TaskChanged`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskEvent {
    /// The job's id.
    pub job: JobId,
    /// The name of the job's cluster.
    pub cluster: ClusterName,
    /// The number of this event within the task, from 1.
    pub sequence: u32,
    /// Whether this is the last event of an attempt.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// The milestone that the machine has just reached, if the event is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reached: Option<Milestone>,
    /// The task's status just after the change.
    #[serde(flatten)]
    pub status: TaskStatus,
}

/// The progress of an upload to a host. It is published on core NATS, and is never stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The target's position in the job.
    pub index: usize,
    /// The bytes sent so far.
    pub sent: u64,
    /// The size of the upload in bytes.
    pub total: u64,
}

/// An [`Event`] as it is published. Unlike [`Body`], it can name any kind of job, and says whether
/// its user is verified.
#[derive(Serialize, Deserialize)]
struct EncodedEvent {
    specversion: String,
    id: String,
    source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    time: Timestamp,
    datacontenttype: String,
    #[serde(flatten)]
    body: EncodedBody,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
enum EncodedBody {
    #[serde(rename = "muster.v1.job.accepted")]
    JobAccepted(JobInfo),
    #[serde(rename = "muster.v1.job.ended")]
    JobEnded(JobInfo),
    #[serde(rename = "muster.v1.job.steered")]
    JobSteered {
        #[serde(flatten)]
        steered: Box<SteerEvent>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        verified: bool,
    },
    #[serde(untagged)]
    Other(Body),
}

impl From<Event> for EncodedEvent {
    fn from(event: Event) -> Self {
        let verified = event.is_verified;
        let info = |job| to_job_info(job, event.newer_kind, verified);
        let body = match event.body {
            Body::JobAccepted(job) => EncodedBody::JobAccepted(info(job)),
            Body::JobEnded(job) => EncodedBody::JobEnded(info(job)),
            Body::JobSteered(steered) => EncodedBody::JobSteered { steered, verified },
            other => EncodedBody::Other(other),
        };
        Self {
            specversion: event.specversion,
            id: event.id,
            source: event.source,
            subject: event.subject,
            time: event.time,
            datacontenttype: event.datacontenttype,
            body,
        }
    }
}

impl From<EncodedEvent> for Event {
    fn from(event: EncodedEvent) -> Self {
        let (newer_kind, is_verified) = match &event.body {
            EncodedBody::JobAccepted(job) | EncodedBody::JobEnded(job) => {
                (newer_kind(job), job.verified)
            }
            EncodedBody::JobSteered { verified, .. } => (None, *verified),
            EncodedBody::Other(_) => (None, false),
        };
        let body = match event.body {
            EncodedBody::JobAccepted(job) => Body::JobAccepted(job.into()),
            EncodedBody::JobEnded(job) => Body::JobEnded(job.into()),
            EncodedBody::JobSteered { steered, .. } => Body::JobSteered(steered),
            EncodedBody::Other(body) => body,
        };
        Self {
            specversion: event.specversion,
            id: event.id,
            source: event.source,
            subject: event.subject,
            time: event.time,
            datacontenttype: event.datacontenttype,
            body,
            newer_kind,
            is_verified,
        }
    }
}

fn newer_kind(job: &JobInfo) -> Option<JobKind> {
    if job.kind.is_in_first_release() {
        return None;
    }
    Some(job.kind.clone())
}

/// Converts a summary, and adds the two facts that a [`JobSummary`] cannot hold.
fn to_job_info(job: JobSummary, newer_kind: Option<JobKind>, is_verified: bool) -> JobInfo {
    let mut job = JobInfo::from(job);
    job.verified = is_verified;
    if let Some(kind) = newer_kind {
        job.kind = kind;
    }
    job
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::job::Job;

    #[test]
    fn an_event_keeps_a_kind_that_this_build_does_not_know() {
        let job = Job::example(&JobKind::Join).unwrap();
        let mut info = JobInfo::new("j1".parse().unwrap(), &job, Timestamp::UNIX_EPOCH);
        info.kind = JobKind::Unknown("Repaint".to_owned());

        let published = json!(Event::job_ended(Timestamp::UNIX_EPOCH, info.clone()));
        assert_eq!(published["type"], "muster.v1.job.ended");
        assert_eq!(published["data"]["kind"], "Repaint");

        let event: Event = serde_json::from_value(published.clone()).unwrap();
        assert!(matches!(&event.body, Body::JobEnded(job) if job.kind.to_string() == "Nodes"));
        assert_eq!(event.job_info(), Some(info));
        assert_eq!(json!(event), published);
    }

    #[test]
    fn an_event_keeps_whether_its_user_is_verified() {
        let job = Job::example(&JobKind::Join).unwrap();
        let mut info = JobInfo::new("j1".parse().unwrap(), &job, Timestamp::UNIX_EPOCH);
        info.verified = true;
        let steered = json!({"job": "j1", "cluster": "a", "sequence": 1, "action": "pause", "at": info.created});

        for event in [
            Event::job_steered(serde_json::from_value(steered).unwrap(), true),
            Event::job_accepted(info.created, info),
        ] {
            let published = json!(event);
            assert_eq!(published["data"]["verified"], true);
            assert_eq!(serde_json::from_value::<Event>(published).unwrap(), event);
        }
    }
}
