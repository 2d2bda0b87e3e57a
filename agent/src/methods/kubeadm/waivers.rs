//! Passes a job's waivers on to kubeadm and the kubelet, which check some of the same things.

use muster_messages::failure::Code;
use muster_messages::value::KubeadmCheck;

use crate::methods::interface::NewNode;
use crate::version;

/// The first minor release whose kubelet refuses cgroup v1 by default.
pub(super) const FIRST_TO_REFUSE_CGROUP_V1: u32 = 35;

/// Returns the names of the checks that kubeadm is to ignore: the job's own, and its waivers'.
pub(super) fn ignored_checks(node: &NewNode<'_>) -> Vec<String> {
    let given = node.host.ignore_preflight_errors.iter();
    let waived = node
        .waived
        .iter()
        .flat_map(|waiver| waiver.kubeadm_checks());

    let mut names: Vec<_> = given.map(ToString::to_string).collect();
    names.extend(waived.map(ToString::to_string));
    names.sort();
    names.dedup();
    names
}

/// Returns whether the job has kubeadm ignore all of its checks.
pub(super) fn ignores_all(node: &NewNode<'_>) -> bool {
    let ignored = &node.host.ignore_preflight_errors;
    ignored.iter().any(KubeadmCheck::is_all)
}

/// Returns the flags without which the kubelet would exit on what the job has waived.
pub(super) fn kubelet_arguments(node: &NewNode<'_>) -> Vec<(&'static str, &'static str)> {
    let system = &node.facts.system;
    let is_waived = |code: Code| {
        node.waived
            .iter()
            .any(|waiver| **waiver == code.to_string())
    };
    let refuses_cgroup_v1 = version::minor(system.version_of("kubelet"))
        .is_some_and(|minor| minor >= FIRST_TO_REFUSE_CGROUP_V1);

    let mut arguments = Vec::new();
    if is_waived(Code::HOST_SWAP) && system.swap.is_some() {
        arguments.push(("fail-swap-on", "false"));
    }
    if is_waived(Code::HOST_CGROUPS) && refuses_cgroup_v1 && !system.has_cgroup_v2 {
        arguments.push(("fail-cgroupv1", "false"));
    }
    arguments
}
