//! The identity of a machine and of its Node, and the host record that binds the two.

use std::num::NonZeroU16;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::failure::{Code, Failure};
use crate::value::ids::TaskId;
use crate::value::method::Method;
use crate::value::ssh_access::SshAccess;
use crate::value::{
    Address, ClusterName, CredentialName, HostKey, Managed, NodeName, SiteName, UserName,
};

/// The identity of a machine, as a site agent has read it over a verified SSH connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    /// The name that its Node has or will have.
    pub name: NodeName,
    /// The content of `/etc/machine-id`, which its Node also reports.
    ///
    /// It is empty in a record that has just been pinned to a new key.
    pub machine_id: String,
    /// The SSH key that it proved to hold.
    pub host_key: HostKey,
    /// Its host name, in lower case.
    pub hostname: String,
    /// Its own IP addresses.
    pub addresses: Vec<String>,
    /// The method by which it is joined.
    pub method: Method,
    /// The version of keadm or kubeadm.
    pub version: String,
}

impl Machine {
    /// Returns the names and addresses that the machine's serving certificate may have.
    ///
    /// They are those that were read over SSH, and the address that the user gave.
    pub fn certifiable(&self, given: &Address) -> Vec<String> {
        let mut names = vec![
            self.name.to_string(),
            self.hostname.clone(),
            given.to_string(),
        ];
        names.extend(self.addresses.iter().cloned());
        names
    }

    /// Returns the failure for a machine that has the same machine id as `holder`.
    pub fn id_is_held_by(&self, holder: &str) -> Failure {
        Failure::new(
            Code::HOST_MACHINE_ID_TAKEN,
            format!(
                "{holder} has the same machine id, {}, so this is the same host or a clone of it",
                self.machine_id
            ),
            "if this host is a clone, run `rm -f /etc/machine-id /var/lib/dbus/machine-id && \
             systemd-machine-id-setup && systemctl restart systemd-journald` on it",
        )
    }
}

/// The site, address and login through which a host is reached.
///
/// Sites reuse addresses, so this does not identify a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// The site whose agents reach it.
    pub site: SiteName,
    /// Its address within the site.
    pub address: Address,
    /// Its SSH port, if the job gave one.
    pub port: Option<NonZeroU16>,
    /// Its SSH user, if the job gave one.
    pub user: Option<UserName>,
    /// The credential's name, if the job gave one.
    pub credential: Option<CredentialName>,
}

impl Route {
    /// Returns the route without its address.
    pub fn reach(&self) -> SshAccess {
        SshAccess {
            site: Some(self.site.clone()),
            user: self.user.clone(),
            port: self.port,
            credential: self.credential.clone(),
        }
    }
}

/// Binds a Node name in one cluster to one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostRecord {
    /// The name of the cluster.
    pub cluster: ClusterName,
    /// The cluster that it has joined, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The UID of the cluster's kube-system namespace.
    pub cluster_uid: String,
    /// The machine's identity.
    #[serde(flatten)]
    pub machine: Machine,
    /// How the machine was reached when it joined.
    #[serde(flatten)]
    pub route: Route,
    /// Whether its CSRs are approved, also after its join.
    pub approves_csrs: bool,
    /// The task that reserved the name.
    pub reserved_by: TaskId,
    /// The proof that its Node has been Ready, once it has.
    pub joined: Option<Joined>,
}

impl HostRecord {
    /// Returns the SSH key that the host must show.
    ///
    /// A record that a failed join has left requires none, so that another machine may take the
    /// name.
    pub fn pinned_key(&self) -> Option<&HostKey> {
        let awaits_new_machine = self.machine.machine_id.is_empty();
        if self.joined.is_none() && !awaits_new_machine {
            return None;
        }
        Some(&self.machine.host_key)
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

/// The identity and health of a Node, as the API server reports them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    /// The Node's name.
    pub name: String,
    /// Whether it is a KubeEdge node, which makes no CSRs.
    pub is_edge: bool,
    /// The Node's UID.
    pub uid: String,
    /// The machine id that it reports; empty until it does.
    pub machine_id: String,
    /// Why it is not Ready; `None` when it is.
    pub not_ready: Option<String>,
}

impl NodeState {
    /// Returns whether this is the Node of the machine with this id.
    pub fn is_of(&self, machine_id: &str) -> bool {
        !machine_id.is_empty() && self.machine_id == machine_id
    }
}
