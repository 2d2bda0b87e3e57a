//! How Muster's streams are stored.

use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, DiscardPolicy, StorageType};
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::subject::{EVENT_STREAM, STATE_STREAM, TASK_STREAM, TRANSFER_STREAM};

use crate::{Bus, During, Error};

/// The streams on which accepted jobs depend.
const LASTING: [&str; 3] = [TASK_STREAM, EVENT_STREAM, STATE_STREAM];

/// Settings for each stream. One that is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Storage {
    /// How many servers hold it.
    pub replicas: Option<usize>,
    /// Its size.
    pub max_bytes: Option<i64>,
    /// How long transfers are kept.
    pub keep_transfers: Option<std::time::Duration>,
    /// How long a job that has ended is kept. The default is 30 days.
    pub keep_jobs: Option<std::time::Duration>,
}

impl Storage {
    fn applied_to(self, config: stream::Config) -> stream::Config {
        let num_replicas = self.replicas.unwrap_or(config.num_replicas);
        let max_age = self
            .keep_transfers
            .filter(|_| config.name == TRANSFER_STREAM)
            .unwrap_or(config.max_age);
        stream::Config {
            num_replicas,
            max_age,
            max_bytes: self.max_bytes.unwrap_or(config.max_bytes),
            ..config
        }
    }
}

impl Bus {
    /// Makes a stream if it is not there, and gives it this storage if it is.
    pub async fn ensure_stream(
        &self,
        config: stream::Config,
        storage: Storage,
    ) -> Result<(), Error> {
        let name = config.name.clone();
        let making =
            format!("make the stream {name}; does this account have JetStream, and room for it?");
        let stream = self
            .jetstream()
            .get_or_create_stream(storage.applied_to(config))
            .await
            .during(making)?;
        let (present, wanted) = (
            &stream.cached_info().config,
            storage.applied_to(stream.cached_info().config.clone()),
        );
        if *present != wanted {
            self.jetstream()
                .update_stream(wanted)
                .await
                .during(format!("change the stream {name}"))?;
        }
        Ok(())
    }

    /// Stores a message, unless its subject has one.
    pub(crate) async fn publish_once(
        &self,
        subject: String,
        bytes: Vec<u8>,
    ) -> Result<(), PublishError> {
        let message = PublishMessage::build()
            .payload(bytes.into())
            .expected_last_subject_sequence(0);
        match async { self.jetstream().send_publish(subject, message).await?.await }.await {
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(()),
            other => other.map(drop),
        }
    }

    /// The position of a stream's last message.
    pub async fn last_position(&self, stream: &str) -> Result<u64, Error> {
        Ok(self
            .jetstream()
            .get_stream(stream)
            .await
            .during(format!("read the stream {stream}"))?
            .cached_info()
            .state
            .last_sequence)
    }

    /// Removes the messages on `subject`, up to and with the position `last`.
    pub async fn purge(&self, stream: &str, subject: &str, last: u64) -> Result<(), Error> {
        let operation = format!("remove {subject}");
        let stream = self
            .jetstream()
            .get_stream_no_info(stream)
            .await
            .during(&operation)?;
        stream
            .purge()
            .filter(subject)
            .sequence(last + 1)
            .await
            .map(drop)
            .during(operation)
    }

    /// A stream whose last quarter has begun. That is kept for the jobs that have been accepted.
    pub async fn full_stream(&self) -> Result<Option<String>, Error> {
        let streams = futures::future::try_join_all(
            LASTING.iter().map(|name| self.jetstream().get_stream(name)),
        )
        .await
        .during("read the streams")?;
        let is_full = |info: &&stream::Info| {
            u64::try_from(info.config.max_bytes)
                .is_ok_and(|most| most > 0 && info.state.bytes > most / 4 * 3)
        };
        Ok(streams
            .iter()
            .map(stream::Stream::cached_info)
            .find(is_full)
            .map(|info| info.config.name.clone()))
    }

    /// How the streams could lose what they have accepted. Whether the server syncs its writes can't be seen.
    pub async fn storage_weaknesses(&self) -> Vec<Check> {
        let (is_clustered, mut checks) =
            (self.client().server_info().cluster.is_some(), Vec::new());
        for name in LASTING {
            let Ok(stream) = self.jetstream().get_stream(name).await else {
                continue;
            };
            let config = &stream.cached_info().config;
            let weaknesses = [
                (
                    config.storage == StorageType::Memory,
                    "is only in memory",
                    "make it again on disk",
                ),
                (
                    config.discard == DiscardPolicy::Old,
                    "drops what it has when it is full",
                    "set it to discard new",
                ),
                (
                    is_clustered && config.num_replicas < 3,
                    "stops with one server of the cluster",
                    "give the coordinator --replicas 3",
                ),
            ];
            let holding = weaknesses.into_iter().filter(|(holds, ..)| *holds);
            checks.extend(holding.map(|(_, weakness, fix)| {
                Check::warning(Code::BROKER_WEAK, format!("{name} {weakness}"), fix)
            }));
        }
        checks
    }
}
