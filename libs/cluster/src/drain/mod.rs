//! Evicting a Node's pods, and deleting the Node.
//!
//! Each request names the UID that it is meant for, so a later object of the same name is safe.
//! A drain starts with a [cordon](crate::cordon).

mod budget;
mod pod;
mod refusal;

use std::collections::HashSet;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, EvictParams, ListParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};

pub use self::budget::Shortfall;
pub use self::pod::{DrainablePod, Termination};
pub use self::refusal::{Refusal, Refuser};
pub use crate::compat::Tenant;
use crate::request::{if_permitted, is_gone_or_changed, request};
use crate::{Cluster, Error};

impl Cluster {
    /// Lists the pods that a drain of this Node removes.
    ///
    /// Without the permission to list DaemonSets, the pods of a deleted DaemonSet are left out.
    pub async fn drainable_pods(&self, node: &str) -> Result<Vec<DrainablePod>, Error> {
        let pods = self.pods_on(node).await?;

        let mut daemon_sets = None;
        if pods.iter().any(pod::is_running_daemon) {
            daemon_sets = self.daemon_set_uids().await?;
        }
        Ok(pods
            .into_iter()
            .filter(|pod| pod::is_drained(pod, daemon_sets.as_ref()))
            .map(DrainablePod::new)
            .collect())
    }

    /// Lists the pods with these UIDs that are still on the Node.
    pub async fn remaining_pods(
        &self,
        node: &str,
        uids: &[String],
    ) -> Result<Vec<DrainablePod>, Error> {
        let pods = self.pods_on(node).await?;
        Ok(pods
            .into_iter()
            .filter(|pod| pod.uid().is_some_and(|uid| uids.contains(&uid)))
            .map(DrainablePod::new)
            .collect())
    }

    /// Calls [`Cluster::try_evict`], and returns only the reason of a refusal.
    pub async fn evict(&self, pod: &DrainablePod, dry_run: bool) -> Result<Option<String>, Error> {
        let refusal = self.try_evict(pod, dry_run).await?;
        Ok(refusal.map(|refusal| refusal.reason))
    }

    /// Asks once for a pod's eviction, and returns the refusal if there is one.
    ///
    /// A pod that is already gone counts as evicted.
    pub async fn try_evict(
        &self,
        pod: &DrainablePod,
        dry_run: bool,
    ) -> Result<Option<Refusal>, Error> {
        let api = Api::<Pod>::namespaced(self.client(), pod.namespace());
        let params = EvictParams {
            delete_options: Some(uid_precondition(pod.uid())),
            post_options: PostParams {
                dry_run,
                ..PostParams::default()
            },
        };

        request(format!("evict {pod}"), async {
            let Err(error) = api.evict(pod.name(), &params).await else {
                return Ok(None);
            };
            if let kube::Error::Api(status) = &error
                && let Some(refusal) = Refusal::from_status(status)
            {
                return Ok(Some(refusal));
            }
            if is_gone_or_changed(&error) {
                return Ok(None);
            }
            Err(error)
        })
        .await
    }

    /// Deletes the Node, if it still has this UID. A Node that has a finalizer stays for now.
    pub async fn delete_node(&self, node: &str, uid: &str) -> Result<(), Error> {
        let api = Api::<Node>::all(self.client());
        let params = uid_precondition(uid);

        request(format!("delete the Node {node}"), async {
            match api.delete(node, &params).await {
                Err(error) if !is_gone_or_changed(&error) => Err(error),
                _ => Ok(()),
            }
        })
        .await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, Error> {
        let api = Api::<Pod>::all(self.client());
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));

        let pods = request(format!("list the pods of {node}"), api.list(&on_node)).await?;
        Ok(pods.items)
    }

    /// Returns the UIDs of all DaemonSets, or `None` if this client may not list them.
    async fn daemon_set_uids(&self) -> Result<Option<HashSet<String>>, Error> {
        let api = Api::<DaemonSet>::all(self.client());
        let all = ListParams::default();

        if_permitted(async {
            let list = request("list DaemonSets", api.list_metadata(&all)).await?;
            Ok(Some(list.iter().filter_map(ResourceExt::uid).collect()))
        })
        .await
    }
}

fn uid_precondition(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: Some(uid.to_owned()),
        resource_version: None,
    })
}
