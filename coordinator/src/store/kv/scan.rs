//! Reads all keys under a pattern, and follows their later writes.

use std::fmt::Display;
use std::future::ready;
use std::time::Duration;

use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::consumer::pull::{Ordered, OrderedConfig};
use async_nats::jetstream::stream::RawMessageErrorKind;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use muster_bus::During;
use serde::de::DeserializeOwned;

use super::{Kv, NEVER_WRITTEN, Stored, is_delete_marker};
use crate::error::Error;

/// How long a watch waits for each of the values that are already stored.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);

/// The values under a key pattern. Deletions and unreadable values are skipped.
pub(crate) struct Watch<T> {
    /// The values that were stored when the watch began, oldest write first.
    pub(crate) current: Vec<Stored<T>>,
    pub(crate) updates: Updates<T>,
}

/// The values that are written after a watch began. It ends if the watch breaks.
pub(crate) type Updates<T> = BoxStream<'static, Stored<T>>;

/// A key that has a value.
pub(in crate::store) struct Entry {
    pub(in crate::store) key: String,
    pub(in crate::store) revision: u64,
    pub(in crate::store) written: Timestamp,
}

impl Kv {
    /// Reads all values under `pattern` in one stream, oldest write first.
    pub(in crate::store) async fn list<T>(&self, pattern: &str) -> Result<Vec<Stored<T>>, Error>
    where
        T: DeserializeOwned + Send + 'static,
    {
        Ok(self.watch(pattern).await?.current)
    }

    /// Reads all values under `pattern`, and follows later writes.
    pub(in crate::store) async fn watch<T>(&self, pattern: &str) -> Result<Watch<T>, Error>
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
    pub(in crate::store) async fn watch_with<T>(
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
    pub(in crate::store) async fn entries(&self, pattern: &str) -> Result<Vec<Entry>, Error> {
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
    pub(in crate::store) async fn changes<T: DeserializeOwned>(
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
