//! Decides which labels and taints a new Node inherits from the old one.

use muster_messages::fleet::{Assignment, NodeObject, SITE_LABEL};
use muster_messages::job::HostSettings;
use muster_messages::replacement::Replacement;
use muster_messages::value::{LabelKey, Taint};

/// The labels that a node sets on itself when it joins.
const SELF_SET_LABELS: [&str; 9] = [
    SITE_LABEL,
    "kubernetes.io/hostname",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "node.kubernetes.io/windows-build",
    "node-role.kubernetes.io/edge",
    "node-role.kubernetes.io/agent",
];

/// Key prefixes of the labels that describe the hardware: those of cloud providers, of Node
/// Feature Discovery and of NVIDIA's GPU Feature Discovery.
const HARDWARE_LABELS: [&str; 5] = [
    "beta.kubernetes.io/instance-type",
    "node.kubernetes.io/instance-type",
    "feature.node.kubernetes.io/",
    "nvidia.com/gpu",
    "nvidia.com/cuda",
];

/// The taints that add-ons set for a while, and remove again.
const TEMPORARY_TAINTS: [&str; 3] = [
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "node.cilium.io/agent-not-ready",
];

/// Adds the labels and taints of the old Node. Those with the values in `assigned` are Muster's.
pub(super) fn from_node(into: &mut Replacement, node: &NodeObject, assigned: Option<&Assignment>) {
    let settings = &mut into.host.settings;

    for (key, value) in &node.labels {
        let (Ok(key), Ok(value)) = (key.parse::<LabelKey>(), value.parse()) else {
            continue;
        };
        let is_own = assigned.is_some_and(|assigned| assigned.labels.get(&key) == Some(&value));
        if SELF_SET_LABELS.contains(&&*key) || (describes_hardware(&key) && !is_own) {
            continue;
        }
        let is_new = settings.labels.insert(key.clone(), value).is_none();
        if is_new && !is_own {
            into.foreign_labels.push(key);
        }
    }

    for taint in node.taints.iter().filter(|taint| !is_temporary(taint)) {
        let is_own = assigned.is_some_and(|it| it.taints.contains(taint));
        if !is_own && !settings.taints.contains(taint) {
            into.foreign_taints.push(taint.clone());
        }
        set_taint(&mut settings.taints, taint);
    }
}

/// Adds labels and taints that are to be Muster's own.
pub(super) fn as_own(into: &mut Replacement, own: &HostSettings) {
    let settings = &mut into.host.settings;

    settings.labels.extend(own.labels.clone());
    into.foreign_labels
        .retain(|key| !own.labels.contains_key(key));
    for taint in &own.taints {
        set_taint(&mut settings.taints, taint);
        into.foreign_taints.retain(|other| !taint.replaces(other));
    }
}

fn describes_hardware(key: &LabelKey) -> bool {
    HARDWARE_LABELS.iter().any(|start| key.starts_with(start))
}

fn is_temporary(taint: &Taint) -> bool {
    taint.is_managed_by_kubernetes() || TEMPORARY_TAINTS.contains(&&*taint.key)
}

fn set_taint(taints: &mut Vec<Taint>, taint: &Taint) {
    match taints.iter_mut().find(|other| taint.replaces(other)) {
        Some(other) => other.clone_from(taint),
        None => taints.push(taint.clone()),
    }
}
