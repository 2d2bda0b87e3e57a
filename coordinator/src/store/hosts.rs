//! Host records, which bind each Node name in a cluster to one machine.
//!
//! A join creates a record, and only a leave deletes one.

use jiff::Timestamp;
use muster_messages::api::Page;
use muster_messages::host::{HostRecord, Joined, NodeState};
use muster_messages::value::{HostKey, JobId, NodeName};
use tokio::sync::MutexGuard;

use super::kv::{Kv, Stored};
use super::mirror::{Mirror, Snapshot};
use crate::error::Error;

const ALL_RECORDS: &str = "host.*.>";

/// A handle on the stored host records.
#[derive(Clone)]
pub(crate) struct HostRecords {
    kv: Kv,
    mirror: Mirror<HostRecord>,
}

fn key(cluster_uid: &str, name: &str) -> String {
    format!("host.{cluster_uid}.{name}")
}

fn leaving_key(cluster_uid: &str, name: &NodeName) -> String {
    format!("leaving.{cluster_uid}.{name}")
}

fn key_of(record: &HostRecord) -> String {
    key(&record.cluster_uid, &record.machine.name)
}

impl HostRecords {
    pub(crate) fn new(kv: Kv) -> Self {
        let mirror = Mirror::new(kv.clone(), ALL_RECORDS);
        Self { kv, mirror }
    }

    pub(crate) async fn get(
        &self,
        cluster_uid: &str,
        name: &NodeName,
    ) -> Result<Option<HostRecord>, Error> {
        Ok(self.get_with_revision(cluster_uid, name).await?.value)
    }

    /// Reads a record with the revision that [`Self::replace`] and [`Self::delete`] need.
    pub(crate) async fn get_with_revision(
        &self,
        cluster_uid: &str,
        name: &NodeName,
    ) -> Result<Stored<Option<HostRecord>>, Error> {
        self.kv.get(&key(cluster_uid, name)).await
    }

    /// Returns the records of all clusters.
    pub(crate) async fn all(&self) -> Result<Vec<HostRecord>, Error> {
        self.list(ALL_RECORDS).await
    }

    /// Returns the records of one cluster, in the order of their last change.
    pub(crate) async fn in_cluster(&self, cluster_uid: &str) -> Result<Vec<HostRecord>, Error> {
        self.list(&format!("host.{cluster_uid}.>")).await
    }

    async fn list(&self, pattern: &str) -> Result<Vec<HostRecord>, Error> {
        let records = self.kv.list(pattern).await?;
        Ok(records.into_iter().map(|record| record.value).collect())
    }

    /// Returns the records that have this Node name in any cluster, in the order of their last
    /// change.
    pub(crate) async fn named(&self, name: &NodeName) -> Result<Vec<HostRecord>, Error> {
        let page: Page<HostRecord> = self.kv.page(&key("*", name), 0, usize::MAX).await?;

        // A record that changes during the read comes twice, and the later one counts.
        let mut records: Vec<HostRecord> = Vec::new();
        for record in page.items {
            records.retain(|earlier| earlier.cluster_uid != record.cluster_uid);
            records.push(record);
        }
        Ok(records)
    }

    /// Returns up to `limit` records of all clusters, starting at the revision `from`.
    pub(crate) async fn page(&self, from: u64, limit: usize) -> Result<Page<HostRecord>, Error> {
        self.kv.page(ALL_RECORDS, from, limit).await
    }

    /// Returns the records of all clusters, from memory.
    pub(crate) async fn snapshot(&self) -> Result<MutexGuard<'_, Snapshot<HostRecord>>, Error> {
        self.mirror.read().await
    }

    /// Writes a record over `revision`. Returns `false` if another write came first.
    pub(crate) async fn replace(&self, revision: u64, record: &HostRecord) -> Result<bool, Error> {
        let key = key_of(record);
        let written = self.kv.compare_and_set(&key, revision, record).await?;
        Ok(written.is_some())
    }

    /// Deletes a record that was read at `revision`. Returns `false` if it has changed since.
    pub(crate) async fn delete(&self, revision: u64, record: &HostRecord) -> Result<bool, Error> {
        self.kv.delete(&key_of(record), revision).await
    }

    /// Notes that the leave `job` is about to change a recorded node, so that its record may no
    /// longer hold. The note has a key of its own, since released clients read the record.
    pub(crate) async fn mark_leaving(
        &self,
        cluster_uid: &str,
        name: &NodeName,
        job: &JobId,
    ) -> Result<(), Error> {
        if self.get(cluster_uid, name).await?.is_none() {
            return Ok(());
        }
        let mark = |existing: Option<&JobId>| existing.is_none().then(|| job.clone());
        self.kv
            .modify(&leaving_key(cluster_uid, name), mark)
            .await?;
        Ok(())
    }

    /// Returns whether a leave has changed the node since a join last saw it Ready.
    pub(crate) async fn is_leaving(&self, record: &HostRecord) -> Result<bool, Error> {
        let key = leaving_key(&record.cluster_uid, &record.machine.name);
        Ok(self.kv.get::<JobId>(&key).await?.value.is_some())
    }

    /// Removes the note of [`Self::mark_leaving`], if there is one.
    pub(crate) async fn unmark_leaving(
        &self,
        cluster_uid: &str,
        name: &NodeName,
    ) -> Result<(), Error> {
        self.kv.remove(&leaving_key(cluster_uid, name)).await
    }

    /// Makes a record expect a new SSH key, and accept any machine that proves to hold that key.
    ///
    /// Returns the changed record, or `None` if there is none.
    pub(crate) async fn pin_key(
        &self,
        cluster_uid: &str,
        name: &NodeName,
        host_key: &HostKey,
    ) -> Result<Option<HostRecord>, Error> {
        let pinned = |record: Option<&HostRecord>| {
            let mut record = record?.clone();
            record.machine.host_key = host_key.clone();
            record.machine.machine_id.clear();
            Some(record)
        };
        Ok(self.kv.modify(&key(cluster_uid, name), pinned).await?.value)
    }

    /// Records that a Node has been Ready, if it is the Node of the recorded machine.
    pub(crate) async fn mark_joined(
        &self,
        cluster_uid: &str,
        name: &NodeName,
        node: &NodeState,
    ) -> Result<(), Error> {
        let marked = |record: Option<&HostRecord>| {
            let record = record?;
            let joined = record.joined.as_ref();
            let is_marked = joined.is_some_and(|joined| joined.node_uid == node.uid);
            if is_marked || !node.is_of(&record.machine.machine_id) {
                return None;
            }

            let joined = Joined {
                node_uid: node.uid.clone(),
                at: Timestamp::now(),
            };
            Some(HostRecord {
                joined: Some(joined),
                ..record.clone()
            })
        };
        self.kv.modify(&key(cluster_uid, name), marked).await?;
        Ok(())
    }
}

impl Snapshot<HostRecord> {
    pub(crate) fn record(&self, cluster_uid: &str, name: &str) -> Option<&HostRecord> {
        self.get(&key(cluster_uid, name))
    }

    /// Returns the records of one cluster in the order of their names, from the name `first`.
    pub(crate) fn in_cluster(
        &self,
        cluster_uid: &str,
        first: &str,
    ) -> impl Iterator<Item = &HostRecord> {
        self.range(key(cluster_uid, ""), first)
    }
}
