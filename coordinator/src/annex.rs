//! A job's hosts, stored apart from it where they would outgrow its one message. They are written first, and never change.

use futures::{StreamExt, TryStreamExt, stream};
use muster_bus::{During, Error};
use muster_messages::job::Host;
use muster_messages::transfer::PART_BYTES;
use muster_messages::wire;
use serde_bytes::ByteBuf;

use crate::Shared;
use crate::decide::{Annex, JobRecord};

/// Up to this size they stay in the job, which is written again at each change.
const INLINE_BYTES: usize = 64 * 1024;

fn key(record: &JobRecord, annex: &Annex, part: usize) -> String {
    format!("annex.{}.{}.{part}", record.id, annex.sha256)
}

impl Shared {
    pub(crate) async fn store_annex(&self, record: &mut JobRecord) -> Result<(), Error> {
        let Some(bytes) = record
            .job
            .hosts_mut()
            .map(|hosts| wire::encode(hosts))
            .filter(|bytes| bytes.len() > INLINE_BYTES)
        else {
            return Ok(());
        };
        let annex = Annex {
            sha256: wire::sha256_hex(&bytes),
            parts: bytes.len().div_ceil(PART_BYTES),
        };
        for (part, bytes) in bytes.chunks(PART_BYTES).enumerate() {
            // Even if it is there: an older job of this key may have it, and be pruned at this moment.
            self.store
                .modify(&key(record, &annex, part), |_| Some(ByteBuf::from(bytes)))
                .await?;
        }
        record.job.hosts_mut().map(std::mem::take);
        record.annex = Some(annex);
        Ok(())
    }

    /// Gives a job that has been read from the store its hosts back.
    pub(crate) async fn load_annex(&self, record: &mut JobRecord) -> Result<(), Error> {
        let Some(annex) = &record.annex else {
            return Ok(());
        };
        let keys: Vec<_> = (0..annex.parts)
            .map(|part| key(record, annex, part))
            .collect();
        let read = |key: String| async move {
            Ok(self
                .store
                .get::<ByteBuf>(&key)
                .await?
                .value
                .unwrap_or_default()
                .into_vec())
        };
        let bytes: Vec<u8> = stream::iter(keys)
            .map(read)
            .buffered(8)
            .try_concat()
            .await?;
        let hosts: Vec<Host> =
            wire::decode(&bytes).during(format!("read the hosts of the job {}", record.id))?;
        record
            .job
            .hosts_mut()
            .map(|place| *place = hosts)
            .ok_or("it is of a kind that has none")
            .during("read a job's hosts")
    }
}
