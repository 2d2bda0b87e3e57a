//! Which pods a drain removes, by the rules of `kubectl drain --ignore-daemonsets --force`, and how
//! far each has got.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

/// The annotation by which a kubelet marks the API object of a static pod.
const STATIC_POD_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// A pod that a drain removes. It displays as `NAMESPACE/NAME`.
#[derive(Clone, Debug)]
pub struct DrainablePod {
    pub(super) object: Box<Pod>,
    /// Whether it has been told to stop.
    pub is_stopping: bool,
    /// Whether evicting it loses something: no controller would replace it, or it has an emptyDir
    /// on disk.
    pub is_at_risk: bool,
}

/// How far a pod has got with stopping.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Termination {
    /// It has not been told to stop.
    NotStarted,
    /// Its kubelet has not confirmed that it has stopped. Its grace period ends at this time.
    Due(Timestamp),
    /// Its containers have ended, so only a finalizer can keep it.
    Stopped,
}

impl DrainablePod {
    pub(super) fn new(pod: Pod) -> Self {
        Self {
            is_stopping: pod.metadata.deletion_timestamp.is_some(),
            is_at_risk: !has_finished(&pod) && (controller(&pod).is_none() || has_local_data(&pod)),
            object: Box::new(pod),
        }
    }

    /// Returns the pod's namespace.
    pub fn namespace(&self) -> &str {
        let namespace = &self.object.metadata.namespace;
        namespace.as_deref().unwrap_or_default()
    }

    /// Returns the pod's name.
    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    /// Returns the pod's UID, which tells it from a replacement of the same name.
    pub fn uid(&self) -> &str {
        self.object.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Returns the finalizers that must be removed before the pod can be deleted.
    pub fn finalizers(&self) -> &[String] {
        self.object.finalizers()
    }

    /// Returns how long the pod's containers may take to stop.
    pub fn grace_period(&self) -> Duration {
        let spec = self.object.spec.as_ref();
        let usual = spec.and_then(|spec| spec.termination_grace_period_seconds);
        let seconds = self.object.metadata.deletion_grace_period_seconds.or(usual);
        Duration::from_secs(seconds.unwrap_or_default().unsigned_abs())
    }

    /// Returns whether the pod is Ready. Only such a pod counts for its disruption budget.
    pub fn is_ready(&self) -> bool {
        let status = self.object.status.iter();
        status
            .flat_map(|status| status.conditions.iter().flatten())
            .any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    /// Returns how far the pod has got with stopping.
    pub fn termination(&self) -> Termination {
        let metadata = &self.object.metadata;
        // A kubelet confirms by deleting the pod again, with no grace period.
        let is_confirmed = metadata.deletion_grace_period_seconds == Some(0);

        match &metadata.deletion_timestamp {
            None if has_finished(&self.object) => Termination::Stopped,
            None => Termination::NotStarted,
            Some(_) if is_confirmed => Termination::Stopped,
            Some(deadline) => Termination::Due(deadline.0),
        }
    }

    pub(super) fn has_controller(&self) -> bool {
        controller(&self.object).is_some()
    }
}

impl fmt::Display for DrainablePod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace(), self.name())
    }
}

/// Returns whether a drain removes the pod. A static pod can't be evicted, and that of a DaemonSet
/// would come back.
///
/// `daemon_sets` has the UIDs of all DaemonSets, if they are known.
pub(super) fn is_drained(pod: &Pod, daemon_sets: Option<&HashSet<String>>) -> bool {
    if pod.annotations().contains_key(STATIC_POD_ANNOTATION) {
        return false;
    }
    if !is_running_daemon(pod) {
        return true;
    }

    match (controller(pod), daemon_sets) {
        (Some(owner), Some(existing)) => {
            owner.api_version == "apps/v1" && !existing.contains(&owner.uid)
        }
        _ => false,
    }
}

/// Returns whether the pod belongs to a DaemonSet, and has not finished.
pub(super) fn is_running_daemon(pod: &Pod) -> bool {
    controller(pod).is_some_and(|owner| owner.kind == "DaemonSet") && !has_finished(pod)
}

fn controller(pod: &Pod) -> Option<&OwnerReference> {
    pod.owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true))
}

fn has_finished(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn has_local_data(pod: &Pod) -> bool {
    let volumes = pod.spec.as_ref().and_then(|spec| spec.volumes.as_deref());
    volumes
        .unwrap_or_default()
        .iter()
        .filter_map(|volume| volume.empty_dir.as_ref())
        .any(|empty_dir| empty_dir.medium.as_deref() != Some("Memory"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn daemon(owner_uid: &str, phase: &str) -> Pod {
        let owner = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "name": "agent",
            "uid": owner_uid,
            "controller": true,
        });
        let pod = json!({"metadata": {"ownerReferences": [owner]}, "status": {"phase": phase}});
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn a_daemon_sets_pod_is_drained_only_if_it_has_finished_or_is_an_orphan() {
        let existing = HashSet::from(["live".to_owned()]);

        assert!(!is_drained(&daemon("live", "Running"), Some(&existing)));
        assert!(is_drained(&daemon("live", "Failed"), Some(&existing)));
        assert!(is_drained(&daemon("gone", "Running"), Some(&existing)));
        assert!(!is_drained(&daemon("gone", "Running"), None));
    }
}
