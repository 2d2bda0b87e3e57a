//! Stores the hosts of a large job in chunks, since the job's record must fit one NATS message.
//!
//! The chunks are written before the job, and never change.

use futures::{StreamExt, TryStreamExt, stream};
use muster_bus::During;
use muster_messages::job::Host;
use muster_messages::transfer::PART_BYTES;
use muster_messages::value::JobId;
use muster_messages::wire;
use serde_bytes::ByteBuf;

use super::kv::Kv;
use crate::decide::{HostChunks, JobRecord};
use crate::error::Error;

/// Up to this size the hosts stay in the job's record, which is rewritten at each change.
const MAX_INLINE_BYTES: usize = 64 * 1024;
const CONCURRENT_READS: usize = 8;

fn key(job: &JobId, chunks: &HostChunks, part: usize) -> String {
    format!("annex.{job}.{}.{part}", chunks.sha256)
}

/// Returns the key pattern of all chunks of a job.
pub(super) fn pattern(job: &JobId) -> String {
    format!("annex.{job}.>")
}

/// Moves a job's hosts out of its record and into chunks, if they are too large to stay.
pub(super) async fn store(kv: &Kv, record: &mut JobRecord) -> Result<(), Error> {
    let Some(hosts) = record.job.hosts_mut() else {
        return Ok(());
    };
    let bytes = wire::encode(hosts);
    if bytes.len() <= MAX_INLINE_BYTES {
        return Ok(());
    }

    let chunks = HostChunks {
        sha256: wire::sha256_hex(&bytes),
        parts: bytes.len().div_ceil(PART_BYTES),
    };
    for (part, chunk) in bytes.chunks(PART_BYTES).enumerate() {
        // An existing chunk is written again: it may belong to an older job with the same id,
        // which is being pruned at this moment.
        let key = key(&record.id, &chunks, part);
        kv.modify(&key, |_| Some(ByteBuf::from(chunk))).await?;
    }

    *hosts = Vec::new();
    record.host_chunks = Some(chunks);
    Ok(())
}

/// Puts the hosts back into a record that was read from the store.
pub(super) async fn load(kv: &Kv, record: &mut JobRecord) -> Result<(), Error> {
    let Some(chunks) = &record.host_chunks else {
        return Ok(());
    };
    let bytes: Vec<u8> = stream::iter(0..chunks.parts)
        .map(|part| read_chunk(kv, key(&record.id, chunks, part)))
        .buffered(CONCURRENT_READS)
        .try_concat()
        .await?;

    let operation = format!("read the hosts of the job {}", record.id);
    let hosts: Vec<Host> = wire::decode(&bytes).during(&operation)?;
    let list = record.job.hosts_mut().ok_or("its kind has none");
    *list.during(operation)? = hosts;
    Ok(())
}

async fn read_chunk(kv: &Kv, key: String) -> Result<Vec<u8>, Error> {
    let chunk = kv.get::<ByteBuf>(&key).await?.value;
    Ok(chunk.unwrap_or_default().into_vec())
}
