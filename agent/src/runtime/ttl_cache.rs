//! A short-lived cache that computes each value once, however many tasks want it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

const TTL: Duration = Duration::from_secs(10);

/// Values that all tasks share for ten seconds after the first one asks.
pub(crate) struct TtlCache<K, V> {
    entries: Mutex<HashMap<K, Entry<V>>>,
}

struct Entry<V> {
    created: Instant,
    cell: Arc<OnceCell<V>>,
}

impl<K, V> Default for TtlCache<K, V> {
    fn default() -> Self {
        Self {
            entries: Mutex::default(),
        }
    }
}

impl<K: Eq + Hash, V> TtlCache<K, V> {
    /// Returns the cell for `key`. The first caller fills it, and the others wait for that value.
    pub(crate) fn cell(&self, key: K) -> Arc<OnceCell<V>> {
        let mut entries = self.entries.lock();
        entries.retain(|_, entry| entry.created.elapsed() < TTL);

        let entry = entries.entry(key).or_insert_with(|| Entry {
            created: Instant::now(),
            cell: Arc::default(),
        });
        entry.cell.clone()
    }
}
