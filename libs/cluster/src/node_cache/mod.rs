//! A live copy of a cluster's Nodes and CSRs.
//!
//! One watch on each kind serves any number of readers. A [`Reader`] looks at the cache through a
//! [`View`], and is woken only by changes to what it has looked at.

mod gap;
mod reader;
mod state;
mod table;
mod watch;

use tokio_util::task::AbortOnDropHandle;

pub use self::gap::Gap;
pub use self::reader::{Reader, View};
use self::state::SharedState;
use crate::request::with_timeout;
use crate::{Cluster, Error};

/// A live copy of all Nodes and all kubelets' CSRs. Its watches stop when it is dropped.
pub struct NodeCache {
    state: SharedState,
    _task: AbortOnDropHandle<()>,
}

impl Cluster {
    /// Starts to watch all Nodes and all kubelets' CSRs.
    pub fn node_cache(&self) -> NodeCache {
        let state = SharedState::default();
        let task = tokio::spawn(watch::run(self.client(), state.clone()));
        NodeCache {
            state,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl NodeCache {
    /// Returns a reader that has read nothing yet.
    pub fn reader(&self) -> Reader {
        Reader::new(self.state.clone())
    }

    /// Waits until the cache is complete, for as long as one request may take, and reads it.
    pub async fn read<T>(&self, look: impl Fn(&View<'_>) -> T) -> Result<T, Error> {
        let mut reader = self.reader();
        let read_when_complete = async {
            loop {
                match reader.read(&look) {
                    Ok(value) => return Ok(value),
                    Err(Gap::Listing | Gap::Outage(_)) => reader.changed().await,
                    Err(Gap::Forbidden(reason)) => {
                        let operation = "watch Nodes".to_owned();
                        return Err(Error::Forbidden { operation, reason });
                    }
                }
            }
        };
        with_timeout("list Nodes", read_when_complete).await?
    }

    /// Waits for an outage to end, for as long as one request may take.
    ///
    /// Call this before checking permissions: an API server that is starting refuses everyone.
    pub async fn until_server_is_up(&self) -> Result<(), Error> {
        let mut reader = self.reader();
        let outage_ended = async {
            while matches!(reader.read(|_| ()), Err(Gap::Outage(_))) {
                reader.changed().await;
            }
        };
        with_timeout("reach the API server", outage_ended).await
    }
}
