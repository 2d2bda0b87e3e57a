//! Names what a join asks for and will not do, because its host has joined before.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::fleet::{Assignment, NodeObject};
use muster_messages::host::Machine;
use muster_messages::job::{HostSettings, Keadm, Method, SyncTarget};
use muster_messages::value::NodeVersion;

/// The settings that a join gives one host.
pub(crate) struct Settings {
    pub(crate) host: HostSettings,
    pub(crate) keadm: Keadm,
}

impl Settings {
    /// Returns whether there are any that a Node does not show.
    pub(crate) fn has_hidden(&self) -> bool {
        !self.keadm.set.is_empty() || !self.host.kubelet_args.is_empty()
    }
}

/// A join of a host that has joined before.
pub(crate) struct RepeatedJoin<'a> {
    pub(crate) wanted: &'a Settings,
    /// The settings of the join that created the node, while its job is stored.
    pub(crate) original: Option<&'a Settings>,
    pub(crate) machine: &'a Machine,
    pub(crate) node: &'a NodeObject,
    pub(crate) assigned: Option<&'a Assignment>,
}

impl RepeatedJoin<'_> {
    /// Returns a warning that names each difference, if there is any.
    pub(crate) fn warning(&self) -> Option<Check> {
        let name = &self.machine.name;
        let mut differences = self.labels_and_taints();
        let mut fixes = Vec::new();
        if !differences.is_empty() {
            let fix = "to change labels and taints, declare them in an inventory, and run \
                       `muster sync -i FILE`";
            fixes.push(fix.to_owned());
        }

        let mut settings = self.hidden_settings();
        settings.extend(self.version());
        settings.extend(self.node_ip());
        if !settings.is_empty() {
            fixes.push(format!(
                "to change the version or settings, run `muster leave {name}`, and join the host again"
            ));
        }
        differences.append(&mut settings);

        if differences.is_empty() {
            return None;
        }
        let differences = differences.join("; ");
        let message =
            format!("a join does not change a node that has already joined: {differences}");
        Some(Check::warning(
            Code::NODE_DIFFERS,
            message,
            fixes.join("; "),
        ))
    }

    fn labels_and_taints(&self) -> Vec<String> {
        let host = &self.wanted.host;
        // A join that gives none says nothing about those that the node has.
        let gives_any = !host.labels.is_empty() || !host.taints.is_empty();
        let assigned = self.assigned.filter(|_| gives_any);
        let changes = SyncTarget::between(&self.machine.name, host, self.node, assigned);

        let set_by_watch = host.labels_through_api(self.machine.method);
        let mut differences = Vec::new();
        for (key, value) in &changes.labels {
            if set_by_watch.contains_key(key) {
                continue;
            }
            differences.push(match self.node.labels.get(&**key) {
                Some(actual) => format!("it has the label {key}={actual}, not {key}={value}"),
                None => format!("it lacks the label {key}={value}"),
            });
        }
        for taint in &changes.taints {
            differences.push(
                match self.node.taints.iter().find(|it| it.replaces(taint)) {
                    Some(actual) => format!("it has the taint {actual}, not {taint}"),
                    None => format!("it lacks the taint {taint}"),
                },
            );
        }

        for key in &changes.remove_labels {
            differences.push(format!("it still has the label {key}"));
        }
        for taint in &changes.remove_taints {
            differences.push(format!("it still has the taint {taint}"));
        }
        differences
    }

    /// Names only the keys, since a value may be a secret.
    fn hidden_settings(&self) -> Vec<String> {
        let describe = |flag: &str, key: &str| match self.original {
            Some(_) => format!("it did not join with this value of {flag} {key}"),
            None => format!("Muster no longer knows whether it joined with this {flag} {key}"),
        };

        let mut differences = Vec::new();
        for (key, value) in &self.wanted.keadm.set {
            if self.original.and_then(|it| it.keadm.set.get(key)) != Some(value) {
                differences.push(describe("--set", key));
            }
        }
        for (key, value) in &self.wanted.host.kubelet_args {
            if self.original.and_then(|it| it.host.kubelet_args.get(key)) != Some(value) {
                differences.push(describe("--kubelet-arg", key));
            }
        }
        differences
    }

    /// The Node's own report comes before the record, which a manual upgrade leaves out of date.
    fn version(&self) -> Option<String> {
        let wanted: NodeVersion = self.wanted.keadm.version.as_ref()?.parse().ok()?;
        if self.machine.method != Method::Keadm {
            return Some(format!("it joined with kubeadm, not with keadm {wanted}"));
        }

        let reported = self.node.kubelet_version.split_once("-kubeedge-");
        let actual = reported.map_or(&*self.machine.version, |(_kubelet, edge)| edge);
        if wanted.is_run_by(actual) {
            return None;
        }
        Some(format!("it runs KubeEdge {actual}, not {wanted}"))
    }

    fn node_ip(&self) -> Option<String> {
        let mut wanted = self.wanted.host.node_ip.as_ref()?.addresses();
        let missing = wanted.find(|ip| !self.node.addresses.contains(ip))?;
        Some(format!(
            "it does not have the address {missing} of --node-ip"
        ))
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::document;

    use super::*;

    fn settings(host: &str, keadm: &str) -> Settings {
        Settings {
            host: document::read(host.as_bytes()).unwrap(),
            keadm: document::read(keadm.as_bytes()).unwrap(),
        }
    }

    /// Returns the warning for a KubeEdge v1.23.1 node with the label ring=a.
    fn warning(wanted: &Settings, original: Option<&Settings>) -> Option<Check> {
        let mut node = NodeObject::default();
        node.labels.insert("ring".to_owned(), "a".to_owned());
        node.kubelet_version = "v1.32.10-kubeedge-v1.23.1".to_owned();
        let machine = Machine {
            name: "till".parse().unwrap(),
            machine_id: "id".to_owned(),
            host_key: "ssh-ed25519 AAAAC3".parse().unwrap(),
            hostname: "till".to_owned(),
            addresses: Vec::new(),
            method: Method::Keadm,
            version: "v1.22.0".to_owned(),
        };
        let repeated = RepeatedJoin {
            wanted,
            original,
            machine: &machine,
            node: &node,
            assigned: None,
        };
        repeated.warning()
    }

    #[test]
    fn each_difference_is_named_without_the_value_of_a_setting() {
        let original = settings("{labels: {ring: a}}", "{version: v1.23.1, set: {a.b: 1}}");
        assert_eq!(warning(&original, Some(&original)), None);
        let unknown = warning(&original, None).unwrap();
        assert!(unknown.message.contains("no longer knows"));

        let wanted = settings(
            "{labels: {ring: b}, kubeletArgs: {max-pods: '9'}, nodeIp: 192.0.2.9}",
            "{version: v1.22.0, set: {a.b: hunter2}}",
        );
        let Check { message, fix, .. } = warning(&wanted, Some(&original)).unwrap();
        for part in [
            "ring=a, not ring=b",
            "--set a.b",
            "max-pods",
            "v1.23.1, not v1.22.0",
            "192.0.2.9",
        ] {
            assert!(message.contains(part), "{message}");
        }
        assert!(!message.contains("hunter2"));
        assert!(fix.contains("muster sync") && fix.contains("muster leave till"));
    }
}
