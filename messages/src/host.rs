//! What is known of a machine and of its Node.

use std::num::NonZeroU16;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::failure::{Code, Failure};
use crate::job::{Method, Reach};
use crate::task::TaskId;
use crate::value::{
    Address, ClusterName, CredentialName, HostKey, Managed, NodeName, SiteName, UserName,
};

/// What a site's agent found on a host, over a verified connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// The name that its Node has or will have.
    pub name: NodeName,
    /// The content of /etc/machine-id, which its Node also reports. Empty in a record just pinned to a new key.
    pub machine_id: String,
    /// The SSH key that it proved to hold.
    pub host_key: HostKey,
    /// Its own name, in lower case.
    pub hostname: String,
    /// Its own IP addresses.
    pub addresses: Vec<String>,
    /// How it is joined.
    pub method: Method,
    /// The version of keadm or kubeadm.
    pub version: String,
}

impl Machine {
    /// What its serving certificate may name: what was read over SSH, and what the user gave.
    pub fn certifiable(&self, given: &Address) -> Vec<String> {
        [
            self.name.to_string(),
            self.hostname.clone(),
            given.to_string(),
        ]
        .into_iter()
        .chain(self.addresses.clone())
        .collect()
    }

    /// The failure for a machine whose id `holder` has too.
    pub fn id_is_held_by(&self, holder: &str) -> Failure {
        Failure::new(
            Code::HOST_MACHINE_ID_TAKEN,
            format!(
                "{holder} has the same machine id, {}: this is the same host, or a clone",
                self.machine_id
            ),
            "on a clone, run `rm -f /etc/machine-id /var/lib/dbus/machine-id && systemd-machine-id-setup`",
        )
    }
}

/// How a host is reached. Sites reuse addresses, so this is not an identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// The site whose agents reach it.
    pub site: SiteName,
    /// Its address there.
    pub address: Address,
    /// Its SSH port, if the job gave one.
    pub port: Option<NonZeroU16>,
    /// Its SSH user, if the job gave one.
    pub user: Option<UserName>,
    /// The credential's name, if the job gave one.
    pub credential: Option<CredentialName>,
}

impl Route {
    /// All but the address.
    pub fn reach(&self) -> Reach {
        let Self {
            site,
            user,
            port,
            credential,
            ..
        } = self.clone();
        Reach {
            site: Some(site),
            user,
            port,
            credential,
        }
    }
}

/// Binds a Node name in one cluster to one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostRecord {
    /// The cluster's name.
    pub cluster: ClusterName,
    /// The cluster that it has joined, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The UID of the cluster's kube-system namespace.
    pub cluster_uid: String,
    /// The machine.
    #[serde(flatten)]
    pub machine: Machine,
    /// How it is reached.
    #[serde(flatten)]
    pub route: Route,
    /// Whether its CSRs are approved, also after its join.
    pub approves_csrs: bool,
    /// The task that reserved the name.
    pub reserved_by: TaskId,
    /// Set once its Node has been Ready.
    pub joined: Option<Joined>,
}

impl HostRecord {
    /// The key that the host must show. A record that a failed join left binds nobody.
    pub fn pinned_key(&self) -> Option<&HostKey> {
        (self.joined.is_some() || self.machine.machine_id.is_empty())
            .then_some(&self.machine.host_key)
    }
}

/// Proof that a host's Node has been Ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Joined {
    /// The Node's UID.
    pub node_uid: String,
    /// When it was first seen Ready.
    pub at: Timestamp,
}

/// A Node as the API server has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    /// Its name.
    pub name: String,
    /// Whether it is a KubeEdge node, which makes no CSRs.
    pub is_edge: bool,
    /// Its UID.
    pub uid: String,
    /// The machine id that it reports; empty until it does.
    pub machine_id: String,
    /// Why it is not Ready; `None` when it is.
    pub not_ready: Option<String>,
}

impl NodeState {
    /// Whether this is the Node of the machine with this id.
    pub fn is_of(&self, machine_id: &str) -> bool {
        !machine_id.is_empty() && self.machine_id == machine_id
    }
}
