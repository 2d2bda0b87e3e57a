//! Stores the hosts of a large job in chunks, since the job's record must fit one NATS message.
//!
//! The chunks are written before the job, and never change.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use muster_messages::job::Host;
use muster_messages::transfer::PART_BYTES;
use muster_messages::value::JobId;
use muster_messages::wire;
use serde_bytes::ByteBuf;

use super::kv::Kv;
use crate::decide::{HostChunks, JobRecord};
use crate::error::Error;
use crate::offload::offload;

/// The key pattern of the chunks of all jobs.
pub(super) const ALL_CHUNKS: &str = "annex.*.*.*";

/// Up to this size the hosts stay in the job's record, which is rewritten at each change.
const MAX_INLINE_BYTES: usize = 64 * 1024;
const CONCURRENT_READS: usize = 8;
/// How long a submission may take from writing its first chunk to writing its job.
const SUBMISSION_GRACE: SignedDuration = SignedDuration::from_hours(1);

fn key(job: &JobId, chunks: &HostChunks, part: usize) -> String {
    format!("annex.{job}.{}.{part}", chunks.sha256)
}

/// Returns the key pattern of all chunks of a job.
pub(super) fn pattern(job: &JobId) -> String {
    format!("annex.{job}.>")
}

/// A job in the form in which it is stored.
pub(crate) struct PackedJob {
    /// The job's record, without its hosts if they are too large.
    pub(super) record: JobRecord,
    /// The encoded hosts that were taken out of the record.
    hosts: Vec<u8>,
    /// The size of the encoded record.
    pub(crate) record_bytes: usize,
}

impl PackedJob {
    /// Moves a job's hosts out of its record, if they are too large to stay. Nothing is stored.
    pub(crate) async fn new(mut record: JobRecord) -> Self {
        offload(move || {
            let hosts = take_hosts(&mut record).unwrap_or_default();
            Self {
                record_bytes: wire::encode(&record).len(),
                record,
                hosts,
            }
        })
        .await
    }

    pub(super) async fn write_chunks(&self, kv: &Kv) -> Result<(), Error> {
        let Some(chunks) = &self.record.host_chunks else {
            return Ok(());
        };
        for (part, chunk) in self.hosts.chunks(PART_BYTES).enumerate() {
            // An existing chunk is written again: it may belong to an older job with the same id,
            // which is being pruned at this moment.
            let key = key(&self.record.id, chunks, part);
            kv.modify(&key, |_| Some(ByteBuf::from(chunk))).await?;
        }
        Ok(())
    }
}

fn take_hosts(record: &mut JobRecord) -> Option<Vec<u8>> {
    let hosts = record.job.hosts_mut()?;
    let bytes = wire::encode(hosts);
    if bytes.len() <= MAX_INLINE_BYTES {
        return None;
    }

    *hosts = Vec::new();
    record.host_chunks = Some(HostChunks {
        sha256: wire::sha256_hex(&bytes),
        parts: bytes.len().div_ceil(PART_BYTES),
    });
    Some(bytes)
}

/// Reads a job's hosts. Returns `None` if a chunk is missing, or if they can't be decoded.
pub(super) async fn read(
    kv: &Kv,
    job: &JobId,
    chunks: &HostChunks,
) -> Result<Option<Vec<Host>>, Error> {
    let parts: Vec<_> = stream::iter(0..chunks.parts)
        .map(|part| read_chunk(kv, key(job, chunks, part)))
        .buffered(CONCURRENT_READS)
        .try_collect()
        .await?;

    let decode = move || {
        let parts: Option<Vec<_>> = parts.into_iter().collect();
        wire::decode(&parts?.concat()).ok()
    };
    Ok(offload(decode).await)
}

async fn read_chunk(kv: &Kv, key: String) -> Result<Option<Vec<u8>>, Error> {
    let stored = kv.get_bytes(&key).await?.value;
    let chunk = stored.and_then(|bytes| wire::decode(&bytes).ok());
    Ok(chunk.map(ByteBuf::into_vec))
}

/// What a chunk's key says about it.
pub(super) struct ChunkKey<'a> {
    pub(super) job: JobId,
    sha256: &'a str,
}

impl<'a> ChunkKey<'a> {
    pub(super) fn parse(key: &'a str) -> Option<Self> {
        let mut tokens = key.split('.').skip(1);
        Some(Self {
            job: tokens.next()?.parse().ok()?,
            sha256: tokens.next()?,
        })
    }

    /// Returns whether no job has the chunk or will have it, given the stored job of its id.
    pub(super) fn is_orphan(
        &self,
        job: Option<&JobRecord>,
        written: Timestamp,
        now: Timestamp,
    ) -> bool {
        match job {
            Some(job) => {
                let chunks = job.host_chunks.as_ref();
                chunks.is_none_or(|chunks| chunks.sha256 != self.sha256)
            }
            None => now.duration_since(written) > SUBMISSION_GRACE,
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::job::{Job, JobKind};
    use muster_messages::task::QueueScope;

    use super::*;
    use crate::offload::assert_offloaded;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn join() -> JobRecord {
        let job = Job::example(&JobKind::Join).unwrap();
        JobRecord::new("j1".parse().unwrap(), job, QueueScope::shared(), START)
    }

    #[test]
    fn a_chunk_is_an_orphan_if_its_job_has_others_or_never_came() {
        let chunks = HostChunks {
            sha256: "aa".to_owned(),
            parts: 1,
        };
        let key = key(&join().id, &chunks, 0);
        let chunk = ChunkKey::parse(&key).unwrap();
        let soon = START + SignedDuration::from_mins(1);
        let much_later = START + SignedDuration::from_hours(2);

        assert!(!chunk.is_orphan(None, START, soon));
        assert!(chunk.is_orphan(None, START, much_later));
        assert!(chunk.is_orphan(Some(&join()), START, soon));

        let mut owner = join();
        owner.host_chunks = Some(chunks);
        assert!(!chunk.is_orphan(Some(&owner), START, much_later));
    }

    #[test]
    fn packing_a_job_does_not_block_the_runtime() {
        assert_offloaded(PackedJob::new(join()));
    }
}
