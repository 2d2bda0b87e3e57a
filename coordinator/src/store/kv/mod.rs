//! The JetStream key-value bucket that holds all state. Every write is a compare-and-set.

mod scan;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_nats::jetstream::kv::{self, UpdateErrorKind};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, RawMessageErrorKind};
use muster_bus::{Bus, During, Storage};
use muster_messages::api::Page;
use muster_messages::subject::{STATE_BUCKET, STATE_STREAM};
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::scan::Updates;
use super::damage::DamageLog;
use crate::error::{Damage, Error};

/// The revision of a key that has never been written.
pub(super) const NEVER_WRITTEN: u64 = 0;

/// A handle on the bucket, which encodes and decodes its values.
#[derive(Clone)]
pub(crate) struct Kv {
    bus: Bus,
    bucket: Arc<kv::Store>,
    damage: DamageLog,
    latest_revision: Arc<AtomicU64>,
}

/// A stored value with its revision, which grows with each write to the bucket.
#[derive(Clone)]
pub(crate) struct Stored<T> {
    pub(crate) value: T,
    pub(crate) revision: u64,
}

impl<T> Stored<T> {
    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Stored<U> {
        Stored {
            value: convert(self.value),
            revision: self.revision,
        }
    }
}

impl<T> Stored<Option<T>> {
    /// Returns the value with its revision, or `None` if the key is absent.
    pub(super) fn present(self) -> Option<Stored<T>> {
        Some(Stored {
            value: self.value?,
            revision: self.revision,
        })
    }
}

impl Kv {
    /// Opens the bucket, creating it if it does not exist.
    pub(crate) async fn open(bus: &Bus, storage: Storage) -> Result<Self, muster_bus::Error> {
        // A bucket is a stream of this shape. Creating it as a stream applies `storage` to it in
        // the same way as to the other streams.
        let config = stream::Config {
            name: STATE_STREAM.to_owned(),
            subjects: vec![format!("$KV.{STATE_BUCKET}.>")],
            max_messages_per_subject: 1,
            discard: stream::DiscardPolicy::New,
            allow_rollup: true,
            allow_direct: true,
            deny_delete: true,
            max_consumers: 100_000,
            ..stream::Config::default()
        };
        bus.ensure_stream(config, storage).await?;

        let bucket = bus
            .jetstream()
            .get_key_value(STATE_BUCKET)
            .await
            .during(format!("open the bucket {STATE_BUCKET}"))?;
        Ok(Self {
            bus: bus.clone(),
            bucket: Arc::new(bucket),
            damage: DamageLog::default(),
            latest_revision: Arc::default(),
        })
    }

    /// Returns the highest revision that has been read or written through this handle or its clones.
    pub(super) fn latest_revision(&self) -> u64 {
        self.latest_revision.load(Ordering::Relaxed)
    }

    fn note_revision(&self, revision: u64) -> u64 {
        self.latest_revision.fetch_max(revision, Ordering::Relaxed);
        revision
    }

    /// Reads a key from the stream's leader, since a replica's answer may be stale.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Stored<Option<T>>, Error> {
        let stored = self.get_bytes(key).await?;
        let value = stored
            .value
            .map(|bytes| self.decode(key, stored.revision, &bytes));
        Ok(Stored {
            value: value.transpose()?,
            revision: stored.revision,
        })
    }

    /// Reads a key like [`Self::get`], but does not decode its value.
    pub(super) async fn get_bytes(&self, key: &str) -> Result<Stored<Option<Vec<u8>>>, Error> {
        let subject = self.subject(key);
        let stream = &self.bucket.stream;
        let message = match stream.get_last_raw_message_by_subject(&subject).await {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => {
                return Ok(Stored {
                    value: None,
                    revision: NEVER_WRITTEN,
                });
            }
            found => found.during(format!("read {key} from the store"))?,
        };

        let value = if is_delete_marker(&message.payload) {
            None
        } else {
            Some(message.payload.into())
        };
        Ok(Stored {
            value,
            revision: message.sequence,
        })
    }

    /// Replaces `revision` of a key. Returns the new revision, or `None` if another write came
    /// first.
    pub(super) async fn compare_and_set(
        &self,
        key: &str,
        revision: u64,
        value: &impl Serialize,
    ) -> Result<Option<u64>, Error> {
        self.compare_and_set_bytes(key, revision, wire::encode(value))
            .await
    }

    /// Does the same as [`Self::compare_and_set`], with a value that is already encoded.
    pub(super) async fn compare_and_set_bytes(
        &self,
        key: &str,
        revision: u64,
        bytes: Vec<u8>,
    ) -> Result<Option<u64>, Error> {
        match self.bucket.update(key, bytes.into(), revision).await {
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(None),
            written => {
                let revision = written.during(format!("write {key} to the store"))?;
                Ok(Some(self.note_revision(revision)))
            }
        }
    }

    /// Stores what `change` makes of a key's value, and returns the value as it then is.
    ///
    /// If `change` returns `None`, nothing is written. It is called again if another write comes
    /// between the read and the write.
    pub(crate) async fn modify<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        mut change: impl FnMut(Option<&T>) -> Option<T>,
    ) -> Result<Stored<Option<T>>, Error> {
        loop {
            let current = self.get(key).await?;
            let Some(next) = change(current.value.as_ref()) else {
                return Ok(current);
            };
            if let Some(revision) = self.compare_and_set(key, current.revision, &next).await? {
                return Ok(Stored {
                    value: Some(next),
                    revision,
                });
            }
        }
    }

    /// Deletes `revision` of a key. Returns `false` if another write came first.
    pub(super) async fn delete(&self, key: &str, revision: u64) -> Result<bool, Error> {
        match self
            .bucket
            .delete_expect_revision(key, Some(revision))
            .await
        {
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(false),
            deleted => {
                deleted.during(format!("delete {key} from the store"))?;
                Ok(true)
            }
        }
    }

    /// Deletes a key, if it has a value. A value that is written meanwhile stays.
    pub(super) async fn remove(&self, key: &str) -> Result<(), Error> {
        let stored = self.get_bytes(key).await?;
        if stored.value.is_some() {
            self.delete(key, stored.revision).await?;
        }
        Ok(())
    }

    /// Removes the keys under `pattern` that were last written at or before `revision`.
    ///
    /// Unlike [`Self::delete`], it leaves no marker behind.
    pub(super) async fn purge(&self, pattern: &str, revision: u64) -> Result<(), Error> {
        let subject = self.subject(pattern);
        Ok(self.bus.purge(STATE_STREAM, &subject, revision).await?)
    }

    /// Reads up to `limit` values under `pattern`, in the order of their revisions, starting at
    /// the revision `from`. Each value costs one round trip. Unreadable values are skipped.
    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        pattern: &str,
        from: u64,
        limit: usize,
    ) -> Result<Page<T>, Error> {
        let subject = self.subject(pattern);
        let stream = &self.bucket.stream;
        let mut items = Vec::new();
        let mut next = from.max(1);

        while items.len() < limit {
            let message = match stream
                .get_first_raw_message_by_subject(&subject, next)
                .await
            {
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => {
                    return Ok(Page { items, next: None });
                }
                found => found.during(format!("list {pattern} in the store"))?,
            };
            if !is_delete_marker(&message.payload) {
                let key = self.key(&message.subject);
                items.extend(self.decode(key, message.sequence, &message.payload).ok());
            }
            next = message.sequence + 1;
        }
        Ok(Page {
            items,
            next: Some(next),
        })
    }

    fn decode<T: DeserializeOwned>(
        &self,
        key: &str,
        revision: u64,
        bytes: &[u8],
    ) -> Result<T, Error> {
        self.note_revision(revision);
        wire::decode(bytes).map_err(|error| self.report_damage(key, revision, error.to_string()))
    }

    /// Records that a revision of a key can't be used, and returns the error that says so.
    pub(super) fn report_damage(&self, key: &str, revision: u64, cause: String) -> Error {
        let damage = Damage {
            key: key.to_owned(),
            cause,
        };
        self.damage.add(&damage, revision);
        Error::Damaged(damage)
    }

    /// Returns the unreadable records that have been met, and that are still in the store.
    pub(crate) async fn damaged_records(&self) -> Result<Vec<Damage>, Error> {
        let mut remaining = Vec::new();
        for entry in self.damage.list() {
            let key = &entry.damage.key;
            if self.get_bytes(key).await?.revision == entry.revision {
                remaining.push(entry.damage);
            } else {
                self.damage.remove(key);
            }
        }
        Ok(remaining)
    }

    fn subject(&self, key: &str) -> String {
        format!("{}{key}", self.bucket.prefix)
    }

    fn key<'a>(&self, subject: &'a str) -> &'a str {
        subject.strip_prefix(&self.bucket.prefix).unwrap_or(subject)
    }
}

/// Returns whether a payload is the empty marker that a deleted key leaves.
fn is_delete_marker(payload: &[u8]) -> bool {
    payload.is_empty()
}
