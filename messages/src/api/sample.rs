//! Samples: agents' measurements of nodes and clusters. They are published on core NATS, and are
//! never stored.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::value::ids::HEARTBEAT;
use crate::value::{ClusterName, Period, SiteName, display_as_serialized};

/// The header that holds the encoded [`Sample`], for Muster. The body has the same as Prometheus
/// text, for subscribers.
///
/// This way, Muster needs no parser for that text, and serves no series that it does not know.
pub const HEADER: &str = "Muster-Sample";

/// Starts the `agent` of a sample that a site's agent has measured.
const SITE_AGENT_PREFIX: &str = "site:";

/// One agent's measurement of one node or cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The name of the cluster.
    pub cluster: ClusterName,
    /// The agent's name, or [`Sample::site_as_agent`].
    pub agent: String,
    /// The time until the agent's next sample.
    pub interval: Period,
    /// What was measured.
    pub about: About,
}

impl Sample {
    /// The longest interval that an agent may use.
    pub const LONGEST_INTERVAL: Period = Period::minutes(10);

    /// Returns how long a reading stays current, so that no other agent replaces it.
    ///
    /// It is long enough for one sample to be lost.
    pub fn currency_of(interval: Period) -> Duration {
        interval.min(Self::LONGEST_INTERVAL).duration() * 5 / 2
    }

    /// Returns the `agent` of the samples that a cluster agent publishes for `site`.
    ///
    /// Their route is [`Via::Node`], since the first release can decode no new one.
    pub fn site_as_agent(site: &SiteName) -> String {
        format!("{SITE_AGENT_PREFIX}{site}")
    }

    /// Returns whether a site's agent has measured this, and not a node agent or a cluster agent.
    pub fn is_from_site(&self) -> bool {
        self.agent.starts_with(SITE_AGENT_PREFIX)
    }

    /// Returns how long the sample is shown.
    ///
    /// It is long enough for another agent to notice that the sender has stopped, and to take over.
    pub fn lifetime(&self) -> Duration {
        Self::currency_of(self.interval) + HEARTBEAT.duration() * 3
    }
}

/// The content of a [`Sample`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum About {
    /// A sample of one node.
    Node(Box<NodeSample>),
    /// A sample of the cluster as a whole.
    Cluster(ClusterSample),
}

/// The measurements of a cluster as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterSample {
    /// Whether its Nodes can be read.
    pub is_up: bool,
    /// How many of the kubelets' CSRs are pending, if they can be read.
    pub pending_csrs: Option<usize>,
    /// When its CA and the agent's client certificate expire.
    pub certificates: BTreeMap<String, Timestamp>,
}

/// The measurements of one node.
///
/// A node agent sends no `facts`. A cluster agent sends no `reading` of a node that has its own
/// agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSample {
    /// The Node's name.
    pub node: String,
    /// Its site, as far as the sender knows.
    pub site: SiteName,
    /// What the API server says.
    pub facts: Option<Facts>,
    /// What its kubelet says.
    pub reading: Option<Reading>,
}

/// What the API server says of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// Its kubelet's version.
    pub kubelet_version: String,
    /// Whether the control plane hears from it.
    pub connected: bool,
    /// Whether it is a control-plane node.
    pub primary: bool,
    /// Whether it is not cordoned.
    pub schedulable: bool,
    /// The Node's conditions. `None` stands for Unknown.
    pub conditions: BTreeMap<String, Option<bool>>,
    /// The Node's capacity.
    pub capacity: Resources<Option<f64>>,
    /// What pods may use.
    pub allocatable: Resources<Option<f64>>,
    /// The pods that are bound to it and have not ended, if pods can be read.
    pub pods: Option<u32>,
}

impl Facts {
    /// Returns whether the Node's Ready condition is True.
    pub fn is_ready(&self) -> bool {
        self.conditions.get("Ready") == Some(&Some(true))
    }
}

/// One value for each resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources<T> {
    /// CPU, in cores.
    pub cpu: T,
    /// Memory, in bytes.
    pub memory: T,
    /// The number of pods.
    pub pods: T,
    /// The kubelet's file system, in bytes.
    pub disk: T,
}

/// The result of one attempt to read a kubelet's stats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The route by which the kubelet was read.
    pub via: Via,
    /// When the attempt ended.
    pub time: Timestamp,
    /// How long it took.
    pub seconds: f64,
    /// When the kubelet's serving certificate expires, on the routes that see it.
    pub certificate_expires: Option<Timestamp>,
    /// The usage, or why it could not be read.
    pub outcome: Result<Usage, Trouble>,
}

impl Reading {
    /// Returns whether this reading replaces one that is still current.
    ///
    /// A node agent's failed reading does not hide a cluster agent's reading.
    pub fn replaces(&self, current: &Self) -> bool {
        self.outcome.is_ok() || self.via != Via::Node || current.via == Via::Node
    }
}

/// A route to a kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// On the node itself: by a node agent, or by the site's agent over SSH.
    Node,
    /// From the cluster agent, straight to the kubelet.
    Direct,
    /// From the cluster agent, through the API server.
    Proxy,
}

display_as_serialized!(Via);

/// What a kubelet says is in use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The amount in use. For memory, that is the working set.
    pub used: Resources<Result<f64, Reason>>,
    /// The memory capacity less the working set.
    pub memory_free: Option<f64>,
    /// The size of its file system.
    pub disk_capacity: Option<f64>,
    /// The free space that can be written to.
    pub disk_free: Option<f64>,
}

/// Why a figure is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// The stable name of the cause.
    pub reason: Reason,
    /// The cause and the fix.
    pub message: String,
}

/// The stable name of the reason why a figure is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// No connection was made.
    Unreachable,
    /// No whole answer came in time.
    Timeout,
    /// The kubelet's certificate is absent or not trusted.
    Tls,
    /// The credentials were refused.
    Forbidden,
    /// The answer is an error, or is not a summary.
    BadReply,
    /// Another node answered.
    WrongNode,
    /// Nobody reads this kubelet.
    Unread,
    /// The summary lacks the figure.
    Missing,
    /// The kubelet took the figure long ago.
    Stale,
    /// The figure can't be true.
    Impossible,
    /// The node's site has no agent online.
    SiteOffline = 11,
    /// The site's agent can't log in to the host, or can't run a command there.
    Ssh,
    /// A reason that a newer agent knows.
    #[serde(other)]
    Other = 10,
}

display_as_serialized!(Reason);
