//! Identifiers of tasks, and of the queues and roles that they go to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ClusterName, JobId, Period, SiteName};

/// How often an agent sends a heartbeat for each of its roles.
pub const HEARTBEAT: Period = Period::seconds(5);

/// Identifies the task for one target of a job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskId {
    /// The job that the task belongs to.
    pub job: JobId,
    /// The target's position in the job, from 0.
    pub target: usize,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.job, self.target)
    }
}

/// Identifies one attempt at a task. A task gets a new attempt when its agent stops or fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    /// The task that is attempted.
    pub task: TaskId,
    /// The attempt's number, from 1.
    pub number: u32,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.task, self.number)
    }
}

/// The cluster or site that an agent works for. Several agents may have the same role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "role", content = "name", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// A cluster agent, which holds the cluster's kubeconfig.
    Cluster(ClusterName),
    /// A site agent, which holds the SSH credentials for the site's hosts.
    Site(SiteName),
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster(name) => write!(f, "cluster {name}"),
            Self::Site(name) => write!(f, "site {name}"),
        }
    }
}

/// Limits a job to one group of agents. Subjects, headers and JSON call it a "lane".
///
/// All agents of a service share one scope. An embedded command has a private one, so that two
/// commands on one NATS server do not take each other's tasks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct QueueScope(pub(crate) String);

impl QueueScope {
    /// Returns the scope of every agent that runs as a service.
    pub fn shared() -> Self {
        Self("shared".to_owned())
    }

    /// Returns the private scope that is named after a random number.
    pub fn numbered(number: u128) -> Self {
        Self(format!("{number:x}"))
    }

    /// Returns whether this is [`QueueScope::shared`].
    pub fn is_shared(&self) -> bool {
        *self == Self::shared()
    }
}

impl TryFrom<String> for QueueScope {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_alphanumeric = text.chars().all(|c| c.is_ascii_alphanumeric());
        if is_alphanumeric && (1..=32).contains(&text.len()) {
            Ok(Self(text))
        } else {
            Err("a lane's name is up to 32 letters and digits")
        }
    }
}

impl fmt::Display for QueueScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The place where tasks wait for the agents of one role. Each queue is one JetStream consumer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Queue {
    /// The group of agents that pull from the queue.
    pub lane: QueueScope,
    /// The role of those agents.
    pub role: Role,
}
