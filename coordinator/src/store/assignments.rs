//! The site, labels and taints that Muster has given each node.
//!
//! A host record can't hold them: released clients read it, and a machine that joins from user-data
//! has none.

use muster_messages::fleet::Assignment;
use muster_messages::value::{ClusterName, Managed, NodeName};
use serde::{Deserialize, Serialize};
use tokio::sync::MutexGuard;

use super::kv::Kv;
use super::mirror::{Mirror, Snapshot};
use super::replacements::Replacements;
use crate::decide::JobRecord;
use crate::error::Error;

/// A handle on the stored assignments.
#[derive(Clone)]
pub(crate) struct Assignments {
    kv: Kv,
    mirror: Mirror<AssignmentRecord>,
}

/// An assignment as it is stored. The names of its fields are part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AssignmentRecord {
    pub(crate) cluster: ClusterName,
    pub(crate) managed: Option<Managed>,
    pub(crate) cluster_uid: String,
    pub(crate) name: NodeName,
    pub(crate) assignment: Assignment,
}

fn key(cluster_uid: &str, name: &str) -> String {
    format!("assigned.{cluster_uid}.{name}")
}

impl Assignments {
    pub(crate) fn new(kv: Kv) -> Self {
        let mirror = Mirror::new(kv.clone(), "assigned.*.>");
        Self { kv, mirror }
    }

    /// Returns the assignments of all clusters, from memory.
    pub(crate) async fn snapshot(
        &self,
    ) -> Result<MutexGuard<'_, Snapshot<AssignmentRecord>>, Error> {
        self.mirror.read().await
    }

    /// Stores what `change` makes of the assignment of a node in the cluster of `job`.
    ///
    /// Nothing is written if `change` returns `None` or the same assignment. What a replacement
    /// restores for others is left out.
    pub(crate) async fn modify(
        &self,
        job: &JobRecord,
        name: &NodeName,
        mut change: impl FnMut(Option<&Assignment>) -> Option<Assignment>,
    ) -> Result<(), Error> {
        let Some(cluster_uid) = &job.cluster_uid else {
            return Ok(());
        };
        let replacements = Replacements::new(self.kv.clone());
        let replacing = replacements.get(cluster_uid, name).await?;

        let change_record = |record: Option<&AssignmentRecord>| {
            let current = record.map(|record| &record.assignment);
            let mut assignment = change(current)?;
            if let Some(saved) = &replacing {
                saved.replacement.disown_foreign(&mut assignment);
            }
            if Some(&assignment) == current {
                return None;
            }
            Some(AssignmentRecord {
                cluster: job.job.cluster(),
                managed: job.job.common().managed.clone(),
                cluster_uid: cluster_uid.clone(),
                name: name.clone(),
                assignment,
            })
        };
        self.kv
            .modify(&key(cluster_uid, name), change_record)
            .await?;
        Ok(())
    }

    /// Deletes a node's assignment, if it has one.
    pub(crate) async fn delete(&self, cluster_uid: &str, name: &NodeName) -> Result<(), Error> {
        self.kv.remove(&key(cluster_uid, name)).await
    }
}

impl Snapshot<AssignmentRecord> {
    pub(crate) fn assignment(&self, cluster_uid: &str, name: &str) -> Option<&Assignment> {
        Some(&self.get(&key(cluster_uid, name))?.assignment)
    }

    /// Returns the assignments of one cluster in the order of their names, from the name `first`.
    pub(crate) fn in_cluster(
        &self,
        cluster_uid: &str,
        first: &str,
    ) -> impl Iterator<Item = &AssignmentRecord> {
        self.range(key(cluster_uid, ""), first)
    }
}
