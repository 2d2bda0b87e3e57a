//! Evicting a Node's pods, and deleting the Node.
//!
//! Each request names the UID that it is meant for, so a later object of the same name is safe.
//! A drain starts with a [cordon](crate::cordon).

use std::fmt;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, EvictParams, ListParams, PostParams, Preconditions};
use kube::core::Status;
use kube::{Api, ResourceExt};

pub use crate::compat::Tenant;
use crate::request::{is_gone_or_changed, request};
use crate::{Cluster, Error};

/// The annotation by which a kubelet marks the API object of a static pod.
const STATIC_POD_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// A pod that a drain removes. It displays as `NAMESPACE/NAME`.
#[derive(Clone, Debug)]
pub struct DrainablePod {
    namespace: String,
    name: String,
    uid: Option<String>,
    /// Whether it has been told to stop.
    pub is_stopping: bool,
    /// Whether evicting it loses something: no controller would replace it, or it has an emptyDir
    /// on disk.
    pub is_at_risk: bool,
}

impl DrainablePod {
    /// Returns `None` for a DaemonSet's pod, which would come back, and for a static pod, which
    /// can't be evicted.
    fn from_pod(pod: &Pod) -> Option<Self> {
        let controller = controller(pod);
        let is_daemon = controller.is_some_and(|owner| owner.kind == "DaemonSet");
        if is_daemon || pod.annotations().contains_key(STATIC_POD_ANNOTATION) {
            return None;
        }

        Some(Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid(),
            is_stopping: pod.metadata.deletion_timestamp.is_some(),
            is_at_risk: !has_finished(pod) && (controller.is_none() || has_local_data(pod)),
        })
    }
}

impl fmt::Display for DrainablePod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Cluster {
    /// Lists the pods that a drain of this Node removes.
    pub async fn drainable_pods(&self, node: &str) -> Result<Vec<DrainablePod>, Error> {
        let api = Api::<Pod>::all(self.client());
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));

        let pods = request(format!("list the pods of {node}"), api.list(&on_node)).await?;
        Ok(pods.iter().filter_map(DrainablePod::from_pod).collect())
    }

    /// Asks once for a pod's eviction, and returns the reason if it is refused.
    ///
    /// A pod that is already gone counts as evicted.
    pub async fn evict(&self, pod: &DrainablePod, dry_run: bool) -> Result<Option<String>, Error> {
        let api = Api::<Pod>::namespaced(self.client(), &pod.namespace);
        let params = EvictParams {
            delete_options: Some(uid_precondition(pod.uid.clone())),
            post_options: PostParams {
                dry_run,
                ..PostParams::default()
            },
        };

        request(format!("evict {pod}"), async {
            match api.evict(&pod.name, &params).await {
                Ok(_) => Ok(None),
                Err(error) if is_gone_or_changed(&error) => Ok(None),
                Err(kube::Error::Api(status)) if is_refusal(&status) => {
                    Ok(Some(refusal_reason(*status)))
                }
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// Deletes the Node, if it still has this UID.
    pub async fn delete_node(&self, node: &str, uid: &str) -> Result<(), Error> {
        let api = Api::<Node>::all(self.client());
        let params = uid_precondition(Some(uid.to_owned()));

        request(format!("delete the Node {node}"), async {
            match api.delete(node, &params).await {
                Err(error) if !is_gone_or_changed(&error) => Err(error),
                _ => Ok(()),
            }
        })
        .await
    }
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

fn uid_precondition(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid,
        resource_version: None,
    })
}

/// Returns whether the status is about this one pod, so that the drain can go on.
///
/// A disruption budget refuses with 429. A pod under two budgets gets 500, and one in a namespace
/// that is being deleted gets 403.
fn is_refusal(status: &Status) -> bool {
    matches!(status.code, 429 | 500) || status.message.contains("being terminated")
}

/// Returns the status's first cause, which names the disruption budget, or else its message.
fn refusal_reason(status: Status) -> String {
    let cause = status
        .details
        .and_then(|details| details.causes.into_iter().next());
    cause.map_or(status.message, |cause| cause.message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(code: u16, message: &str) -> Status {
        Status::failure(message, "").with_code(code)
    }

    #[test]
    fn a_disruption_budgets_refusal_names_the_budget() {
        let cause = "The disruption budget web needs 2 healthy pods and has 2 currently";
        let status = serde_json::from_value(json!({
            "code": 429,
            "message": "Cannot evict pod as it would violate the pod's disruption budget.",
            "details": {"causes": [{"reason": "DisruptionBudget", "message": cause}]},
        }))
        .unwrap();

        assert!(is_refusal(&status));
        assert_eq!(refusal_reason(status), cause);
    }

    #[test]
    fn a_pod_under_two_budgets_is_refused() {
        let message = "This pod has more than one PodDisruptionBudget, which the eviction \
                       subresource does not support.";

        assert!(is_refusal(&status(500, message)));
        assert_eq!(refusal_reason(status(500, message)), message);
    }

    #[test]
    fn a_terminating_namespace_is_a_refusal_and_a_missing_permission_is_an_error() {
        let terminating = "pods \"web-0\" is forbidden: unable to create new content in \
                           namespace shop because it is being terminated";
        let unauthorized = "pods \"web-0\" is forbidden: User \"ann\" cannot create resource \
                            \"pods/eviction\" in API group \"\" in the namespace \"shop\"";

        assert!(is_refusal(&status(403, terminating)));
        assert!(!is_refusal(&status(403, unauthorized)));
    }
}
