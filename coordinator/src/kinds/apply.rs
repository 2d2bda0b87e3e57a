//! `Apply`: encrypts manifests to their cluster's agents before they are stored.

use muster_messages::api::ApiError;
use muster_messages::failure::Code;
use muster_messages::job::Apply;
use muster_messages::task::{Queue, QueueScope, Role};
use muster_messages::transfer::Transfer;
use muster_messages::value::{ClusterName, TransferId};
use serde_json::Value;

use crate::agents::Presence;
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
        let objects = apply.objects().map_err(|problem| vec![problem])?;
        apply.manifests = None;

        for cluster in apply.agents() {
            let upload = self.seal(&objects, lane, &cluster).await?;
            apply.uploads.entry(cluster).or_default().push(upload);
        }
        Ok(())
    }

    /// Encrypts objects to the key of a cluster's online agents, and stores them.
    pub(crate) async fn seal(
        &self,
        objects: &[Value],
        lane: &QueueScope,
        cluster: &ClusterName,
    ) -> Result<Transfer, ApiError> {
        let queue = Queue {
            lane: lane.clone(),
            role: Role::Cluster(cluster.clone()),
        };
        let key = self.presence.sealing_key(&queue);
        let key = key.ok_or_else(|| no_usable_key(cluster))?;

        let id = TransferId::of(uuid::Uuid::now_v7());
        let sealed = muster_bus::seal_parts(&key, id, objects);
        let (parts, upload) = sealed.map_err(|_| no_usable_key(cluster))?;
        self.transfers.put_all(parts).await?;
        Ok(upload)
    }
}

fn no_usable_key(cluster: &ClusterName) -> ApiError {
    let message = format!(
        "manifests are encrypted to cluster {cluster}, which has no agent online, or agents with \
         different keys"
    );
    ApiError::new(Code::AGENT_OFFLINE, message)
}
