//! Reading the cache, and waiting for what was read to change.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::Notify;

use super::gap::Gap;
use super::state::SharedState;
use super::table::{Indexed, Table, name_key};
use crate::csr::Request;
use crate::nodes::NodeSummary;

/// A key that every reader subscribes to, so that one that found nothing to read is still woken
/// when a list ends or a watch breaks.
const EVERY_READER_KEY: &str = "";

/// Reads the cache, and is woken only by changes to what it last read.
pub struct Reader {
    state: SharedState,
    signal: Arc<Notify>,
    subscribed_keys: HashSet<String>,
}

impl Reader {
    pub(super) fn new(state: SharedState) -> Self {
        Self {
            state,
            signal: Arc::default(),
            subscribed_keys: HashSet::new(),
        }
    }

    /// Calls `look` with the cache as it is, and subscribes to what `look` asks for.
    ///
    /// Nodes and CSRs are shown together or not at all, so that neither runs ahead after an
    /// outage.
    pub fn read<T>(&mut self, look: impl FnOnce(&View<'_>) -> T) -> Result<T, Gap> {
        let mut state = self.state.lock();
        let keys_read = RefCell::new(HashSet::from([EVERY_READER_KEY.to_owned()]));
        let result = match (&state.nodes, &state.requests) {
            (Some(nodes), Some(requests)) => Ok(look(&View {
                nodes,
                requests,
                keys_read: &keys_read,
            })),
            _ => Err(state.gap.clone().unwrap_or(Gap::Listing)),
        };

        let keys_read = keys_read.into_inner();
        for key in self.subscribed_keys.difference(&keys_read) {
            state.subscribers.remove(key, &self.signal);
        }
        for key in keys_read.difference(&self.subscribed_keys) {
            state.subscribers.add(key, &self.signal);
        }
        self.subscribed_keys = keys_read;

        result
    }

    /// Waits until the last read might come out differently.
    pub async fn changed(&self) {
        self.signal.notified().await;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        for key in &self.subscribed_keys {
            state.subscribers.remove(key, &self.signal);
        }
    }
}

/// The cache at one moment. It notes what is asked of it, for [`Reader::changed`].
pub struct View<'a> {
    nodes: &'a Table<NodeSummary>,
    requests: &'a Result<Table<Request>, String>,
    keys_read: &'a RefCell<HashSet<String>>,
}

impl<'a> View<'a> {
    /// Returns the Nodes and CSRs whose node name has the same first DNS label as `name`.
    pub fn like(&self, name: &str) -> (Vec<&'a NodeSummary>, Vec<&'a Request>) {
        self.lookup(&name_key(name))
    }

    /// Returns the Nodes that have this address, and the CSRs that ask for it.
    pub fn at(&self, address: IpAddr) -> (Vec<&'a NodeSummary>, Vec<&'a Request>) {
        self.lookup(&address.to_string())
    }

    /// Returns one Node. Unlike the other methods, this does not subscribe to changes.
    pub fn node(&self, name: &str) -> Option<&'a NodeSummary> {
        self.nodes.get(name)
    }

    /// Returns every Node.
    pub fn nodes(&self) -> impl Iterator<Item = &'a NodeSummary> + use<'a> {
        self.subscribe(NodeSummary::ALL_KEY);
        self.nodes.values()
    }

    /// Returns the Nodes in the order of their names, starting at the name `first`.
    pub fn nodes_from(&self, first: &str) -> impl Iterator<Item = &'a NodeSummary> + use<'a> {
        self.subscribe(NodeSummary::ALL_KEY);
        self.nodes.values_from(first)
    }

    /// Returns every CSR.
    pub fn requests(&self) -> impl Iterator<Item = &'a Request> + use<'a> {
        self.subscribe(Request::ALL_KEY);
        self.requests.iter().flat_map(|table| table.values())
    }

    /// Returns the API server's message while it does not let this client watch CSRs. The view
    /// then shows none.
    pub fn csr_refusal(&self) -> Option<&'a str> {
        self.requests.as_ref().err().map(String::as_str)
    }

    fn lookup(&self, key: &str) -> (Vec<&'a NodeSummary>, Vec<&'a Request>) {
        self.subscribe(key);

        let requests = match self.requests {
            Ok(table) => table.lookup(key),
            Err(_) => Vec::new(),
        };
        (self.nodes.lookup(key), requests)
    }

    fn subscribe(&self, key: &str) {
        self.keys_read.borrow_mut().insert(key.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn put_node(state: &SharedState, name: &str) {
        let node = NodeSummary {
            name: name.to_owned(),
            ..NodeSummary::default()
        };

        let mut state = state.lock();
        let changed_keys = state.nodes.as_mut().unwrap().put(name, Some(node));
        state.subscribers.wake(&changed_keys);
    }

    fn was_woken(reader: &Reader) -> bool {
        reader.changed().now_or_never().is_some()
    }

    #[test]
    fn a_reader_is_woken_only_by_what_it_last_read() {
        let state = SharedState::default();
        state.lock().nodes = Some(Table::default());
        state.lock().requests = Some(Ok(Table::default()));
        let mut reader = Reader::new(state.clone());

        assert_eq!(reader.read(|view| view.like("A").0.len()), Ok(0));
        put_node(&state, "b");
        assert!(!was_woken(&reader));
        put_node(&state, "a.example");
        assert!(was_woken(&reader));

        assert_eq!(reader.read(|view| view.like("b").0.len()), Ok(1));
        put_node(&state, "a");
        assert!(!was_woken(&reader));
    }

    #[test]
    fn nodes_are_not_shown_before_the_csrs_are_listed() {
        let state = SharedState::default();
        state.lock().nodes = Some(Table::default());
        let mut reader = Reader::new(state.clone());

        assert_eq!(reader.read(|_| ()), Err(Gap::Listing));
        state.lock().subscribers.wake_all();
        assert!(was_woken(&reader));
    }
}
