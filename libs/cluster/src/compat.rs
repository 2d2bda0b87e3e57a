//! Keeps the released API working: the earlier names of renamed items, and auto traits.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::drain::DrainablePod;
use crate::node_cache::{NodeCache, Reader};
use crate::{Cluster, Error};

pub use crate::drain::DrainablePod as Tenant;

/// The released path of [`node_cache`](crate::node_cache).
pub mod mirror {
    pub use crate::node_cache::{Gap, NodeCache as Mirror, Reader, View};
}

impl Cluster {
    /// Calls [`Cluster::node_cache`].
    #[deprecated(note = "use `node_cache`")]
    pub fn mirror(&self) -> NodeCache {
        self.node_cache()
    }

    /// Calls [`Cluster::drainable_pods`].
    #[deprecated(note = "use `drainable_pods`")]
    pub async fn tenants(&self, node: &str) -> Result<Vec<DrainablePod>, Error> {
        self.drainable_pods(node).await
    }

    /// Calls [`Cluster::retry`].
    #[deprecated(note = "use `retry`")]
    pub async fn persist<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.retry(attempt).await
    }
}

impl Error {
    /// Calls [`Error::is_transient`].
    #[deprecated(note = "use `is_transient`")]
    pub fn is_passing(&self) -> bool {
        self.is_transient()
    }
}

// These types were released as unwind safe, which a `parking_lot` lock inside them does not imply.
// Nothing that can panic runs while their state is half changed.
impl UnwindSafe for NodeCache {}
impl RefUnwindSafe for NodeCache {}
impl UnwindSafe for Reader {}
impl RefUnwindSafe for Reader {}
