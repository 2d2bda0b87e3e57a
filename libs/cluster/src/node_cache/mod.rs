//! A live copy of a cluster's Nodes and CSRs, kept by one watch on each however many readers there are.

mod follow;
mod table;

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::follow::gap;
use self::table::{Keyed, Table, key_of};
use crate::Cluster;
use crate::csr::Request;
use crate::error::{Error, request};
use crate::nodes::NodeSummary;

/// Why the copy can't be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Gap {
    /// It is being listed, and nothing has gone wrong.
    #[error("it is being listed")]
    Listing,
    /// The API server does not answer.
    #[error("{0}")]
    Outage(String),
    /// The API server does not let this client watch Nodes.
    #[error("{0}")]
    Forbidden(String),
}

#[derive(Default)]
struct State {
    /// `None` until the first list is in, and again from when either watch breaks.
    nodes: Option<Table<NodeSummary>>,
    /// An error is the API server's refusal.
    requests: Option<Result<Table<Request>, String>>,
    trouble: Option<Gap>,
    /// Since when refusals have been put down to a server that is starting.
    doubted_since: Option<tokio::time::Instant>,
    /// Who is woken by a change under each key.
    readers: HashMap<String, Vec<Arc<Notify>>>,
}

impl State {
    fn wake(&self, keys: &[String]) {
        keys.iter()
            .filter_map(|key| self.readers.get(key))
            .flatten()
            .for_each(|reader| reader.notify_one());
    }

    fn wake_all(&self) {
        self.readers
            .values()
            .flatten()
            .for_each(|reader| reader.notify_one());
    }
}

type SharedState = Arc<Mutex<State>>;

fn lock(state: &SharedState) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The copy. Its watches stop when it is dropped.
pub struct NodeCache {
    state: SharedState,
    _task: AbortOnDropHandle<()>,
}

impl Cluster {
    /// Starts to follow all Nodes and all kubelets' CSRs.
    pub fn node_cache(&self) -> NodeCache {
        let state = SharedState::default();
        NodeCache {
            _task: AbortOnDropHandle::new(tokio::spawn(follow::run(
                self.client.clone(),
                state.clone(),
            ))),
            state,
        }
    }
}

impl NodeCache {
    /// A reader that has read nothing yet.
    pub fn reader(&self) -> Reader {
        Reader {
            state: self.state.clone(),
            signal: Arc::default(),
            keys: Vec::new(),
        }
    }

    /// Reads the copy once it is whole.
    pub async fn read<T>(&self, look: impl Fn(&View<'_>) -> T) -> Result<T, Error> {
        let mut reader = self.reader();
        let settled = async {
            loop {
                match reader.read(&look) {
                    Ok(seen) => return Ok(Ok(seen)),
                    Err(Gap::Forbidden(reason)) => {
                        return Ok(Err(Error::Forbidden {
                            operation: "watch Nodes".to_owned(),
                            reason,
                        }));
                    }
                    Err(Gap::Listing | Gap::Outage(_)) => reader.changed().await,
                }
            }
        };
        request("list Nodes", settled).await?
    }

    /// Waits out an outage. A server that is starting refuses everyone, which says nothing of their permissions.
    pub async fn until_server_is_up(&self) -> Result<(), Error> {
        let mut reader = self.reader();
        let up = async {
            while matches!(reader.read(|_| ()), Err(Gap::Outage(_))) {
                reader.changed().await;
            }
            Ok(())
        };
        request("reach the API server", up).await
    }
}

/// Reads the copy, and is woken only by changes to what it has read.
pub struct Reader {
    state: SharedState,
    signal: Arc<Notify>,
    keys: Vec<String>,
}

impl Reader {
    /// Nodes and CSRs are shown together or not at all, so that after an outage neither runs ahead.
    pub fn read<T>(&mut self, look: impl FnOnce(&View<'_>) -> T) -> Result<T, Gap> {
        let shared = self.state.clone();
        let mut state = lock(&shared);
        // Every reader has the empty key, so that one which found nothing to read hears of the first list.
        let keys = RefCell::new(vec![String::new()]);
        let seen = match (&state.nodes, &state.requests) {
            (Some(nodes), Some(requests)) => Ok(look(&View {
                nodes,
                requests,
                keys: &keys,
            })),
            _ => Err(state.trouble.clone().unwrap_or(Gap::Listing)),
        };
        self.listen_for(keys.into_inner(), &mut state);
        seen
    }

    /// Waits until the last read might come out differently.
    pub async fn changed(&self) {
        self.signal.notified().await;
    }

    fn listen_for(&mut self, keys: Vec<String>, state: &mut State) {
        for key in self.keys.iter().filter(|key| !keys.contains(key)) {
            let readers = state.readers.entry(key.clone()).or_default();
            readers.retain(|reader| !Arc::ptr_eq(reader, &self.signal));
            if readers.is_empty() {
                state.readers.remove(key);
            }
        }
        for key in keys.iter().filter(|key| !self.keys.contains(key)) {
            state
                .readers
                .entry(key.clone())
                .or_default()
                .push(self.signal.clone());
        }
        self.keys = keys;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.listen_for(Vec::new(), &mut lock(&self.state.clone()));
    }
}

/// The copy at one moment.
pub struct View<'a> {
    nodes: &'a Table<NodeSummary>,
    requests: &'a Result<Table<Request>, String>,
    keys: &'a RefCell<Vec<String>>,
}

impl<'a> View<'a> {
    /// The Nodes and CSRs whose name starts with the same label as `name`.
    pub fn like(&self, name: &str) -> (Vec<&'a NodeSummary>, Vec<&'a Request>) {
        self.under(&key_of(name))
    }

    /// The Nodes that have this address, and the CSRs that ask for it.
    pub fn at(&self, address: IpAddr) -> (Vec<&'a NodeSummary>, Vec<&'a Request>) {
        self.under(&address.to_string())
    }

    /// One Node, whose changes do not wake the reader.
    pub fn node(&self, name: &str) -> Option<&'a NodeSummary> {
        self.nodes.items.get(name)
    }

    /// Every Node.
    pub fn nodes(&self) -> impl Iterator<Item = &'a NodeSummary> + use<'a> {
        self.note(NodeSummary::ALL);
        self.nodes.items.values()
    }

    /// Every CSR.
    pub fn requests(&self) -> impl Iterator<Item = &'a Request> + use<'a> {
        self.note(Request::ALL);
        self.requests.iter().flat_map(|table| table.items.values())
    }

    /// The API server's words, while it does not let this client watch CSRs. There then seem to be none.
    pub fn csr_refusal(&self) -> Option<&'a str> {
        self.requests.as_ref().err().map(String::as_str)
    }

    fn under(&self, key: &str) -> (Vec<&'a NodeSummary>, Vec<&'a Request>) {
        self.note(key);
        (
            self.nodes.under(key),
            self.requests
                .iter()
                .flat_map(|table| table.under(key))
                .collect(),
        )
    }

    fn note(&self, key: &str) {
        let mut keys = self.keys.borrow_mut();
        if !keys.iter().any(|known| known == key) {
            keys.push(key.to_owned());
        }
    }
}
