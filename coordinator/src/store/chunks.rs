//! Stores the hosts and the credentials of a large job in chunks, since the job's record must fit one NATS message.
//!
//! The chunks are written before the job, and never change.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use muster_messages::transfer::PART_BYTES;
use muster_messages::value::JobId;
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::keys::job_key;
use super::kv::{Kv, Stored};
use crate::decide::{Chunks, JobRecord};
use crate::error::Error;
use crate::offload::offload;

/// The key pattern of the chunks of all jobs.
pub(super) const ALL_CHUNKS: &str = "annex.*.*.*";

/// Up to this size the hosts stay in the job's record, which is rewritten at each change.
const MAX_INLINE_HOST_BYTES: usize = 64 * 1024;
/// The same for credentials. It is higher, since a coordinator of the first release finds them only
/// in the record.
const MAX_INLINE_CREDENTIAL_BYTES: usize = 512 * 1024;
const CONCURRENT_READS: usize = 8;
/// How long a submission may take from writing its first chunk to writing its job.
const SUBMISSION_GRACE: SignedDuration = SignedDuration::from_hours(1);

fn key(job: &JobId, chunks: &Chunks, part: usize) -> String {
    format!("annex.{job}.{}.{part}", chunks.sha256)
}

/// Returns the key pattern of all chunks of a job.
pub(super) fn pattern(job: &JobId) -> String {
    format!("annex.{job}.>")
}

/// A job in the form in which it is stored.
pub(crate) struct PackedJob {
    /// The job's whole record.
    pub(super) record: JobRecord,
    /// The encoded record, without the parts that are too large.
    pub(crate) encoded: Vec<u8>,
    /// Those parts, encoded.
    parts: Vec<(Chunks, Vec<u8>)>,
}

impl PackedJob {
    /// Encodes a job's record, and apart from it what is too large to stay in it. Nothing is stored.
    pub(crate) async fn new(mut record: JobRecord) -> Self {
        offload(move || {
            let job = Arc::make_mut(&mut record.job);
            let hosts = (job.hosts_mut()).and_then(|it| take(it, MAX_INLINE_HOST_BYTES));
            let credentials = take(
                &mut job.common_mut().sealed_credentials,
                MAX_INLINE_CREDENTIAL_BYTES,
            );
            record.host_chunks = hosts.as_ref().map(|it| it.chunks.clone());
            record.credential_chunks = credentials.as_ref().map(|it| it.chunks.clone());
            let encoded = wire::encode(&record);

            let job = Arc::make_mut(&mut record.job);
            let mut parts = Vec::new();
            parts.extend(
                hosts
                    .zip(job.hosts_mut())
                    .map(|(taken, place)| taken.put_back(place)),
            );
            parts.extend(
                credentials.map(|taken| taken.put_back(&mut job.common_mut().sealed_credentials)),
            );
            Self {
                record,
                encoded,
                parts,
            }
        })
        .await
    }

    pub(super) async fn write_chunks(&self, kv: &Kv) -> Result<(), Error> {
        for (chunks, bytes) in &self.parts {
            for (part, chunk) in bytes.chunks(PART_BYTES).enumerate() {
                // An existing chunk is written again: it may belong to an older job with the same
                // id, which is being pruned at this moment.
                let key = key(&self.record.id, chunks, part);
                kv.modify(&key, |_| Some(ByteBuf::from(chunk))).await?;
            }
        }
        Ok(())
    }
}

/// A large part of a job that has been taken out of its record.
struct Taken<T> {
    value: T,
    chunks: Chunks,
    bytes: Vec<u8>,
}

impl<T> Taken<T> {
    /// Returns the value to its `place`, and keeps its encoding.
    fn put_back(self, place: &mut T) -> (Chunks, Vec<u8>) {
        *place = self.value;
        (self.chunks, self.bytes)
    }
}

/// Empties `value`, if its encoding has more than `limit` bytes.
fn take<T: Default + Serialize>(value: &mut T, limit: usize) -> Option<Taken<T>> {
    let bytes = wire::encode(value);
    if bytes.len() <= limit {
        return None;
    }

    let chunks = Chunks {
        sha256: wire::sha256_hex(&bytes),
        parts: bytes.len().div_ceil(PART_BYTES),
    };
    let value = std::mem::take(value);
    Some(Taken {
        value,
        chunks,
        bytes,
    })
}

/// Puts the large parts back into a record that was read from the store.
pub(super) async fn load(kv: &Kv, stored: &mut Stored<JobRecord>) -> Result<(), Error> {
    let record = &mut stored.value;
    let damage = |part: &str| {
        let cause = format!("its {part} is missing or malformed");
        kv.report_damage(&job_key(&record.id), stored.revision, cause)
    };

    if let Some(chunks) = &record.host_chunks {
        match (
            read(kv, &record.id, chunks).await?,
            Arc::make_mut(&mut record.job).hosts_mut(),
        ) {
            (Some(loaded), Some(hosts)) => *hosts = loaded,
            _ => return Err(damage("list of hosts")),
        }
    }
    if let Some(chunks) = &record.credential_chunks {
        let loaded = read(kv, &record.id, chunks).await?;
        Arc::make_mut(&mut record.job)
            .common_mut()
            .sealed_credentials = loaded.ok_or_else(|| damage("list of credentials"))?;
    }
    Ok(())
}

/// Returns `None` if a chunk is missing, or if they can't be decoded.
async fn read<T>(kv: &Kv, job: &JobId, chunks: &Chunks) -> Result<Option<T>, Error>
where
    T: DeserializeOwned + Send + 'static,
{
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
                let mut own = job.host_chunks.iter().chain(&job.credential_chunks);
                own.all(|chunks| chunks.sha256 != self.sha256)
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
        let chunks = Chunks {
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
