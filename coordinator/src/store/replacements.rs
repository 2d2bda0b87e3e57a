//! The replacements that have begun and not finished.

use muster_messages::replacement::SavedReplacement;
use muster_messages::value::NodeName;

use super::kv::Kv;
use crate::error::Error;

/// A handle on the stored replacements.
#[derive(Clone)]
pub(crate) struct Replacements {
    kv: Kv,
}

fn key(cluster_uid: &str, name: &NodeName) -> String {
    format!("replacing.{cluster_uid}.{name}")
}

impl Replacements {
    pub(crate) fn new(kv: Kv) -> Self {
        Self { kv }
    }

    pub(crate) async fn get(
        &self,
        cluster_uid: &str,
        name: &NodeName,
    ) -> Result<Option<SavedReplacement>, Error> {
        Ok(self.kv.get(&key(cluster_uid, name)).await?.value)
    }

    /// Stores what `change` makes of a node's replacement, and returns it as it then is.
    pub(crate) async fn modify(
        &self,
        cluster_uid: &str,
        name: &NodeName,
        change: impl FnMut(Option<&SavedReplacement>) -> Option<SavedReplacement>,
    ) -> Result<Option<SavedReplacement>, Error> {
        Ok(self.kv.modify(&key(cluster_uid, name), change).await?.value)
    }

    pub(crate) async fn delete(&self, cluster_uid: &str, name: &NodeName) -> Result<(), Error> {
        self.kv.remove(&key(cluster_uid, name)).await
    }
}
