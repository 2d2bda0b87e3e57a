//! The JetStream bucket that holds all state. Every write is a compare-and-set.

use async_nats::jetstream::kv::{self, UpdateErrorKind};
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, RawMessageErrorKind};
use futures::{Stream, StreamExt};
use muster_bus::{Bus, During, Error, Storage};
use muster_messages::api::Page;
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;

const BUCKET: &str = muster_messages::subject::STATE_BUCKET;

pub(crate) struct Store(kv::Store);

/// A stored value with its revision, which grows with each write.
#[derive(Clone)]
pub(crate) struct Stored<T> {
    pub(crate) value: T,
    pub(crate) revision: u64,
}

impl Store {
    pub(crate) async fn open(bus: &Bus, storage: Storage) -> Result<Self, Error> {
        // A bucket is a stream of this shape. Made as one, it is resized as the others are.
        let config = stream::Config {
            name: muster_messages::subject::STATE_STREAM.to_owned(),
            subjects: vec![format!("$KV.{BUCKET}.>")],
            max_messages_per_subject: 1,
            discard: stream::DiscardPolicy::New,
            allow_rollup: true,
            allow_direct: true,
            deny_delete: true,
            max_consumers: 100_000,
            ..stream::Config::default()
        };
        bus.ensure_stream(config, storage).await?;
        bus.jetstream()
            .get_key_value(BUCKET)
            .await
            .map(Self)
            .during(format!("open the bucket {BUCKET}"))
    }

    /// Asks the stream's leader, since a replica's answer may be stale. An absent key has revision 0.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Stored<Option<T>>, Error> {
        let operation = format!("read {key} from the store");
        match self
            .0
            .stream
            .get_last_raw_message_by_subject(&format!("{}{key}", self.0.prefix))
            .await
        {
            // A deleted key leaves an empty marker.
            Ok(message) if message.payload.is_empty() => Ok(Stored {
                value: None,
                revision: message.sequence,
            }),
            Ok(message) => Ok(Stored {
                value: Some(wire::decode(&message.payload).during(operation)?),
                revision: message.sequence,
            }),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(Stored {
                value: None,
                revision: 0,
            }),
            Err(error) => Err(error).during(operation),
        }
    }

    /// Writes over `revision`, and returns the new one; `None` if another write came first.
    pub(crate) async fn swap(
        &self,
        key: &str,
        revision: u64,
        value: &impl Serialize,
    ) -> Result<Option<u64>, Error> {
        match self
            .0
            .update(key, wire::encode(value).into(), revision)
            .await
        {
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(None),
            written => written
                .map(Some)
                .during(format!("write {key} to the store")),
        }
    }

    /// Deletes `revision`, and returns whether it was still the last.
    pub(crate) async fn delete(&self, key: &str, revision: u64) -> Result<bool, Error> {
        match self.0.delete_expect_revision(key, Some(revision)).await {
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(false),
            deleted => deleted
                .map(|()| true)
                .during(format!("delete {key} from the store")),
        }
    }

    /// Removes the keys under `pattern` that were last written at `revision` or before, and leaves no marker.
    pub(crate) async fn purge(&self, bus: &Bus, pattern: &str, revision: u64) -> Result<(), Error> {
        bus.purge(
            &self.0.stream_name,
            &format!("{}{pattern}", self.0.prefix),
            revision,
        )
        .await
    }

    /// Up to `limit` values under `pattern`, in the order of their revisions, starting at `from`.
    pub(crate) async fn page<T: DeserializeOwned>(
        &self,
        pattern: &str,
        from: u64,
        limit: usize,
    ) -> Result<Page<T>, Error> {
        let (subject, operation) = (
            format!("{}{pattern}", self.0.prefix),
            format!("list {pattern} in the store"),
        );
        let (mut items, mut next) = (Vec::new(), from.max(1));
        while items.len() < limit {
            let message = match self
                .0
                .stream
                .get_first_raw_message_by_subject(&subject, next)
                .await
            {
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => {
                    return Ok(Page { items, next: None });
                }
                found => found.during(&operation)?,
            };
            if !message.payload.is_empty() {
                items.push(wire::decode(&message.payload).during(&operation)?);
            }
            next = message.sequence + 1;
        }
        Ok(Page {
            items,
            next: Some(next),
        })
    }

    /// Stores what `change` makes of the current value, again if another write comes between. `None` writes nothing.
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
            if let Some(revision) = self.swap(key, current.revision, &next).await? {
                return Ok(Stored {
                    value: Some(next),
                    revision,
                });
            }
        }
    }

    /// The values under `pattern` now, and those written from now on. It ends if the watch breaks.
    pub(crate) async fn watch<T: DeserializeOwned>(
        &self,
        pattern: &str,
    ) -> Result<
        (
            Vec<Stored<T>>,
            impl Stream<Item = Stored<T>> + Unpin + use<T>,
        ),
        Error,
    > {
        let operation = format!("watch {pattern} in the store");
        let config = async_nats::jetstream::consumer::pull::OrderedConfig {
            filter_subject: format!("{}{pattern}", self.0.prefix),
            ..Default::default()
        };
        let consumer = self
            .0
            .stream
            .create_consumer(config)
            .await
            .during(&operation)?;
        let mut caught_up = consumer.cached_info().num_pending == 0;
        let mut messages = consumer.messages().await.during(&operation)?;
        let mut present = Vec::new();
        while !caught_up {
            let next = tokio::time::timeout(std::time::Duration::from_secs(15), messages.next())
                .await
                .during(&operation)?;
            let message = next
                .ok_or("it ended")
                .during(&operation)?
                .during(&operation)?;
            caught_up = message.info().during(&operation)?.pending == 0;
            present.extend(decode(&message));
        }
        let later = messages
            .filter_map(|message| std::future::ready(message.ok().as_ref().and_then(decode)));
        Ok((present, later))
    }
}

fn decode<T: DeserializeOwned>(message: &async_nats::jetstream::Message) -> Option<Stored<T>> {
    if message.payload.is_empty() {
        return None;
    }
    let value = wire::decode(&message.payload)
        .inspect_err(|error| tracing::warn!(%error, "skipping {}", message.subject));
    Some(Stored {
        value: value.ok()?,
        revision: message.info().ok()?.stream_sequence,
    })
}
