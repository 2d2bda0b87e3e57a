//! The replies to requests, apart from the status of a job.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::Event;
use crate::check::Check;
use crate::value::JobId;
use crate::value::ids::Role;

/// As much of a list as fits one message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page<T> {
    /// This page's part of the list.
    pub items: Vec<T>,
    /// The `from` of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

/// The reply to `submit`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submitted {
    /// The id of the job, which is stored.
    pub job: JobId,
    /// Whether this submission matched a job that was stored before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

/// The reply to `watch`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventPage {
    /// The job's events, oldest first.
    pub events: Vec<Event>,
    /// The `from` that gives the events after these.
    pub next: u64,
    /// Whether the job has ended and no event is left.
    pub ended: bool,
}

/// One item of the reply to `doctor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    /// What was checked, such as `broker` or `cluster prod`.
    pub part: String,
    /// What was found.
    #[serde(flatten)]
    pub check: Check,
}

/// One item of the reply to `keys`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoleKey {
    /// The role that the key belongs to.
    #[serde(flatten)]
    pub role: Role,
    /// The public key of the role's latest agent. Secrets can be encrypted to it while it is
    /// offline.
    pub key: String,
}

/// One item of the reply to `userdata`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedUserData {
    /// The machine's position in the job.
    pub index: usize,
    /// Its user-data, encrypted to the job's recipient.
    pub sealed: String,
}

/// One item of the reply to `agents`: one role of one agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    /// The agent's name.
    pub agent: String,
    /// The cluster or site that it works for.
    #[serde(flatten)]
    pub role: Role,
    /// Whether its heartbeats are arriving.
    pub online: bool,
    /// Whether it is part of an embedded command, and runs only that command's job.
    pub embedded: bool,
    /// When its last heartbeat arrived.
    pub last_seen: Timestamp,
    /// The number of tasks that it is working on.
    pub tasks: usize,
    /// The version of its binary.
    pub version: String,
    /// For a cluster agent: the UID of the namespace kube-system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// The public key to which credentials and inputs for this role are encrypted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealing_key: Option<String>,
}
