//! The questions that the coordinator asks a cluster agent outside any job, and their answers.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::site_stats::SiteReport;
use crate::api::nodes::NodesRequest;
use crate::host::NodeState;
use crate::job::{JoinSettings, LogSource};
use crate::value::{Address, ClusterName, JobId, Managed, NodeName, SiteName};

/// A [`Query`] or a [`NodeQuery`] for one cluster, which the coordinator signs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignedQuery<Q = Query> {
    /// The name of the cluster whose agent is asked.
    pub cluster: ClusterName,
    /// The cluster that the query is about, if it is one that `cluster` manages.
    pub managed: Option<Managed>,
    /// When the query stops being valid.
    pub expires: Timestamp,
    /// What is asked.
    pub question: Q,
}

/// What the coordinator can ask a cluster agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// The cluster's preflight checks, for a join of this many hosts with these settings.
    Checks(Box<JoinSettings>, usize),
    /// A page of the kubelets' pending CSRs, from this position.
    PendingCsrs(u64),
    /// A page of the nodes.
    Nodes(NodesRequest),
    /// The UID of the namespace kube-system.
    Identity,
    /// A [`ReadyNode`] for each of these Nodes that is Ready, read from the API server itself.
    Ready(Vec<NodeName>),
    /// The health of the cluster, and of those that it manages.
    Clusters,
    /// The [`LogLocations`] of these Nodes, and of a workload cluster's machines.
    Whereabouts(Vec<NodeName>),
}

/// What the coordinator can ask a cluster agent that is newer than the first release.
///
/// The released [`Query`] can't gain variants. An agent that does not know one of these answers that
/// it needs an upgrade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NodeQuery {
    /// A [`FleetPage`](crate::fleet::FleetPage) of Nodes, each as its name and a
    /// [`NodeObject`](crate::fleet::NodeObject).
    Objects {
        /// The first name of the page.
        from: Option<NodeName>,
    },
    /// A map from each of these Nodes to the site in its label, for those that have one.
    LabeledSites {
        /// The Nodes' names.
        nodes: Vec<NodeName>,
    },
    /// A map from each of these names that a Node has to its [`NodeObject`](crate::fleet::NodeObject).
    Named {
        /// The Nodes' names.
        nodes: Vec<NodeName>,
    },
    /// Passes on a site's readings. The answer is the set of its nodes that it is to measure.
    SiteStats {
        /// The site's nodes and readings.
        report: SiteReport,
    },
    /// Sets a Node's site label. The answer is empty.
    SetSiteLabel {
        /// The Node's name.
        node: NodeName,
        /// The Node's UID.
        uid: String,
        /// The label's value.
        site: SiteName,
    },
    /// The [`ServiceStatus`] of a Node that a job has taken out of service, if the Node exists.
    ServiceStatus {
        /// The UID of the cluster that is meant. The agent of any other refuses the query.
        cluster_uid: String,
        /// The Node's name.
        node: NodeName,
        /// The job.
        job: JobId,
    },
    /// Lifts a Node's cordon, if it is temporary and still has this owner. The answer is empty.
    Uncordon {
        /// The UID of the cluster that is meant. The agent of any other refuses the query.
        cluster_uid: String,
        /// The Node's name.
        node: NodeName,
        /// The owner that [`ServiceStatus::cordon_owner`] has named.
        owner: String,
    },
}

/// Whether a Node is back in service after a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServiceStatus {
    /// Whether the Node is Ready.
    pub is_ready: bool,
    /// The owner of its cordon, if that is a temporary one of the job.
    pub cordon_owner: Option<String>,
}

/// A Node that is Ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadyNode {
    /// The Node's identity.
    pub node: NodeState,
    /// The addresses that it reports.
    pub addresses: Vec<IpAddr>,
    /// Whether a CSR of its kubelet has no certificate yet. It is also set if CSRs cannot be read.
    pub awaits_certificate: bool,
}

/// Where a cluster's logs can be collected from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogLocations {
    /// The UID of the namespace kube-system, if the cluster can be reached.
    pub uid: Option<String>,
    /// The address of each Node that was asked about.
    pub addresses: BTreeMap<NodeName, Address>,
    /// A workload cluster's machines, load balancer and API.
    pub parts: Vec<LogSource>,
}
