//! The stored permits. Each cluster has one record, so that one write checks and takes a permit.

use super::kv::Kv;
use super::mirror::Mirror;
use crate::decide::permit::{Permit, Permits};
use crate::error::Error;

/// A handle on the stored permits.
#[derive(Clone)]
pub(crate) struct PermitRecords {
    kv: Kv,
    mirror: Mirror<Permits>,
}

fn key(cluster_uid: &str) -> String {
    format!("permits.{cluster_uid}")
}

impl PermitRecords {
    pub(crate) fn new(kv: Kv) -> Self {
        Self {
            mirror: Mirror::new(kv.clone(), "permits.*"),
            kv,
        }
    }

    pub(crate) async fn get(&self, cluster_uid: &str) -> Result<Permits, Error> {
        let stored = self.kv.get(&key(cluster_uid)).await?;
        Ok(stored.value.unwrap_or_default())
    }

    /// Returns the permits of all clusters.
    pub(crate) async fn all(&self) -> Result<Vec<Permit>, Error> {
        let snapshot = self.mirror.read().await?;
        Ok(snapshot.values().flat_map(|it| it.0.clone()).collect())
    }

    /// Changes a cluster's permits, and returns them as they then are.
    pub(crate) async fn change(
        &self,
        cluster_uid: &str,
        change: impl Fn(&mut Permits),
    ) -> Result<Permits, Error> {
        let changed = |current: Option<&Permits>| {
            let current = current.cloned().unwrap_or_default();
            let mut next = current.clone();
            change(&mut next);
            (next != current).then_some(next)
        };
        let stored = self.kv.modify(&key(cluster_uid), changed).await?;
        Ok(stored.value.unwrap_or_default())
    }
}
