//! State that tasks share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

const FRESH: Duration = Duration::from_secs(10);

/// One task's panic must not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Values that are worked out once for all the tasks that want them within a few seconds.
pub(crate) struct Fresh<K, V>(Mutex<HashMap<K, Dated<V>>>);

type Dated<V> = (Instant, Arc<OnceCell<V>>);

impl<K, V> Default for Fresh<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Fresh<K, V> {
    pub(crate) fn cell(&self, key: K) -> Arc<OnceCell<V>> {
        let mut cells = lock(&self.0);
        cells.retain(|_, (made, _)| made.elapsed() < FRESH);
        cells
            .entry(key)
            .or_insert_with(|| (Instant::now(), Arc::default()))
            .1
            .clone()
    }
}
