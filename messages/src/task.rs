//! Tasks: one target's share of a job, as an agent gets it.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::check::Waiver;
use crate::failure::{Code, Failure};
use crate::job::{
    ApplySettings, Blank, Host, JoinSettings, LeaveSettings, LogSource, LogsSettings, Member,
    RenderSettings,
};
use crate::nodes::NodesRequest;
use crate::transfer::Transfer;
use crate::value::{Address, ClusterName, Ip, JobId, Managed, NodeName, Selector, SiteName};
use crate::watch::WatchOrder;

/// Identifies a task.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskId {
    /// The job.
    pub job: JobId,
    /// The target's position in the job.
    pub target: usize,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.job, self.target)
    }
}

/// Identifies one try at a task.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    /// The task.
    pub task: TaskId,
    /// Counts from 1.
    pub number: u32,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.task, self.number)
    }
}

/// A duty that an agent takes on. Several agents may have the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "role", content = "name", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Holds a cluster's kubeconfig.
    Cluster(ClusterName),
    /// Holds a site's SSH credentials.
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

/// Keeps a job to one group of agents. A service's agents share one lane; an embedded command has its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Lane(String);

impl Lane {
    /// The lane of every agent that runs as a service.
    pub fn shared() -> Self {
        Self("shared".to_owned())
    }

    /// The lane for one job alone. The same job on the same cluster gets the same lane.
    pub fn private(job: &crate::job::Job) -> Self {
        Self(job.digest()[..16].to_owned())
    }

    /// The lane that follows from a random number.
    pub fn numbered(number: u128) -> Self {
        Self(format!("{number:x}"))
    }

    /// Whether this is [`Lane::shared`].
    pub fn is_shared(&self) -> bool {
        *self == Self::shared()
    }
}

impl TryFrom<String> for Lane {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let accepted =
            (1..=32).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric());
        if accepted {
            Ok(Self(text))
        } else {
            Err("a lane's name is up to 32 letters and digits")
        }
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where tasks wait for agents. Each queue is one JetStream consumer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Queue {
    /// The lane.
    pub lane: Lane,
    /// The role whose agents pull from it.
    pub role: Role,
}

/// What the coordinator signs and an agent runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Which task and which try.
    pub attempt: Attempt,
    /// Whom it is for.
    pub queue: Queue,
    /// When it stops being valid.
    pub expires: Timestamp,
    /// The cluster's name.
    pub cluster: ClusterName,
    /// The cluster to work on, if it is one that `cluster` manages.
    pub managed: Option<Managed>,
    /// The UID of the cluster's kube-system namespace.
    pub cluster_uid: String,
    /// Whether it must change nothing.
    pub dry_run: bool,
    /// The checks that may fail.
    pub waive: Vec<Waiver>,
    /// A credential that the CLI encrypted to the site's key.
    pub sealed_credential: Option<String>,
    /// What to do.
    pub work: Work,
}

/// What a task asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Work {
    /// For a site: join a host.
    Join(Box<JoinOrder>),
    /// For a site, or for a cluster if the host is unreachable: take a node out.
    Leave(Box<LeaveOrder>),
    /// For a cluster: report on a machine's Node and CSRs. It takes no claim.
    Watch(Box<WatchOrder>),
    /// For a cluster: make a machine's user-data.
    Render(Box<RenderOrder>),
    /// For a cluster: list its nodes.
    Nodes {
        /// Which of them.
        selector: Selector,
    },
    /// For a cluster: apply objects.
    Apply(Box<ApplyOrder>),
    /// For a site or a cluster: collect logs.
    Logs(Box<LogsOrder>),
    /// For a site: read a host's SSH key.
    Scan {
        /// The host.
        host: Box<Host>,
        /// Whether any key will do, even if another is expected.
        replace: bool,
    },
    /// For a site: probe a machine until it has joined. It takes no claim.
    Probe {
        /// The machine's address.
        address: Ip,
    },
    /// A kind that a newer coordinator knows.
    #[serde(other)]
    Unknown,
}

/// All that a site needs to join one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinOrder {
    /// The host.
    pub host: Host,
    /// How to join it.
    pub settings: JoinSettings,
    /// How many hosts the job has.
    pub hosts: usize,
}

/// All that a cluster's agent needs for one machine's user-data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenderOrder {
    /// The machine.
    pub machine: Blank,
    /// What it has in common with the job's others.
    pub settings: RenderSettings,
}

/// All that a cluster's agent needs to apply a job's objects to one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplyOrder {
    /// The objects, encrypted to its key.
    pub uploads: Vec<Transfer>,
    /// How they are applied.
    pub settings: ApplySettings,
}

/// All that an agent needs to collect from one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogsOrder {
    /// The source.
    pub source: LogSource,
    /// How much is collected.
    pub settings: LogsSettings,
    /// For the API: the Nodes whose objects and events are wanted.
    pub nodes: Vec<NodeName>,
}

/// All that an agent needs to take one node out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaveOrder {
    /// The node.
    pub member: Member,
    /// How it leaves.
    pub settings: LeaveSettings,
    /// When the job was accepted.
    pub since: Timestamp,
}

impl LeaveOrder {
    /// The refusal for a node that has the name now, but did not when the job was accepted.
    pub fn replaced(name: &str) -> Failure {
        let fix = "if the new node is to leave too, submit a new job";
        Failure::new(
            Code::NODE_REPLACED,
            format!("{name} has joined since this job was accepted"),
            fix,
        )
    }
}

/// Asks a cluster's agent a question, outside any job. The coordinator signs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Examination {
    /// The cluster's name.
    pub cluster: ClusterName,
    /// The cluster that is meant, if it is one that `cluster` manages.
    pub managed: Option<Managed>,
    /// When it stops being valid.
    pub expires: Timestamp,
    /// The question.
    pub question: Question,
}

/// The content of an [`Examination`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// The cluster's checks, for a join of this many hosts with these settings.
    Checks(Box<JoinSettings>, usize),
    /// A page of the kubelets' pending CSRs, from this position.
    PendingCsrs(u64),
    /// A page of the nodes.
    Nodes(NodesRequest),
    /// The UID of kube-system.
    Identity,
    /// The [`ReadyNode`] of each of these Nodes that is Ready, read afresh.
    Ready(Vec<NodeName>),
    /// The health of the cluster, and of those that it manages.
    Clusters,
    /// The [`Whereabouts`] of these Nodes, and of a workload cluster's parts.
    Whereabouts(Vec<NodeName>),
}

/// A Node that is Ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadyNode {
    /// Its identity.
    pub node: crate::host::NodeState,
    /// The addresses that it reports.
    pub addresses: Vec<std::net::IpAddr>,
    /// Whether a CSR of its kubelet has no certificate, or that can't be told.
    pub awaits_certificate: bool,
}

/// What a cluster knows of where logs are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    /// The UID of kube-system, if the cluster can be reached.
    pub uid: Option<String>,
    /// The Nodes' addresses.
    pub addresses: std::collections::BTreeMap<NodeName, Address>,
    /// A workload cluster's parts.
    pub parts: Vec<LogSource>,
}
