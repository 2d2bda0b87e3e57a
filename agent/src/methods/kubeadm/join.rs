//! Builds the JoinConfiguration for `kubeadm join`.

use muster_messages::cluster_op::KubeadmEndpoint;
use serde_json::{Value, json};

use crate::host::Script;
use crate::methods::interface::NewNode;
use crate::methods::runtime::RuntimeChoice;
use crate::version;

/// Returns the script that writes the configuration and runs `kubeadm join`.
pub(super) fn script(endpoint: &KubeadmEndpoint, node: &NewNode<'_>, token: &str) -> Script {
    // JSON is YAML, and needs no care with quoting.
    let configuration = configuration(endpoint, node, token).to_string();
    Script::new("join with kubeadm", include_str!("join.sh")).with("configuration", &configuration)
}

/// Returns a JoinConfiguration in the API version that the host's kubeadm reads.
fn configuration(endpoint: &KubeadmEndpoint, node: &NewNode<'_>, token: &str) -> Value {
    let api_version = match version::minor(node.facts.system.version_of("kubeadm")) {
        Some(..22) => "v1beta2",
        Some(22..31) => "v1beta3",
        Some(31..) | None => "v1beta4",
    };
    let ca_hashes: Vec<_> = endpoint
        .ca_key_hashes
        .iter()
        .map(|hash| format!("sha256:{hash}"))
        .collect();

    json!({
        "apiVersion": format!("kubeadm.k8s.io/{api_version}"),
        "kind": "JoinConfiguration",
        "discovery": {
            "bootstrapToken": {
                "apiServerEndpoint": endpoint.api_server,
                "token": token,
                "caCertHashes": ca_hashes,
            },
        },
        "nodeRegistration": node_registration(node, api_version),
    })
}

fn node_registration(node: &NewNode<'_>, api_version: &str) -> Value {
    let taints: Vec<_> = node
        .host
        .taints
        .iter()
        .map(|taint| json!({"key": taint.key, "value": taint.value, "effect": taint.effect}))
        .collect();
    let mut registration = json!({"name": node.name, "taints": taints});

    if let Some(socket) = RuntimeChoice::Cri.endpoint(node.facts, node.settings) {
        registration["criSocket"] = socket.into();
    }

    // v1beta4 has a list of arguments where the earlier versions have a map.
    let arguments = kubelet_arguments(node).into_iter();
    registration["kubeletExtraArgs"] = if api_version == "v1beta4" {
        arguments
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect()
    } else {
        arguments.collect()
    };
    registration
}

/// Returns the names and values of the kubelet's extra flags.
fn kubelet_arguments(node: &NewNode<'_>) -> Vec<(&'static str, String)> {
    let mut arguments = Vec::new();

    let labels: Vec<_> = node
        .host
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    if !labels.is_empty() {
        arguments.push(("node-labels", labels.join(",")));
    }

    // Without this, a kubelet signs its own serving certificate, unless the cluster's
    // configuration says otherwise.
    if node.settings.approve_csrs {
        arguments.push(("rotate-server-certificates", "true".to_owned()));
    }
    arguments
}

#[cfg(test)]
mod tests {
    use muster_messages::job::{HostSettings, JoinSettings};

    use super::*;
    use crate::host::Facts;

    /// Returns the configuration for a host with this kubeadm and one label.
    fn configuration_for(kubeadm: &str) -> Value {
        let endpoint = KubeadmEndpoint {
            api_server: "a:6443".parse().unwrap(),
            ca_key_hashes: vec!["ab".into()],
        };
        let mut host = HostSettings::default();
        host.labels = [("k".parse().unwrap(), "v".parse().unwrap())].into();
        let mut facts = Facts::default();
        facts.system.versions = [("kubeadm".into(), kubeadm.into())].into();

        let node = NewNode {
            name: &"n".parse().unwrap(),
            facts: &facts,
            host: &host,
            settings: &JoinSettings::default(),
        };
        configuration(&endpoint, &node, "t")
    }

    #[test]
    fn the_configuration_follows_the_hosts_kubeadm() {
        let map = json!({"node-labels": "k=v"});
        let list = json!([{"name": "node-labels", "value": "k=v"}]);

        for (kubeadm, api_version, arguments) in [
            ("v1.21.14", "kubeadm.k8s.io/v1beta2", &map),
            ("v1.22.0", "kubeadm.k8s.io/v1beta3", &map),
            ("v1.30.9", "kubeadm.k8s.io/v1beta3", &map),
            ("v1.31.0", "kubeadm.k8s.io/v1beta4", &list),
        ] {
            let written = configuration_for(kubeadm);

            assert_eq!(written["apiVersion"], api_version);
            assert_eq!(written["nodeRegistration"]["kubeletExtraArgs"], *arguments);
            assert_eq!(
                written["discovery"]["bootstrapToken"]["caCertHashes"],
                json!(["sha256:ab"])
            );
        }
    }
}
