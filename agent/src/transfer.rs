//! A task's uploads and its output. Both pass through the coordinator, under the task's claim.

use muster_bus::SealingKey;
use muster_messages::call::{Report, Say};
use muster_messages::failure::{Code, Failure};
use muster_messages::manifest;
use muster_messages::transfer::{PART_BYTES, Packer, Part, Transfer, Unpacker};
use muster_messages::value::TransferId;
use serde::Serialize;
use serde_json::Value;

use crate::claim::{Claim, Stop};

fn lost(cause: impl std::fmt::Display) -> Failure {
    Failure::new(
        Code::TRANSFER_LOST,
        format!("the job's manifests can't be read: {cause}"),
        "submit them again",
    )
}

pub(crate) async fn fetch(
    claim: &Claim,
    uploads: &[Transfer],
    key: &SealingKey,
) -> Result<Vec<Value>, Stop> {
    let full_parts = uploads
        .iter()
        .map(|upload| upload.parts.saturating_sub(1))
        .fold(0, u64::saturating_add);
    if full_parts > (2 * manifest::LARGEST / PART_BYTES) as u64 {
        return Err(lost("they are too large").into());
    }
    let mut objects = Vec::new();
    for upload in uploads {
        let mut unpacker = Unpacker::default();
        for id in upload.part_ids() {
            let sealed = claim
                .say(Say::Fetch(id))
                .await?
                .part
                .ok_or_else(|| lost("they have expired"))?;
            objects.extend(
                unpacker
                    .feed::<Value>(&key.open_bytes(&sealed).map_err(lost)?)
                    .map_err(lost)?,
            );
        }
        unpacker.verify(upload).map_err(lost)?;
    }
    Ok(objects)
}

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

    pub(crate) async fn write(&mut self, record: &(impl Serialize + Sync)) -> Result<(), Stop> {
        for part in self.packer.push(record) {
            keep(self.claim, part).await?;
        }
        Ok(())
    }

    /// Returns the task's last report.
    pub(crate) async fn finish(
        self,
        message: String,
        failure: Option<Failure>,
    ) -> Result<Report, Stop> {
        let (last, output) = self.packer.finish();
        keep(self.claim, last).await.map(|()| Report::Delivered {
            message,
            output,
            failure,
        })
    }
}

async fn keep(claim: &Claim, (id, bytes): Part) -> Result<(), Stop> {
    claim
        .say(Say::Keep(id.part, bytes))
        .await?
        .objections
        .pop()
        .map_or(Ok(()), |refusal| Err(refusal.into()))
}
