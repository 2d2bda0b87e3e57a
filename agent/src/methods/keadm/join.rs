//! Builds the command line of `keadm join`, which differs from release to release.

use std::collections::BTreeMap;
use std::fmt::Display;

use muster_messages::cluster_op::KeadmEndpoint;
use muster_messages::job::CgroupDriver;
use muster_messages::value::{HostPort, NodeIp};

use super::{command, release};
use crate::host::Script;
use crate::methods::interface::NewNode;

/// The first minor release that has the flag `--set`.
const FIRST_WITH_SET: u32 = 18;
/// The tunnel's port that keadm writes to edgecore.yaml, whatever cloudcore uses.
const DEFAULT_TUNNEL_PORT: u16 = 10004;

/// The path of the Node's address. keadm's `--set` finds this key only by its name in Go.
const NODE_IP_PATH: &str = "modules.edged.NodeIP";

/// Returns the script that runs `keadm join`.
pub(super) fn script(endpoint: &KeadmEndpoint, node: &NewNode<'_>, token: &str) -> Script {
    let mut arguments = arguments(endpoint, node);
    // keadm takes its token in no other way.
    arguments.push(format!("--token={token}"));

    // Without --set, the script turns the tunnel on by editing edgecore.yaml.
    let tunnel = match tunnel(endpoint) {
        Some(address) if endpoint.version.minor() < FIRST_WITH_SET => address.to_string(),
        _ => String::new(),
    };
    let node_ip = node_ip(node).map(ToString::to_string).unwrap_or_default();

    command::script("join with keadm", include_str!("join.sh"), &arguments)
        .with("tunnel", &tunnel)
        .with("node_ip", &node_ip)
}

/// Describes [`script`] for a dry run, without its secrets.
pub(super) fn describe(endpoint: &KeadmEndpoint, node: &NewNode<'_>) -> String {
    let mut line = arguments(endpoint, node).join(" ");
    for (path, value) in node.settings.keadm.secrets() {
        line = line.replace(&format!("{path}={value}"), &format!("{path}=…"));
    }
    format!("run keadm {line} --token=…")
}

/// Returns all of keadm's arguments but the token.
fn arguments(endpoint: &KeadmEndpoint, node: &NewNode<'_>) -> Vec<String> {
    let minor = endpoint.version.minor();
    let settings = node.settings;
    let choice = release::runtime_choice(&endpoint.version);
    let runtime = choice.runtime(node.facts, settings);
    let cgroup_driver = settings
        .keadm
        .cgroup_driver
        .or(runtime.and_then(|runtime| runtime.cgroup_driver))
        .unwrap_or(CgroupDriver::Cgroupfs);

    let mut arguments = Vec::new();
    if minor == 10 {
        arguments.push("beta".to_owned());
    }
    arguments.extend([
        "join".to_owned(),
        format!("--cloudcore-ipport={}", endpoint.cloudcore),
        format!("--certport={}", endpoint.cert_port),
        format!("--edgenode-name={}", node.name),
        // Without this, keadm asks the internet for the latest release.
        format!("--kubeedge-version={}", endpoint.version),
        format!("--cgroupdriver={cgroup_driver}"),
    ]);

    if let Some(cri_endpoint) = choice.endpoint(node.facts, settings) {
        if minor <= 15 {
            arguments.push("--runtimetype=remote".to_owned());
        }
        arguments.push(format!("--remote-runtime-endpoint={cri_endpoint}"));
    }
    if let Some(repository) = &settings.keadm.image_repository {
        arguments.push(format!("--image-repository={repository}"));
    }
    if settings.keadm.no_mqtt && minor <= 15 {
        arguments.push("--with-mqtt=false".to_owned());
    }

    let labels = node.host.labels.iter();
    let labels: BTreeMap<_, _> = labels
        .map(|(key, value)| (key.to_string(), value))
        .collect();
    if !labels.is_empty() {
        arguments.push(format!("--labels={}", comma_separated(&labels)));
    }

    // One flag holds them all, since in some releases only the last --set counts.
    let overrides = edgecore_overrides(endpoint, node);
    if minor >= FIRST_WITH_SET && !overrides.is_empty() {
        arguments.push(format!("--set={}", comma_separated(&overrides)));
    }
    arguments
}

/// Returns the values to set in edgecore.yaml, by path. The job's own take precedence.
fn edgecore_overrides(endpoint: &KeadmEndpoint, node: &NewNode<'_>) -> BTreeMap<String, String> {
    let settings = node.settings;
    let mut values = BTreeMap::new();

    // keadm accepts --certPath and then ignores it.
    if let Some(directory) = &settings.keadm.cert_path {
        for prefix in ["modules.edgeHub.tls", "modules.edgeStream.tlsTunnel"] {
            for (key, file) in [("CertFile", "server.crt"), ("PrivateKeyFile", "server.key")] {
                values.insert(format!("{prefix}{key}"), format!("{directory}/{file}"));
            }
        }
    }

    if let Some(tunnel) = tunnel(endpoint) {
        values.insert("modules.edgeStream.enable".to_owned(), "true".to_owned());
        if tunnel.port.get() != DEFAULT_TUNNEL_PORT {
            values.insert("modules.edgeStream.server".to_owned(), tunnel.to_string());
        }
    }

    if let Some(node_ip) = node_ip(node) {
        values.insert(NODE_IP_PATH.to_owned(), node_ip.to_string());
    }
    for (path, value) in node.host.edgecore_values() {
        values.insert(path, value.to_string());
    }

    for (path, value) in &settings.keadm.set {
        values.insert(path.to_string(), value.to_string());
    }
    values
}

/// Returns the Node's address, unless the job gives it with `--set`.
fn node_ip<'a>(node: &NewNode<'a>) -> Option<&'a NodeIp> {
    let mut paths = node.settings.keadm.set.keys();
    if paths.any(|path| path.eq_ignore_ascii_case(NODE_IP_PATH)) {
        return None;
    }
    node.host.node_ip.as_ref()
}

/// Returns the address of cloudcore's tunnel for logs and stats, if it has one.
fn tunnel(endpoint: &KeadmEndpoint) -> Option<HostPort> {
    Some(HostPort {
        host: endpoint.cloudcore.host.clone(),
        port: endpoint.tunnel_port?,
    })
}

fn comma_separated(values: &BTreeMap<String, impl Display>) -> String {
    let pairs: Vec<_> = values
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    pairs.join(",")
}

#[cfg(test)]
mod tests {
    use muster_messages::job::{HostSettings, JoinSettings};

    use super::*;
    use crate::host::RuntimeKind::{self, Containerd, Docker};
    use crate::host::{Facts, Runtime};

    fn runtime(kind: RuntimeKind) -> Runtime {
        let driver = match kind {
            Docker => CgroupDriver::Cgroupfs,
            _ => CgroupDriver::Systemd,
        };
        Runtime::new(kind, &format!("/run/{kind}.sock"), Some(driver))
    }

    /// Returns keadm's command line, with `…` for the flags that every release gets.
    fn command_line(version: &str, runtimes: &[RuntimeKind], settings: &JoinSettings) -> String {
        let endpoint = KeadmEndpoint {
            cloudcore: "[fd00::1]:30000".parse().unwrap(),
            cert_port: 30002.try_into().unwrap(),
            tunnel_port: 30004.try_into().ok(),
            ca_hash: String::new(),
            version: version.parse().unwrap(),
        };
        let node = NewNode {
            name: &"n".parse().unwrap(),
            facts: &Facts {
                runtimes: runtimes.iter().copied().map(runtime).collect(),
                ..Facts::default()
            },
            host: &HostSettings::default(),
            settings,
            waived: &[],
            cluster_ca: None,
        };

        let common = format!(
            "--cloudcore-ipport=[fd00::1]:30000 --certport=30002 --edgenode-name=n \
             --kubeedge-version={version}"
        );
        arguments(&endpoint, &node).join(" ").replace(&common, "…")
    }

    #[test]
    fn each_release_gets_only_the_flags_that_it_has() {
        let line = |version, runtimes| command_line(version, runtimes, &JoinSettings::default());
        let remote = "--remote-runtime-endpoint=unix:///run/containerd.sock";
        let both = &[Containerd, Docker][..];

        assert_eq!(line("v1.10.3", both), "beta join … --cgroupdriver=cgroupfs");
        assert_eq!(line("v1.12.6", both), "join … --cgroupdriver=cgroupfs");
        assert_eq!(
            line("v1.12.6", &[Containerd]),
            format!("join … --cgroupdriver=systemd --runtimetype=remote {remote}")
        );
        assert_eq!(
            line("v1.15.2", both),
            format!("join … --cgroupdriver=systemd --runtimetype=remote {remote}")
        );
        assert_eq!(
            line("v1.16.0", both),
            format!("join … --cgroupdriver=systemd {remote}")
        );
    }

    #[test]
    fn mqtt_is_turned_off_only_in_the_releases_that_start_it() {
        let mut settings = JoinSettings::default();
        settings.keadm.no_mqtt = true;

        assert!(command_line("v1.15.2", &[], &settings).ends_with(" --with-mqtt=false"));
        assert!(!command_line("v1.21.0", &[], &settings).contains("mqtt"));
    }

    #[test]
    fn settings_share_one_flag_and_the_users_win() {
        let mut settings = JoinSettings::default();
        settings.keadm.cert_path = "/c".parse().ok();
        settings.keadm.set.insert(
            "modules.edgeHub.tlsCertFile".parse().unwrap(),
            "/own".parse().unwrap(),
        );

        assert_eq!(
            command_line("v1.18.0", &[], &settings),
            "join … --cgroupdriver=cgroupfs --set=\
             modules.edgeHub.tlsCertFile=/own,\
             modules.edgeHub.tlsPrivateKeyFile=/c/server.key,\
             modules.edgeStream.enable=true,\
             modules.edgeStream.server=[fd00::1]:30004,\
             modules.edgeStream.tlsTunnelCertFile=/c/server.crt,\
             modules.edgeStream.tlsTunnelPrivateKeyFile=/c/server.key"
        );
    }
}
