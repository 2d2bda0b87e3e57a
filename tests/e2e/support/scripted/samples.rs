//! The made-up cluster and machines that scripted agents report.

use muster_messages::host::{Machine, NodeState};
use muster_messages::job::Method;
use muster_messages::nodes::NodeList;
use muster_messages::value::{ClusterName, HostKey};
use muster_messages::wire;

/// The UID that a scripted cluster agent announces, unless it is given another.
pub(crate) const CLUSTER_UID: &str = "0c5e1d3a-7b42-4f60-9a18-2d6f4e8b1c07";

/// Returns the SSH key of every made-up machine.
pub(crate) fn host_key() -> HostKey {
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
        .parse()
        .unwrap()
}

/// Returns a machine as a site agent would have read it. Each name has its own machine id.
pub(crate) fn machine(name: &str) -> Machine {
    Machine {
        name: name.parse().unwrap(),
        machine_id: machine_id(name),
        host_key: host_key(),
        hostname: name.to_owned(),
        addresses: Vec::new(),
        method: Method::Kubeadm,
        version: "v1.34.3".to_owned(),
    }
}

/// Returns the Ready Node of [`machine`] with this name.
pub(crate) fn ready_node(name: &str) -> NodeState {
    NodeState {
        name: name.to_owned(),
        is_edge: false,
        uid: format!("uid-{name}"),
        machine_id: machine_id(name),
        not_ready: None,
    }
}

pub(super) fn empty_node_list(cluster: &ClusterName) -> NodeList {
    NodeList {
        cluster: cluster.clone(),
        kurl_enabled: None,
        ha: None,
        warnings: Vec::new(),
        nodes: Vec::new(),
        next: None,
    }
}

fn machine_id(name: &str) -> String {
    wire::sha256_hex(name.as_bytes())[..32].to_owned()
}
