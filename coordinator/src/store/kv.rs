//! The JetStream key-value bucket that holds all state. Every write is a compare-and-set.

use std::fmt::Display;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::consumer::pull::{Ordered, OrderedConfig};
use async_nats::jetstream::kv::{self, UpdateErrorKind};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, RawMessageErrorKind};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use muster_bus::{Bus, During, Storage};
use muster_messages::api::Page;
use muster_messages::subject::{STATE_BUCKET, STATE_STREAM};
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::damage::DamageLog;
use crate::error::{Damage, Error};

/// The revision of a key that has never been written.
pub(super) const NEVER_WRITTEN: u64 = 0;

/// How long a watch waits for each of the values that are already stored.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);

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

/// The values under a key pattern. Deletions and unreadable values are skipped.
pub(crate) struct Watch<T> {
    /// The values that were stored when the watch began, oldest write first.
    pub(crate) current: Vec<Stored<T>>,
    pub(crate) updates: Updates<T>,
}

/// The values that are written after a watch began. It ends if the watch breaks.
pub(crate) type Updates<T> = BoxStream<'static, Stored<T>>;

/// A key that has a value.
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) revision: u64,
    pub(super) written: Timestamp,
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

    /// Reads all values under `pattern` in one stream, oldest write first.
    pub(super) async fn list<T>(&self, pattern: &str) -> Result<Vec<Stored<T>>, Error>
    where
        T: DeserializeOwned + Send + 'static,
    {
        Ok(self.watch(pattern).await?.current)
    }

    /// Reads all values under `pattern`, and follows later writes.
    pub(super) async fn watch<T>(&self, pattern: &str) -> Result<Watch<T>, Error>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let mut current = Vec::new();
        let updates = self
            .watch_with(pattern, |value| current.push(value))
            .await?;
        Ok(Watch { current, updates })
    }

    /// Does the same as [`Self::watch`], but passes each stored value to `visit` and keeps none.
    pub(super) async fn watch_with<T>(
        &self,
        pattern: &str,
        mut visit: impl FnMut(Stored<T>),
    ) -> Result<Updates<T>, Error>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let pass_on = |message: &Message| {
            self.decode_watched(message)
                .into_iter()
                .for_each(&mut visit)
        };
        let later = self.scan(pattern, NEVER_WRITTEN, pass_on).await?;

        let kv = self.clone();
        let updates = until_error(later, pattern.to_owned())
            .filter_map(move |message| ready(kv.decode_watched(&message)));
        Ok(updates.boxed())
    }

    /// Lists the keys under `pattern` that have a value, without decoding or keeping the values.
    pub(super) async fn entries(&self, pattern: &str) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        let collect = |message: &Message| entries.extend(self.entry_of(message));
        drop(self.scan(pattern, NEVER_WRITTEN, collect).await?);
        Ok(entries)
    }

    /// Passes each key and its encoded value to `visit`, oldest write first. A deleted key has none.
    ///
    /// A key that is written meanwhile comes again, so the last values are those of one moment.
    pub(crate) async fn dump(&self, mut visit: impl FnMut(&str, &[u8])) -> Result<(), Error> {
        let pass_on = |message: &Message| visit(self.key(&message.subject), &message.payload);
        self.scan(">", NEVER_WRITTEN, pass_on).await.map(drop)
    }

    /// Passes each key under `pattern` that was written after the revision `after` to `visit`,
    /// oldest write first. A key that is deleted or unreadable has no value.
    pub(super) async fn changes<T: DeserializeOwned>(
        &self,
        pattern: &str,
        after: u64,
        mut visit: impl FnMut(&str, Stored<Option<T>>),
    ) -> Result<(), Error> {
        // Usually nothing has changed, and one read is much cheaper than a consumer.
        let subject = self.subject(pattern);
        let stream = &self.bucket.stream;
        match stream
            .get_first_raw_message_by_subject(&subject, after + 1)
            .await
        {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => return Ok(()),
            found => found.during(format!("list {pattern} in the store"))?,
        };

        let pass_on = |message: &Message| {
            if let Ok(info) = message.info() {
                let change = Stored {
                    value: self.decode_watched(message).map(|stored| stored.value),
                    revision: info.stream_sequence,
                };
                visit(self.key(&message.subject), change);
            }
        };
        drop(self.scan(pattern, after, pass_on).await?);
        Ok(())
    }

    /// Passes each message under `pattern` that is stored after the revision `after` to `visit`, and
    /// returns the stream of later ones.
    async fn scan(
        &self,
        pattern: &str,
        after: u64,
        mut visit: impl FnMut(&Message),
    ) -> Result<Ordered, Error> {
        let operation = format!("watch {pattern} in the store");
        let config = OrderedConfig {
            filter_subject: self.subject(pattern),
            deliver_policy: DeliverPolicy::ByStartSequence {
                start_sequence: after + 1,
            },
            ..OrderedConfig::default()
        };
        let stream = &self.bucket.stream;
        let consumer = stream.create_consumer(config).await.during(&operation)?;
        let mut pending = consumer.cached_info().num_pending;
        let mut messages = consumer.messages().await.during(&operation)?;

        while pending > 0 {
            let next = tokio::time::timeout(CATCH_UP_TIMEOUT, messages.next()).await;
            let next = next.during(&operation)?.ok_or("it ended");
            let message = next.during(&operation)?.during(&operation)?;
            pending = message.info().during(&operation)?.pending;
            visit(&message);
        }
        Ok(messages)
    }

    fn entry_of(&self, message: &Message) -> Option<Entry> {
        if is_delete_marker(&message.payload) {
            return None;
        }
        let info = message.info().ok()?;
        Some(Entry {
            key: self.key(&message.subject).to_owned(),
            revision: info.stream_sequence,
            written: Timestamp::from_second(info.published.unix_timestamp()).ok()?,
        })
    }

    /// Decodes a message of a watch. Returns `None` for a deletion or an unreadable value.
    fn decode_watched<T: DeserializeOwned>(&self, message: &Message) -> Option<Stored<T>> {
        if is_delete_marker(&message.payload) {
            return None;
        }
        let revision = message.info().ok()?.stream_sequence;
        let key = self.key(&message.subject);
        let value = self.decode(key, revision, &message.payload).ok()?;
        Some(Stored { value, revision })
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

/// Yields the messages of a watch until its first error, which it logs.
///
/// After an error the watch may have missed a write, so its user has to start a new one.
fn until_error<T, E: Display>(
    messages: impl Stream<Item = Result<T, E>>,
    pattern: String,
) -> impl Stream<Item = T> {
    messages.scan((), move |(), message| {
        let log = |error: &E| tracing::warn!("the watch on {pattern} in the store failed: {error}");
        ready(message.inspect_err(log).ok())
    })
}

/// Returns whether a payload is the empty marker that a deleted key leaves.
fn is_delete_marker(payload: &[u8]) -> bool {
    payload.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_watch_ends_at_its_first_error() {
        let messages = futures::stream::iter([Ok(1), Err("missed a heartbeat"), Ok(2)]);
        let received: Vec<_> = until_error(messages, "job.*".to_owned()).collect().await;
        assert_eq!(received, [1]);
    }
}
