//! The order to watch for a machine's Node, which both a join and a monitor give.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::value::{Ip, NodeName};

/// Tells the cluster agent to report on a machine's Node and CSRs until its task ends.
///
/// The agent then deletes the task's bootstrap tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchOrder {
    /// The machine to watch for.
    pub subject: Subject,
    /// When the job was accepted.
    pub since: Timestamp,
    /// Whether the task may have been given bootstrap tokens.
    pub tokens: bool,
    /// Whether the task can succeed only if the agent may read CSRs.
    pub needs_csrs: bool,
    /// The limits within which the machine's CSRs are approved. `None` approves nothing.
    pub approval: Option<Approval>,
}

/// The facts by which a machine's Node is recognized.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// Muster is joining the machine, and has read these facts over SSH.
    Probed {
        /// The name that its Node will have.
        name: NodeName,
        /// The content of its `/etc/machine-id`.
        machine_id: String,
    },
    /// The machine joins by other means, and the user has described it.
    Described {
        /// Its address, if the user gave one.
        address: Option<Ip>,
        /// Its name, if the user gave one.
        name: Option<NodeName>,
    },
}

/// The limits within which a machine's CSRs are approved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// The user who may ask for its first client certificate, besides the task's own tokens.
    pub bootstrapper: Option<String>,
    /// The DNS names and IP addresses that its serving certificate may have.
    pub hosts: Vec<String>,
}
