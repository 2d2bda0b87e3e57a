//! How agents follow a machine, and what they tell the coordinator of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::check::Check;
use crate::failure::Failure;
use crate::host::NodeState;
use crate::stage::{Csr, Milestone};
use crate::value::{ClusterName, Ip, NodeName};

/// Has the cluster role report on a machine until its task ends, and then delete the task's tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchOrder {
    /// The machine.
    pub subject: Subject,
    /// When the job was accepted.
    pub since: Timestamp,
    /// Whether the task may have been given bootstrap tokens.
    pub tokens: bool,
    /// Whether the task can't succeed without seeing CSRs.
    pub needs_csrs: bool,
    /// Set if its CSRs are to be approved.
    pub approval: Option<Approval>,
}

/// How a machine's Node is recognised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// Muster is joining it, and has read it over SSH.
    Probed {
        /// The name that it was given.
        name: NodeName,
        /// Its machine id.
        machine_id: String,
    },
    /// It joins by other means.
    Described {
        /// Its address, if the user gave one.
        address: Option<Ip>,
        /// Its name, if the user gave one.
        name: Option<NodeName>,
    },
}

/// What a machine's CSRs may ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// Who may ask for its first client certificate, apart from the task's own tokens.
    pub bootstrapper: Option<String>,
    /// The DNS names and IP addresses that its serving certificate may have.
    pub hosts: Vec<String>,
}

/// What the cluster role has to say of a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observation {
    /// How things are.
    Seen(Sighting),
    /// The API server does not answer, for this reason. The watch goes on.
    Blind(String),
    /// The watch can't do what the task needs.
    Refused(Failure),
}

/// A machine's Node and CSRs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// Its Node, while there is one.
    pub node: Option<NodeState>,
    /// Its latest CSRs, oldest first; `None` if they may not be watched.
    pub csrs: Option<Vec<Csr>>,
    /// Warnings, such as that two Nodes have its address.
    pub doubts: Vec<Check>,
}

/// What a site has found out about a machine. The coordinator keeps it for both roles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clues {
    /// Names from reverse DNS and from the assisted service. They help to find CSRs, and never to approve one.
    pub names: Vec<String>,
    /// Whether its kubelet has answered.
    pub has_kubelet: bool,
    /// Whether it has run the assisted service, so that no Node from before the job can be its own.
    pub is_installing: bool,
    /// What the site has passed on from that service, in a form of its own.
    pub memory: String,
    /// Warnings, such as that the service refuses the token.
    pub doubts: Vec<Check>,
}

/// A site's news of a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probed {
    /// All that it knows now.
    pub clues: Clues,
    /// What the assisted service has said since the clues before.
    pub notes: Vec<Milestone>,
}

/// What the cluster role says about a CSR that belongs to no job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RenewalCall {
    /// Asks for a signed [`Mandate`], which a host gets if it was joined with approval.
    Mandate {
        /// The UID of the cluster's kube-system namespace.
        cluster_uid: String,
        /// The Node.
        name: NodeName,
    },
    /// It has approved this CSR, or found the rule that it breaks.
    Verdict(ClusterName, Box<Csr>),
}

/// The coordinator's word that a Node's renewals may be approved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mandate {
    /// The UID of the Node that the host was joined as.
    pub node_uid: String,
    /// The DNS names and IP addresses that its serving certificate may have.
    pub hosts: Vec<String>,
    /// When it stops being valid.
    pub expires: Timestamp,
}
