//! The content of the cache, and the readers that wait for it to change.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::gap::Gap;
use super::table::Table;
use crate::csr::Request;
use crate::nodes::NodeSummary;

pub(super) type SharedState = Arc<Mutex<State>>;

/// What the watches write and the readers read.
#[derive(Default)]
pub(super) struct State {
    /// The Nodes. `None` until they are listed, and again from when either watch breaks.
    pub(super) nodes: Option<Table<NodeSummary>>,
    /// The CSRs, or the API server's refusal to show them. `None` as for `nodes`.
    pub(super) requests: Option<Result<Table<Request>, String>>,
    /// Why the watches last broke, until the Nodes are listed again.
    pub(super) gap: Option<Gap>,
    /// When the present run of refusals by an API server that is not ready began.
    pub(super) refused_since: Option<Instant>,
    pub(super) subscribers: Subscribers,
}

/// The readers to wake, by the index keys that they have looked at.
#[derive(Default)]
pub(super) struct Subscribers(HashMap<String, Vec<Arc<Notify>>>);

impl Subscribers {
    pub(super) fn add(&mut self, key: &str, reader: &Arc<Notify>) {
        self.0
            .entry(key.to_owned())
            .or_default()
            .push(reader.clone());
    }

    pub(super) fn remove(&mut self, key: &str, reader: &Arc<Notify>) {
        let Some(readers) = self.0.get_mut(key) else {
            return;
        };

        readers.retain(|other| !Arc::ptr_eq(other, reader));
        if readers.is_empty() {
            self.0.remove(key);
        }
    }

    pub(super) fn wake(&self, keys: &[String]) {
        for reader in keys.iter().filter_map(|key| self.0.get(key)).flatten() {
            reader.notify_one();
        }
    }

    pub(super) fn wake_all(&self) {
        for reader in self.0.values().flatten() {
            reader.notify_one();
        }
    }
}
