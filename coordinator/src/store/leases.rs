//! The stored node leases. Whether one is in force is decided in [`crate::node_leases`].

use muster_messages::value::NodeName;

use super::kv::{Kv, Stored};
use crate::decide::node_lease::NodeLease;
use crate::error::Error;

/// A handle on the stored node leases.
#[derive(Clone)]
pub(crate) struct LeaseRecords {
    kv: Kv,
}

/// The store key of one node's lease.
pub(crate) struct LeaseKey(String);

impl LeaseKey {
    pub(crate) fn new(cluster_uid: &str, node: &NodeName) -> Self {
        Self(format!("lease.{cluster_uid}.{node}"))
    }
}

impl LeaseRecords {
    pub(crate) fn new(kv: Kv) -> Self {
        Self { kv }
    }

    pub(crate) async fn get(&self, key: &LeaseKey) -> Result<Stored<Option<NodeLease>>, Error> {
        self.kv.get(&key.0).await
    }

    /// Returns the keys of all stored leases.
    pub(crate) async fn keys(&self) -> Result<Vec<LeaseKey>, Error> {
        let entries = self.kv.entries("lease.*.>").await?;
        Ok(entries
            .into_iter()
            .map(|entry| LeaseKey(entry.key))
            .collect())
    }

    /// Writes a lease over `revision`. Returns `false` if another write came first.
    pub(crate) async fn replace(
        &self,
        key: &LeaseKey,
        revision: u64,
        lease: &NodeLease,
    ) -> Result<bool, Error> {
        let written = self.kv.compare_and_set(&key.0, revision, lease).await?;
        Ok(written.is_some())
    }

    /// Deletes a lease that was read at `revision`, unless it has been taken again since.
    pub(crate) async fn delete(&self, key: &LeaseKey, revision: u64) -> Result<(), Error> {
        self.kv.delete(&key.0, revision).await?;
        Ok(())
    }
}
