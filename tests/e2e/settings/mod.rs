//! Settings that reach kubeadm, the kubelet and the Node.

mod api_server;
mod kubelet;
mod labels;
mod secret_settings;

use serde_json::Value;

use crate::support::{Host, Muster};

/// Returns a Node's InternalIPs, in order.
fn internal_ips(node: &Value) -> Vec<&str> {
    let addresses = node["status"]["addresses"].as_array().unwrap().iter();
    addresses
        .filter(|address| address["type"] == "InternalIP")
        .map(|address| address["address"].as_str().unwrap())
        .collect()
}

/// Boots a host with the user-data in the file `NAME.yaml` of a user's home directory.
fn boot(muster: &Muster, name: &str) -> Host {
    Host::with_flags(
        name,
        &["--user-data", &muster.path(&format!("{name}.yaml"))],
    )
}
