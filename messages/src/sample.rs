//! Samples: what agents see of nodes and clusters. They travel on core NATS and are never stored.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::call::HEARTBEAT;
use crate::event::display_as_serialized;
use crate::value::{ClusterName, Period, SiteName};

/// A sample's body is Prometheus text, for anyone. This header holds the [`Sample`] itself, for Muster.
pub const HEADER: &str = "Muster-Sample";

/// One agent's word on one node or cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The cluster.
    pub cluster: ClusterName,
    /// The agent's name.
    pub agent: String,
    /// When the next one is due.
    pub interval: Period,
    /// The content.
    pub about: About,
}

impl Sample {
    /// The longest interval.
    pub const LONGEST_INTERVAL: Period = Period::minutes(10);

    /// How long a reading stands before another agent may replace it. One lost sample changes nothing.
    pub fn currency_of(interval: Period) -> Duration {
        interval.min(Self::LONGEST_INTERVAL).duration() * 5 / 2
    }

    /// How long it is shown. That gives another agent time to notice a silent one, and to take over.
    pub fn lifetime(&self) -> Duration {
        Self::currency_of(self.interval) + HEARTBEAT.duration() * 3
    }
}

/// The content of a [`Sample`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum About {
    /// A node.
    Node(Box<NodeSample>),
    /// The cluster as a whole.
    Cluster(ClusterSample),
}

/// A cluster as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterSample {
    /// Whether its Nodes can be read.
    pub is_up: bool,
    /// How many of the kubelets' CSRs are pending, if they can be read.
    pub pending_csrs: Option<usize>,
    /// When its CA and the agent's client certificate expire.
    pub certificates: BTreeMap<String, Timestamp>,
}

/// A node. The node role has no facts, and the cluster role has no reading of a node that reports for itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSample {
    /// Its name.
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
    /// `None` for Unknown.
    pub conditions: BTreeMap<String, Option<bool>>,
    /// What it has.
    pub capacity: Resources<Option<f64>>,
    /// What pods may use.
    pub allocatable: Resources<Option<f64>>,
    /// The pods that are bound to it and have not ended, if pods can be read.
    pub pods: Option<u32>,
}

impl Facts {
    /// Whether its Ready condition is True.
    pub fn is_ready(&self) -> bool {
        self.conditions.get("Ready") == Some(&Some(true))
    }
}

/// One value for each resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources<T> {
    /// In cores.
    pub cpu: T,
    /// In bytes.
    pub memory: T,
    /// A count.
    pub pods: T,
    /// The kubelet's file system, in bytes.
    pub disk: T,
}

/// One try at a kubelet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The route.
    pub via: Via,
    /// When it ended.
    pub time: Timestamp,
    /// How long it took.
    pub seconds: f64,
    /// When the kubelet's serving certificate expires, on the routes that see it.
    pub certificate_expires: Option<Timestamp>,
    /// What came of it.
    pub outcome: Result<Usage, Trouble>,
}

impl Reading {
    /// Whether it takes the place of one that is still current. A node's failure to read itself hides nothing.
    pub fn replaces(&self, current: &Self) -> bool {
        self.outcome.is_ok() || self.via != Via::Node || current.via == Via::Node
    }
}

/// A route to a kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// An agent on the node itself.
    Node,
    /// From the cluster's agent.
    Direct,
    /// From the cluster's agent, through the API server.
    Proxy,
}

display_as_serialized!(Via);

/// What a kubelet says is in use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Memory is the working set.
    pub used: Resources<Result<f64, Reason>>,
    /// Its capacity less its working set.
    pub memory_free: Option<f64>,
    /// The size of its file system.
    pub disk_capacity: Option<f64>,
    /// What of that can be written.
    pub disk_free: Option<f64>,
}

/// Why a figure is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// One of a few words.
    pub reason: Reason,
    /// The cause and the fix.
    pub message: String,
}

/// Why a figure is unknown, in a word.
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
    /// A reason that a newer agent knows.
    #[serde(other)]
    Other,
}

display_as_serialized!(Reason);
