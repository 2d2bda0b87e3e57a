//! Fetches a job's uploads, and stores a task's output. Both pass through the coordinator.

use std::fmt::Display;

use muster_bus::SealingKey;
use muster_messages::call::CallBody;
use muster_messages::failure::{Code, Failure};
use muster_messages::manifest;
use muster_messages::transfer::{PART_BYTES, Packer, Part, PartId, Transfer, Unpacker};
use muster_messages::value::TransferId;
use serde::Serialize;
use serde_json::Value;

use super::claim::Claim;
use super::outcome::{Abort, Outcome};

/// The most full parts that the uploads of one job can have.
const MAX_FULL_PARTS: u64 = (2 * manifest::LARGEST / PART_BYTES) as u64;

/// Fetches the job's uploads, decrypts them with `key`, and returns the objects in them.
pub(crate) async fn fetch_uploads(
    claim: &Claim,
    uploads: &[Transfer],
    key: &SealingKey,
) -> Result<Vec<Value>, Abort> {
    // All but the last part of each upload are full.
    let full_parts = uploads
        .iter()
        .map(|upload| upload.parts.saturating_sub(1))
        .fold(0, u64::saturating_add);
    if full_parts > MAX_FULL_PARTS {
        return Err(unreadable("they are too large").into());
    }

    let mut objects = Vec::new();
    for upload in uploads {
        let mut unpacker = Unpacker::default();
        for id in upload.part_ids() {
            let sealed = fetch_part(claim, id).await?;
            let sealed = sealed.ok_or_else(|| unreadable("they have expired"))?;
            let part = key.open_bytes(&sealed).map_err(unreadable)?;
            objects.extend(unpacker.feed::<Value>(&part).map_err(unreadable)?);
        }
        unpacker.verify(upload).map_err(unreadable)?;
    }
    Ok(objects)
}

/// Fetches one part of the job's uploads. Returns `None` if it has expired.
pub(crate) async fn fetch_part(claim: &Claim, id: PartId) -> Result<Option<Vec<u8>>, Abort> {
    Ok(claim.call(CallBody::Fetch(id)).await?.part)
}

fn unreadable(cause: impl Display) -> Failure {
    Failure::new(
        Code::TRANSFER_LOST,
        format!("the job's manifests can't be read: {cause}"),
        "submit the job again",
    )
}

/// A task's output: a stream of records that the coordinator stores in parts.
pub(crate) struct Output<'a> {
    claim: &'a Claim,
    packer: Packer,
}

impl<'a> Output<'a> {
    pub(crate) fn new(claim: &'a Claim) -> Self {
        Self {
            claim,
            packer: Packer::new(TransferId::of(&claim.task.attempt)),
        }
    }

    /// Appends a record, and stores each part that it fills.
    pub(crate) async fn write(&mut self, record: &(impl Serialize + Sync)) -> Result<(), Abort> {
        for part in self.packer.push(record) {
            store(self.claim, part).await?;
        }
        Ok(())
    }

    /// Stores the last part, and returns the reference to the output for the task's outcome.
    pub(crate) async fn close(self) -> Result<Transfer, Abort> {
        let (last_part, output) = self.packer.finish();
        store(self.claim, last_part).await?;
        Ok(output)
    }

    /// Closes the output, and returns the outcome that delivers it.
    ///
    /// With a `failure`, the task fails and the user still gets the output.
    pub(crate) async fn finish(
        self,
        message: String,
        failure: Option<Failure>,
    ) -> Result<Outcome, Abort> {
        Ok(Outcome::Delivered {
            message,
            output: self.close().await?,
            failure,
        })
    }
}

async fn store(claim: &Claim, (id, bytes): Part) -> Result<(), Abort> {
    store_part(claim, id.part, bytes).await
}

/// Has the coordinator store the part of the task's output that has this position.
pub(crate) async fn store_part(claim: &Claim, position: u64, bytes: Vec<u8>) -> Result<(), Abort> {
    let mut answer = claim.call(CallBody::Keep(position, bytes)).await?;
    match answer.objections.pop() {
        Some(refusal) => Err(refusal.into()),
        None => Ok(()),
    }
}
