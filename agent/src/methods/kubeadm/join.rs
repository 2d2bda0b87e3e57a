//! Builds the JoinConfiguration for `kubeadm join`.

use std::collections::BTreeMap;

use muster_messages::cluster_op::KubeadmEndpoint;
use muster_messages::document::Problem;
use muster_messages::job::{HostSettings, JoinSettings, Method};
use muster_render::package;
use serde_json::{Value, json};

use super::waivers;
use crate::host::Script;
use crate::methods::interface::{NewNode, kubelet_argument};
use crate::methods::runtime::RuntimeChoice;
use crate::version;

/// Where join.sh writes the kubeconfig for file discovery.
const DISCOVERY_FILE: &str = "/run/muster/discovery.yaml";

/// The flag with which a kubelet requests its serving certificate from the cluster.
const REQUEST_CERTIFICATE: &str = "rotate-server-certificates";

/// Returns the script that writes the configuration and runs `kubeadm join`.
pub(super) fn script(endpoint: &KubeadmEndpoint, node: &NewNode<'_>, token: &str) -> Script {
    // JSON is YAML, and needs no care with quoting.
    let configuration = configuration(endpoint, node, token).to_string();
    // Older releases refuse `all` in a configuration file.
    let flag = if waivers::ignores_all(node) {
        "--ignore-preflight-errors=all"
    } else {
        ""
    };

    let discovery = node
        .cluster_ca
        .map(|ca| discovery_file(endpoint, ca).to_string());

    Script::new("join with kubeadm", include_str!("join.sh"))
        .with("configuration", &configuration)
        .with("discovery", &discovery.unwrap_or_default())
        .with("flag", flag)
}

/// Describes [`script`] for a dry run.
pub(super) fn describe(endpoint: &KubeadmEndpoint, node: &NewNode<'_>) -> String {
    let mut text = format!(
        "create a bootstrap token, and run kubeadm join for {} at {}",
        node.name, endpoint.api_server
    );

    let arguments = kubelet_arguments(node);
    if !arguments.is_empty() {
        text += ", with the kubelet flags";
        for (name, value) in arguments {
            text += &format!(" --{name}={value}");
        }
    }

    let ignored = waivers::ignored_checks(node);
    if waivers::ignores_all(node) {
        text += ", ignoring all of kubeadm's checks";
    } else if !ignored.is_empty() {
        text += &format!(", ignoring kubeadm's checks {}", ignored.join(", "));
    }
    text
}

/// Returns a problem if one of the kubelet's arguments would undo another setting of the job.
pub(super) fn conflict(host: &HostSettings, settings: &JoinSettings) -> Option<Problem> {
    let value = kubelet_argument(host, REQUEST_CERTIFICATE)?;
    if !settings.approve_csrs || value == "true" {
        return None;
    }
    Some(Problem::new(
        format!("kubeletArgs.{REQUEST_CERTIFICATE}"),
        "--approve-csrs needs this to be true; remove one of them",
    ))
}

/// Returns a JoinConfiguration in the API version that the host's kubeadm reads.
fn configuration(endpoint: &KubeadmEndpoint, node: &NewNode<'_>, token: &str) -> Value {
    let api_version = match version::minor(node.facts.system.version_of("kubeadm")) {
        Some(..22) => "v1beta2",
        Some(22..31) => "v1beta3",
        Some(31..) | None => "v1beta4",
    };

    json!({
        "apiVersion": format!("kubeadm.k8s.io/{api_version}"),
        "kind": "JoinConfiguration",
        "discovery": discovery(endpoint, node, token),
        "nodeRegistration": node_registration(node, api_version),
    })
}

/// Says how kubeadm finds the API server.
///
/// With only a token, it would use the job's address to read `cluster-info`, and from then on the
/// address in that ConfigMap. The address in a discovery file also goes to the kubelet.
fn discovery(endpoint: &KubeadmEndpoint, node: &NewNode<'_>, token: &str) -> Value {
    if node.cluster_ca.is_some() {
        return json!({"file": {"kubeConfigPath": DISCOVERY_FILE}, "tlsBootstrapToken": token});
    }

    let hashes = endpoint.ca_key_hashes.iter();
    let hashes: Vec<_> = hashes.map(|hash| format!("sha256:{hash}")).collect();
    json!({
        "bootstrapToken": {
            "apiServerEndpoint": endpoint.api_server,
            "token": token,
            "caCertHashes": hashes,
        },
    })
}

/// Returns a kubeconfig with the API server's address and its CAs, and no user.
fn discovery_file(endpoint: &KubeadmEndpoint, ca: &str) -> Value {
    let cluster = json!({
        "server": format!("https://{}", endpoint.api_server),
        "certificate-authority-data": package::base64(ca.as_bytes()),
    });
    json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]})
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

    // kubeadm refuses single checks beside `all`.
    let ignored = waivers::ignored_checks(node);
    if !ignored.is_empty() && !waivers::ignores_all(node) {
        registration["ignorePreflightErrors"] = ignored.into();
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

/// Returns the names and values of the kubelet's extra flags. The job's own take precedence.
pub(super) fn kubelet_arguments<'a>(node: &NewNode<'a>) -> BTreeMap<&'a str, String> {
    let mut arguments = BTreeMap::new();
    for (name, value) in waivers::kubelet_arguments(node) {
        arguments.insert(name, value.to_owned());
    }

    if let Some(node_ip) = &node.host.node_ip {
        arguments.insert("node-ip", node_ip.to_string());
    }

    // kubeadm leaves this out if the name is the hostname, which the next boot would change.
    let next_hostname = node.facts.system.next_boot.hostname.as_ref();
    if next_hostname.is_some_and(|next| *next != node.facts.hostname) {
        arguments.insert("hostname-override", node.name.to_string());
    }

    let through_api = node.host.labels_through_api(Method::Kubeadm);
    let labels: Vec<_> = node
        .host
        .labels
        .iter()
        .filter(|(key, _)| !through_api.contains_key(*key))
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    if !labels.is_empty() {
        arguments.insert("node-labels", labels.join(","));
    }

    // Without this, a kubelet signs its own serving certificate, unless the cluster's
    // configuration says otherwise.
    if node.settings.approve_csrs {
        arguments.insert(REQUEST_CERTIFICATE, "true".to_owned());
    }

    for (flag, value) in &node.host.kubelet_args {
        arguments.insert(flag, value.to_string());
    }
    arguments
}

#[cfg(test)]
mod tests {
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
            waived: &[],
            cluster_ca: None,
        };
        configuration(&endpoint, &node, "t")
    }

    #[test]
    fn a_waiver_reaches_kubeadm_and_the_kubelet_that_needs_it() {
        let registration = |kubelet: &str, waived: &[&str]| {
            let mut facts = Facts::default();
            facts.system.versions = [("kubelet".into(), kubelet.into())].into();
            facts.system.swap = Some("/swap".into());
            let waived: Vec<_> = waived.iter().map(|code| code.parse().unwrap()).collect();

            let node = NewNode {
                name: &"n".parse().unwrap(),
                facts: &facts,
                host: &HostSettings::default(),
                settings: &JoinSettings::default(),
                waived: &waived,
                cluster_ca: None,
            };
            node_registration(&node, "v1beta3")
        };

        let written = registration("v1.35.0", &["host.swap", "host.cgroups", "host.disk"]);
        assert_eq!(
            written["ignorePreflightErrors"],
            json!(["Swap", "SystemVerification"])
        );
        assert_eq!(
            written["kubeletExtraArgs"],
            json!({"fail-swap-on": "false", "fail-cgroupv1": "false"})
        );
        assert_eq!(
            registration("v1.30.0", &["host.cgroups"])["kubeletExtraArgs"],
            json!({})
        );
        assert_eq!(registration("v1.35.0", &[])["kubeletExtraArgs"], json!({}));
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
