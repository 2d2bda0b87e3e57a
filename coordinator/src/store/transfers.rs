//! The parts of uploads and of tasks' outputs, which the transfer stream keeps for a limited time.

use futures::{StreamExt, TryStreamExt, stream};
use muster_bus::Bus;
use muster_messages::transfer::{Part, PartId};

use crate::error::Error;

const CONCURRENT_WRITES: usize = 8;

/// A handle on the transfer stream.
#[derive(Clone)]
pub(crate) struct Transfers {
    bus: Bus,
}

impl Transfers {
    pub(crate) fn new(bus: Bus) -> Self {
        Self { bus }
    }

    /// Reads a part. Returns `None` if it has expired or never existed.
    pub(crate) async fn get(&self, id: &PartId) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.bus.part(id).await?)
    }

    /// Stores a part, unless it is stored already.
    pub(crate) async fn put(&self, id: &PartId, bytes: Vec<u8>) -> Result<(), Error> {
        Ok(self.bus.keep_part(id, bytes).await?)
    }

    /// Stores several parts at a time.
    pub(crate) async fn put_all(&self, parts: Vec<Part>) -> Result<(), Error> {
        stream::iter(parts)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_WRITES, |(id, bytes)| async move {
                self.put(&id, bytes).await
            })
            .await
    }
}
