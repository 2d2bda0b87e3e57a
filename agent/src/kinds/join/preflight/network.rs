//! The checks of the host's route to the cluster, and of its pods' network.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use serde_json::Value;

use super::{Preflight, missing};
use crate::host::{Cni, Runtime, RuntimeKind};
use crate::methods::{self, ClusterAddress};

impl Preflight<'_> {
    /// Checks that the host reaches each address that its node will connect to.
    pub(super) fn connectivity(&self) -> Vec<Check> {
        let Some(endpoint) = &self.cluster.entrance else {
            return Vec::new();
        };
        if self.facts.network.dials.is_empty() {
            return vec![Check::warning(
                Code::HOST_CLOUD_UNREACHABLE,
                "could not test the host's connection to the cluster",
                "install bash or nc on the host",
            )];
        }

        let addresses = methods::through(endpoint).addresses();
        let problems: Vec<_> = addresses
            .iter()
            .filter_map(|used| self.unreachable(used))
            .collect();
        if !problems.is_empty() {
            return problems;
        }

        let reached: Vec<_> = addresses.iter().map(|it| it.address.to_string()).collect();
        let message = format!("the host can reach {}", reached.join(", "));
        vec![Check::passed(Code::HOST_CLOUD_UNREACHABLE, message)]
    }

    /// Returns a failed check or a warning if the host could not connect to an address.
    fn unreachable(&self, used: &ClusterAddress) -> Option<Check> {
        let address = &used.address;
        let dial = self.facts.network.dial(address)?;
        let flag = self.requirements.address_flag;
        if dial.is_name_unknown && used.only_for.is_none() {
            let name = &address.host;
            return Some(Check::failed(
                Code::HOST_CLOUD_UNREACHABLE,
                format!("the host can't resolve the cluster's DNS name, {name}"),
                format!(
                    "add {name} to DNS or to the host's /etc/hosts, or pass an IP address with \
                     {flag}"
                ),
            ));
        }
        let message = format!("the host can't reach {address}: {}", dial.error.as_ref()?);

        if let Some(features) = used.only_for {
            return Some(Check::warning(
                Code::HOST_CLOUD_UNREACHABLE,
                format!("{message}; {features} need that port"),
                "open that port in the firewall",
            ));
        }
        Some(Check::failed(
            Code::HOST_CLOUD_UNREACHABLE,
            message,
            format!(
                "check firewalls and routes, or use {flag} to set an address that the host can \
                 reach"
            ),
        ))
    }

    /// Warns of a bridge with an address from an earlier cluster, which CNI refuses to change.
    pub(super) fn stale_bridge(&self) -> Option<Check> {
        let (name, address) = self.facts.network.pod_bridge.as_ref()?;
        let (subnet, _) = address.rsplit_once('.')?;
        if self.facts.cni.config.contains(&format!("\"{subnet}.")) {
            return None;
        }
        Some(Check::warning(
            Code::HOST_CNI,
            format!(
                "the bridge {name} still has the address {address}, and pods won't start if the Node gets another range"
            ),
            format!("run `ip link delete {name}` on the host"),
        ))
    }

    /// Checks that the node will have a network for its pods.
    pub(super) fn cni(&self) -> Option<Check> {
        // A node that drives Docker itself uses Docker's network.
        if self.runtime().is_some_and(Runtime::is_docker) {
            return None;
        }

        let cni = &self.facts.cni;
        Some(match &cni.file {
            Some(file) => self.cni_plugins(file, cni),
            None => self.no_cni_config(),
        })
    }

    /// Checks that the host has the plugins that its CNI configuration names.
    fn cni_plugins(&self, file: &str, cni: &Cni) -> Check {
        let mut plugins = plugins_named_in(&cni.config);
        if plugins.is_empty() {
            let message = format!("{file} is not a valid CNI configuration");
            return Check::failed(Code::HOST_CNI, message, "fix or remove that file");
        }
        // containerd runs this one for every pod, though no configuration names it.
        if self
            .runtime()
            .is_some_and(|runtime| runtime.kind == RuntimeKind::Containerd)
        {
            plugins.push("loopback".to_owned());
        }
        let Some(absent) = missing(&plugins, &cni.plugins) else {
            return Check::passed(
                Code::HOST_CNI,
                format!("the plugins that {file} needs are installed"),
            );
        };

        if let Some([_, ..]) = self.cluster.cni_installers.as_deref() {
            let message = format!(
                "{file} needs CNI plugins that are missing, unless a DaemonSet installs them: \
                 {absent}"
            );
            let fix = "remove that file if an earlier cluster left it";
            return Check::warning(Code::HOST_CNI, message, fix);
        }
        let directories = cni.directories.join(" or ");
        Check::failed(
            Code::HOST_CNI,
            format!("{file} needs CNI plugins that are not in {directories}: {absent}"),
            "install them, or remove that file if an earlier cluster left it",
        )
    }

    /// Checks that a DaemonSet will install the CNI configuration that the host lacks.
    fn no_cni_config(&self) -> Check {
        const PROBLEM: &str = "the host has no CNI configuration";
        const FIX: &str = "put a configuration in /etc/cni/net.d and its plugins in /opt/cni/bin, \
                           or deploy a network add-on";

        match self.cluster.cni_installers.as_deref() {
            Some([]) => Check::failed(
                Code::HOST_CNI,
                format!("{PROBLEM}, and no DaemonSet installs one, so it would never be Ready"),
                FIX,
            ),
            Some([installer, ..]) if self.requirements.runs_network_add_on => Check::passed(
                Code::HOST_CNI,
                format!("the DaemonSet {installer} installs CNI"),
            ),
            Some([installer, ..]) => Check::warning(
                Code::HOST_CNI,
                format!("{PROBLEM}; it will be Ready only if {installer} works on edge nodes"),
                FIX,
            ),
            None => Check::warning(
                Code::HOST_CNI,
                format!("{PROBLEM}; it will be Ready only if a DaemonSet installs one"),
                FIX,
            ),
        }
    }
}

/// Returns the plugins that a CNI configuration or configuration list names.
///
/// A nested `type` other than IPAM's is a plugin's own setting, and names no plugin.
fn plugins_named_in(config: &str) -> Vec<String> {
    let config: Value = serde_json::from_str(config).unwrap_or_default();
    let networks = match config["plugins"].as_array() {
        Some(list) => list.as_slice(),
        None => std::slice::from_ref(&config),
    };

    networks
        .iter()
        .flat_map(|network| [&network["type"], &network["ipam"]["type"]])
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::plugins_named_in;

    #[test]
    fn a_configuration_names_its_plugins_and_their_ipam() {
        let list = r#"{"plugins": [
            {"type": "calico", "ipam": {"type": "own"}, "policy": {"type": "k8s"}},
            {"type": "portmap"}
        ]}"#;

        assert_eq!(plugins_named_in(list), ["calico", "own", "portmap"]);
        assert_eq!(plugins_named_in(r#"{"type": "bridge"}"#), ["bridge"]);
        assert!(plugins_named_in("{}").is_empty());
        assert!(plugins_named_in("").is_empty());
    }
}
