//! What agents report while they follow a machine into a cluster, and their calls about renewals.
//!
//! The cluster agent *watches* the machine's Node and CSRs. For a `Monitor` job, the site agent
//! also *probes* the machine's ports.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::stage::{Csr, Milestone};
use crate::check::Check;
pub use crate::compat::watch::*;
use crate::failure::Failure;
use crate::host::NodeState;
pub use crate::job::watch_order::{Approval, Subject, WatchOrder};
use crate::value::{ClusterName, NodeName};

/// The cluster agent's report on a machine that it watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observation {
    /// The present state of the machine's Node and CSRs.
    Seen(NodeObservation),
    /// The API server does not answer, for this reason. The watch goes on.
    Blind(String),
    /// The watch cannot do what the task needs.
    Refused(Failure),
}

/// The state of a machine's Node and CSRs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeObservation {
    /// The machine's Node, if it exists.
    pub node: Option<NodeState>,
    /// Its latest CSRs, oldest first, or `None` if the agent may not read CSRs.
    pub csrs: Option<Vec<Csr>>,
    /// Warnings, such as that two Nodes have the machine's address.
    pub doubts: Vec<Check>,
}

/// What a probe has found out about a machine. The coordinator stores it for both agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProbeFindings {
    /// Names from reverse DNS and from the assisted service.
    ///
    /// They help to find the machine's CSRs, and are never a reason to approve one.
    pub names: Vec<String>,
    /// Whether the machine's kubelet has answered.
    pub has_kubelet: bool,
    /// Whether it has run the assisted service. If so, no Node from before the job is its own.
    pub is_installing: bool,
    /// The probe's own record of what it has passed on from that service.
    pub memory: String,
    /// Warnings, such as that the service refuses the token.
    pub doubts: Vec<Check>,
}

/// A probe's report on a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probed {
    /// All that the probe knows now.
    pub clues: ProbeFindings,
    /// What the assisted service has said since the previous report.
    pub notes: Vec<Milestone>,
}

/// A cluster agent's call about a joined node's CSR, which belongs to no job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RenewalCall {
    /// Asks for a signed [`Mandate`]. Only a host that was joined with CSR approval has one.
    Mandate {
        /// The UID of the cluster's kube-system namespace.
        cluster_uid: String,
        /// The Node's name.
        name: NodeName,
    },
    /// Reports that the agent has approved this CSR, or has found the rule that it breaks.
    Verdict(ClusterName, Box<Csr>),
}

/// The coordinator's signed permission to approve a Node's certificate renewals.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mandate {
    /// The UID of the Node that the host was joined as.
    pub node_uid: String,
    /// The DNS names and IP addresses that its serving certificate may have.
    pub hosts: Vec<String>,
    /// When the permission stops being valid.
    pub expires: Timestamp,
}
