//! Runs kubeadm's own preflight in a dry run, to find the checks that the join would fail.

use super::{join, waivers};
use crate::host::Script;
use crate::methods::interface::NewNode;
use crate::methods::runtime::RuntimeChoice;

/// kubeadm tests the kubelet's port by listening on it, so two dry runs at once would fail each
/// other. Muster's own preflight looks at that port without opening it.
const PORT_CHECK: &str = "Port-10250";

/// Returns the script that reports each of kubeadm's checks that the join would fail.
pub(super) fn script(node: &NewNode<'_>) -> Script {
    let socket = RuntimeChoice::Cri.endpoint(node.facts, node.settings);
    // kubeadm refuses single checks beside `all`.
    let ignored = if waivers::ignores_all(node) {
        "all".to_owned()
    } else {
        let mut names = waivers::ignored_checks(node);
        names.push(PORT_CHECK.into());
        names.join(",")
    };

    let mut flags = String::new();
    for (name, value) in join::kubelet_arguments(node) {
        flags += &format!("--{name}={value} ");
    }
    flags += node.facts.service("kubelet").extra_kubelet_flags();

    Script::new("run kubeadm's checks", include_str!("rehearsal.sh"))
        .with("name", node.name)
        .with("socket", &socket.unwrap_or_default())
        .with("ignored", &ignored)
        .with("flags", &flags)
}
