//! A copy in memory of the store's keys under one pattern.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, MutexGuard};

use super::kv::{Kv, NEVER_WRITTEN, Stored};
use crate::error::Error;

/// Serves lists of many records without reading them all from NATS each time.
///
/// It has no background task. Each read first fetches what has changed since the last one, so it
/// sees every write that has finished, by any coordinator. Clones share one copy.
pub(crate) struct Mirror<T> {
    kv: Kv,
    pattern: &'static str,
    snapshot: Arc<Mutex<Snapshot<T>>>,
}

/// The readable values under a [`Mirror`]'s pattern, by their full keys.
pub(crate) struct Snapshot<T> {
    values: BTreeMap<String, T>,
    revision: u64,
}

impl<T: DeserializeOwned> Mirror<T> {
    pub(super) fn new(kv: Kv, pattern: &'static str) -> Self {
        let snapshot = Snapshot {
            values: BTreeMap::new(),
            revision: NEVER_WRITTEN,
        };
        Self {
            kv,
            pattern,
            snapshot: Arc::new(Mutex::new(snapshot)),
        }
    }

    /// Returns the current values. Other readers wait until the result is dropped.
    pub(crate) async fn read(&self) -> Result<MutexGuard<'_, Snapshot<T>>, Error> {
        let mut snapshot = self.snapshot.lock().await;

        let after = snapshot.revision;
        let apply = |key: &str, change| snapshot.apply(key, change);
        self.kv.changes(self.pattern, after, apply).await?;
        Ok(snapshot)
    }
}

impl<T> Clone for Mirror<T> {
    fn clone(&self) -> Self {
        Self {
            kv: self.kv.clone(),
            pattern: self.pattern,
            snapshot: self.snapshot.clone(),
        }
    }
}

impl<T> Snapshot<T> {
    /// Returns the revision of the latest change, which tells whether two snapshots differ.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// Returns the values whose keys start with `prefix`, in order, from the key `prefix + first`.
    pub(super) fn range(
        &self,
        prefix: String,
        first: &str,
    ) -> impl Iterator<Item = &T> + use<'_, T> {
        self.values
            .range(format!("{prefix}{first}")..)
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .map(|(_, value)| value)
    }

    fn apply(&mut self, key: &str, change: Stored<Option<T>>) {
        match change.value {
            Some(value) => self.values.insert(key.to_owned(), value),
            None => self.values.remove(key),
        };
        self.revision = change.revision;
    }
}

impl<T> Deref for Snapshot<T> {
    type Target = BTreeMap<String, T>;

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}
