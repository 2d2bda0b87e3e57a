//! `Apply`: encrypts manifests to their cluster's agents before they are stored.

use std::sync::Arc;

use muster_bus::KeyError;
use muster_messages::api::ApiError;
use muster_messages::failure::Code;
use muster_messages::job::Apply;
use muster_messages::task::{Queue, QueueScope, Role};
use muster_messages::transfer::{Part, Transfer};
use muster_messages::value::{ClusterName, TransferId};
use serde_json::Value;

use crate::agents::Presence;
use crate::offload::offload;
use crate::store::Transfers;

/// Turns Kubernetes objects into uploads that only one cluster's agents can read.
#[derive(Clone)]
pub(crate) struct ManifestSealer {
    pub(crate) presence: Presence,
    pub(crate) transfers: Transfers,
}

impl ManifestSealer {
    /// Replaces a job's `manifests` with one upload for each of its clusters.
    pub(super) async fn seal_inline_manifests(
        &self,
        apply: &mut Apply,
        lane: &QueueScope,
    ) -> Result<(), ApiError> {
        if apply.manifests.is_none() {
            return Ok(());
        }
        let objects = take_objects(apply).await?;

        for cluster in apply.agents() {
            let upload = self.seal(objects.clone(), lane, &cluster).await?;
            apply.uploads.entry(cluster).or_default().push(upload);
        }
        Ok(())
    }

    /// Encrypts objects to the key of a cluster's online agents, and stores them.
    pub(crate) async fn seal(
        &self,
        objects: Arc<[Value]>,
        lane: &QueueScope,
        cluster: &ClusterName,
    ) -> Result<Transfer, ApiError> {
        let queue = Queue {
            lane: lane.clone(),
            role: Role::Cluster(cluster.clone()),
        };
        let key = self.presence.sealing_key(&queue);
        let key = key.ok_or_else(|| no_usable_key(cluster))?;

        let sealed = encrypt(key, objects).await;
        let (parts, upload) = sealed.map_err(|_| no_usable_key(cluster))?;
        self.transfers.put_all(parts).await?;
        Ok(upload)
    }
}

/// Removes a job's `manifests`, and returns the objects in them.
async fn take_objects(apply: &mut Apply) -> Result<Arc<[Value]>, ApiError> {
    let with_manifests = apply.clone();
    apply.manifests = None;

    let objects = offload(move || with_manifests.objects()).await;
    Ok(objects.map_err(|problem| vec![problem])?.into())
}

/// Compresses objects into the parts of a new transfer, and encrypts each part to `key`.
async fn encrypt(key: String, objects: Arc<[Value]>) -> Result<(Vec<Part>, Transfer), KeyError> {
    let id = TransferId::of(uuid::Uuid::now_v7());
    offload(move || muster_bus::seal_parts(&key, id, &objects)).await
}

fn no_usable_key(cluster: &ClusterName) -> ApiError {
    let message = format!(
        "could not encrypt the manifests for cluster {cluster}: it has no agent online, or its \
         agents have different keys"
    );
    ApiError::new(Code::AGENT_OFFLINE, message)
}

#[cfg(test)]
mod tests {
    use muster_bus::SealingKey;

    use super::*;
    use crate::offload::assert_offloaded;

    #[test]
    fn parsing_and_encrypting_manifests_do_not_block_the_runtime() {
        let mut apply = Apply::default();
        apply.manifests = Some("{apiVersion: v1, kind: Namespace, metadata: {name: a}}".into());
        let objects = assert_offloaded(take_objects(&mut apply)).unwrap();
        assert_eq!(apply.manifests, None);

        let key = SealingKey::ephemeral().public();
        let (parts, _) = assert_offloaded(encrypt(key, objects)).unwrap();
        assert_eq!(parts.len(), 1);
    }
}
