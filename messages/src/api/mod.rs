//! Requests and replies on `muster.v1.api.*`: YAML or JSON in, JSON out.

mod request;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::request::{CsrsRequest, DoctorRequest, JobRequest, ListRequest, PinRequest};
use crate::check::Check;
use crate::document::Problem;
use crate::event::{Event, JobState, Step, TaskState};
use crate::failure::{Code, Failure};
use crate::job::Kind;
use crate::nodes::NodeList;
use crate::stage::Stage;
use crate::task::{Lane, Role};
use crate::transfer::Transfer;
use crate::value::{ClusterName, HostKey, JobId, Managed, NodeName, SiteName};

/// A header on `submit` that does what the job's `idempotencyKey` does, and yields to it.
pub const IDEMPOTENCY_HEADER: &str = "Muster-Idempotency-Key";
/// A header on `submit` by which an embedded command keeps the job to its own agent.
pub const LANE_HEADER: &str = "Muster-Lane";

/// A header on `upload`: the cluster whose agents the manifests are for. The default is `default`.
pub const CLUSTER_HEADER: &str = "Muster-Cluster";
/// A header on `upload` whose body is one encrypted part: the part's `PartId`, in JSON.
pub const PART_HEADER: &str = "Muster-Part";

/// A header on `submit` whose body names a transfer: its records are the job with its first host, then each further host.
pub const TRANSFER_HEADER: &str = "Muster-Transfer";
/// A header that says who is asking, for the job's events.
pub const USER_HEADER: &str = "Muster-User";

/// A reply that reports an error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorReply {
    /// The error.
    pub error: ApiError,
}

/// Why a request was refused.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ApiError {
    /// The stable code.
    pub code: Code,
    /// The cause and the fix.
    pub message: String,
    /// For `request.invalid`: each problem.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

impl ApiError {
    /// An error with no list of problems.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            problems: Vec::new(),
        }
    }
}

impl From<Failure> for ApiError {
    fn from(
        Failure {
            code, message, fix, ..
        }: Failure,
    ) -> Self {
        Self::new(code, format!("{message}; {fix}"))
    }
}

impl From<Vec<Problem>> for ApiError {
    fn from(mut problems: Vec<Problem>) -> Self {
        // The reply must fit one NATS message.
        const LISTED: usize = 1000;
        let message = match &problems[..] {
            [only] => only.to_string(),
            all if all.len() > LISTED => format!(
                "{} problems, of which the first {LISTED} are listed",
                all.len()
            ),
            all => format!("{} problems", all.len()),
        };
        problems.truncate(LISTED);
        Self {
            code: Code::REQUEST_INVALID,
            message,
            problems,
        }
    }
}

/// The reply to `submit`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submitted {
    /// The job, now stored.
    pub job: JobId,
    /// Set when this submission matched a job that was stored before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

/// One line of the reply to `doctor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    /// What was checked, such as `broker` or `cluster prod`.
    pub part: String,
    /// What was found.
    #[serde(flatten)]
    pub check: Check,
}

/// As much of a list as fits one message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page<T> {
    /// The entries.
    pub items: Vec<T>,
    /// Set when there is more: send it as `from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

/// A job in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSummary {
    /// Its id.
    pub job: JobId,
    /// Its kind.
    pub kind: Kind,
    /// Its cluster.
    pub cluster: ClusterName,
    /// The cluster that is meant, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// Whether it only checks and plans.
    #[serde(default, rename = "dryRun", skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Where it stands.
    pub state: JobState,
    /// When it was accepted.
    pub created: Timestamp,
    /// When its last task ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// How many targets it has.
    pub targets: usize,
    /// How many of them are in each state.
    pub counts: BTreeMap<TaskState, usize>,
    /// Who submitted it, in their own words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Why it is paused, while it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    /// When its tasks expire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// The UID of its cluster's kube-system namespace, once that is known.
    #[serde(
        default,
        rename = "clusterUid",
        skip_serializing_if = "Option::is_none"
    )]
    pub cluster_uid: Option<String>,
    /// Set for the job of an embedded command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<Lane>,
}

/// One item of the reply to `keys`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoleKey {
    /// The role.
    #[serde(flatten)]
    pub role: Role,
    /// The key that its latest agent had, to which secrets can be encrypted while it is offline.
    pub key: String,
}

/// The reply to `status`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobStatus {
    /// The job in brief.
    #[serde(flatten)]
    pub summary: JobSummary,
    /// Its tasks, in the job's order.
    pub tasks: Vec<TaskStatus>,
    /// Set when there are more tasks: send it as `from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

/// Where one target stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskStatus {
    /// The target's name, else its address.
    pub target: String,
    /// Its position in the job, from 0.
    pub index: usize,
    /// Its site.
    pub site: SiteName,
    /// The task's state.
    pub state: TaskState,
    /// Counts tries from 1.
    pub attempt: u32,
    /// In a job with waves: the one that it was taken into. The canary is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wave: Option<u32>,
    /// The step that it is at, or ended at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// The furthest stage that its machine has been seen at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// What is going on, in words.
    pub message: String,
    /// The Node's name, once it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    /// Whether the task has begun to change the host or its Node.
    pub changed: bool,
    /// When an agent first took it up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// Why it did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The checks that did not pass; in a dry run, all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// In a dry run: what a real one would do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<String>,
    /// The result of a `Nodes` job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<Box<NodeList>>,
    /// The result of a `HostKeys` job.
    #[serde(default, rename = "hostKey", skip_serializing_if = "Option::is_none")]
    pub host_key: Option<HostKey>,
    /// The results of an `Apply` or a `Logs` job, for `download`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Transfer>,
}

/// The reply to `watch`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventPage {
    /// The job's events, oldest first.
    pub events: Vec<Event>,
    /// Send it as `from` for the events after these.
    pub next: u64,
    /// Whether the job has ended and no event is left.
    pub ended: bool,
}

/// One item of the reply to `userdata`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedUserData {
    /// The machine's position in the job.
    pub index: usize,
    /// Its user-data, encrypted to the job's recipient.
    pub sealed: String,
}

/// One role of one agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    /// The agent's name.
    pub agent: String,
    /// The role.
    #[serde(flatten)]
    pub role: Role,
    /// Whether its heartbeats are arriving.
    pub online: bool,
    /// Whether it is part of one command, and runs only that command's job.
    pub embedded: bool,
    /// When its last heartbeat came.
    pub last_seen: Timestamp,
    /// How many tasks it has in hand.
    pub tasks: usize,
    /// Its version.
    pub version: String,
    /// For the cluster role: the UID of kube-system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// The key to which credentials and inputs for this role are encrypted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealing_key: Option<String>,
}
