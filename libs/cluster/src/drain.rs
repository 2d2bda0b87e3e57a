//! Taking a Node out of a cluster. Each change names the UID that it is meant for, so a namesake is safe.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, EvictParams, ListParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use crate::Cluster;
pub use crate::compat::Tenant;
use crate::error::{Error, request};

/// A pod that a drain removes. It displays as `NAMESPACE/NAME`.
#[derive(Clone, Debug)]
pub struct DrainablePod {
    namespace: String,
    name: String,
    uid: Option<String>,
    /// Whether it has been told to stop.
    pub is_stopping: bool,
    /// Whether no controller would replace it, or it has an emptyDir on disk.
    pub is_at_risk: bool,
}

impl DrainablePod {
    /// `None` for a DaemonSet's pod, which would come back, and for a static one, which can't be evicted.
    fn of(pod: &Pod) -> Option<Self> {
        let controller = pod
            .owner_references()
            .iter()
            .find(|owner| owner.controller == Some(true));
        let stays = controller.is_some_and(|owner| owner.kind == "DaemonSet")
            || pod
                .annotations()
                .contains_key("kubernetes.io/config.mirror");
        let has_finished = matches!(
            pod.status
                .as_ref()
                .and_then(|status| status.phase.as_deref()),
            Some("Succeeded" | "Failed")
        );
        let mut volumes = pod
            .spec
            .iter()
            .filter_map(|spec| spec.volumes.as_ref())
            .flatten();
        let has_local_data = volumes.any(|volume| {
            volume
                .empty_dir
                .as_ref()
                .is_some_and(|dir| dir.medium.as_deref() != Some("Memory"))
        });
        (!stays).then(|| Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid(),
            is_stopping: pod.metadata.deletion_timestamp.is_some(),
            is_at_risk: !has_finished && (controller.is_none() || has_local_data),
        })
    }
}

impl std::fmt::Display for DrainablePod {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Cluster {
    /// The pods that a drain of this Node removes.
    pub async fn drainable_pods(&self, node: &str) -> Result<Vec<DrainablePod>, Error> {
        let (api, on_node) = (
            Api::<Pod>::all(self.client.clone()),
            ListParams::default().fields(&format!("spec.nodeName={node}")),
        );
        Ok(
            request(format!("list the pods of {node}"), api.list(&on_node))
                .await?
                .iter()
                .filter_map(DrainablePod::of)
                .collect(),
        )
    }

    /// Asks for one eviction, and returns the reason if it is refused.
    pub async fn evict(&self, pod: &DrainablePod, dry_run: bool) -> Result<Option<String>, Error> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace);
        let parameters = EvictParams {
            delete_options: Some(uid_precondition(pod.uid.clone())),
            post_options: PostParams {
                dry_run,
                ..Default::default()
            },
        };
        request(format!("evict {pod}"), async {
            match api.evict(&pod.name, &parameters).await {
                Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(None),
                // A pod under two budgets gets 500, and one in a namespace that is going away gets 403.
                Err(kube::Error::Api(status))
                    if [429, 500].contains(&status.code)
                        || status.message.contains("being terminated") =>
                {
                    let cause = status
                        .details
                        .and_then(|details| details.causes.into_iter().next());
                    Ok(Some(cause.map_or(status.message, |cause| cause.message)))
                }
                other => other.map(|_| None),
            }
        })
        .await
    }

    /// Deletes the Node, if it still has this UID.
    pub async fn delete_node(&self, node: &str, uid: &str) -> Result<(), Error> {
        let api = Api::<Node>::all(self.client.clone());
        request(format!("delete the Node {node}"), async {
            match api
                .delete(node, &uid_precondition(Some(uid.to_owned())))
                .await
            {
                Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(()),
                other => other.map(drop),
            }
        })
        .await
    }
}

fn uid_precondition(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid,
        resource_version: None,
    })
}
