//! The parts of uploads and of tasks' outputs, which the transfer stream keeps for a limited time.

use futures::{StreamExt, TryStreamExt, stream};
use muster_bus::Bus;
use muster_messages::task::TaskId;
use muster_messages::transfer::{Part, PartId};
use muster_messages::value::{CredentialName, TransferId};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::Error;

const CONCURRENT_WRITES: usize = 8;

/// Whose a part is, which decides who may download it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Owner {
    /// It is the output of this task.
    Task(TaskId),
    /// This verified user has uploaded it.
    User(CredentialName),
}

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

    /// Returns the first part of a transfer at or after the stream position `from`, and its position.
    pub(crate) async fn next(
        &self,
        transfer: &TransferId,
        from: u64,
    ) -> Result<Option<(u64, Part)>, Error> {
        Ok(self.bus.next_part(transfer, from).await?)
    }

    /// Reads a part with its owner, if it has one.
    pub(crate) async fn get_with_owner(
        &self,
        id: &PartId,
    ) -> Result<Option<(Vec<u8>, Option<Owner>)>, Error> {
        let part = self.bus.owned_part(id).await?;
        Ok(part.map(|(bytes, owner)| (bytes, owner.as_deref().and_then(parse_owner))))
    }

    /// Stores a part of a task's output or of a user's upload, unless it is stored already.
    ///
    /// The id of an output can be guessed, so an output replaces what a user has put in its place.
    pub(crate) async fn put_owned(
        &self,
        id: &PartId,
        bytes: Vec<u8>,
        owner: &Owner,
    ) -> Result<(), Error> {
        let replaces = |earlier: Option<&str>| {
            let is_upload = matches!(earlier.and_then(parse_owner), Some(Owner::User(_)));
            is_upload && matches!(owner, Owner::Task(_))
        };
        let name = json!(owner).to_string();
        Ok(self.bus.keep_owned_part(id, bytes, &name, replaces).await?)
    }

    /// Stores a part with no owner, unless it is stored already.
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

fn parse_owner(header: &str) -> Option<Owner> {
    serde_json::from_str(header).ok()
}
