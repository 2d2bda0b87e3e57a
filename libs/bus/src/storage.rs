//! What all of Muster's streams have in common: their settings, their cleanup, and their health.

use std::time::Duration;

use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, DiscardPolicy, StorageType};
use futures::future::try_join_all;
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::subject::{EVENT_STREAM, STATE_STREAM, TASK_STREAM, TRANSFER_STREAM};

use crate::connection::Bus;
use crate::error::{During, Error};

/// The limit on a stream's consumers. From nats-server 2.15 the default is 1,000, and older
/// servers can't raise the limit later.
pub(crate) const MAX_CONSUMERS: i32 = 100_000;

/// The streams on which accepted jobs depend.
const ESSENTIAL_STREAMS: [&str; 3] = [TASK_STREAM, EVENT_STREAM, STATE_STREAM];

/// The storage settings of each stream. A setting that is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Storage {
    /// How many servers hold each stream.
    pub replicas: Option<usize>,
    /// The most that each stream may hold.
    pub max_bytes: Option<i64>,
    /// How long transfers are kept.
    pub keep_transfers: Option<Duration>,
    /// How long a job that has ended is kept. The default is 30 days.
    pub keep_jobs: Option<Duration>,
}

impl Storage {
    fn apply_to(self, mut config: stream::Config) -> stream::Config {
        if let Some(replicas) = self.replicas {
            config.num_replicas = replicas;
        }
        if let Some(max_bytes) = self.max_bytes {
            config.max_bytes = max_bytes;
        }
        if config.name == TRANSFER_STREAM
            && let Some(max_age) = self.keep_transfers
        {
            config.max_age = max_age;
        }
        config
    }
}

impl Bus {
    /// Creates a stream if it does not exist. One that does gets only the settings in `storage`.
    pub async fn ensure_stream(
        &self,
        config: stream::Config,
        storage: Storage,
    ) -> Result<(), Error> {
        let name = config.name.clone();
        let creating =
            format!("create the stream {name}; does this account have JetStream, and room for it?");
        let stream = self
            .jetstream()
            .get_or_create_stream(storage.apply_to(config))
            .await
            .during(creating)?;

        let current = &stream.cached_info().config;
        let wanted = storage.apply_to(current.clone());
        if *current != wanted {
            self.jetstream()
                .update_stream(wanted)
                .await
                .during(format!("change the stream {name}"))?;
        }
        Ok(())
    }

    /// Returns the position of a stream's last message.
    pub async fn last_position(&self, stream: &str) -> Result<u64, Error> {
        let operation = format!("read the stream {stream}");
        let stream = self
            .jetstream()
            .get_stream(stream)
            .await
            .during(operation)?;
        Ok(stream.cached_info().state.last_sequence)
    }

    /// Removes the messages on `subject`, up to and including the position `last`.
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
            .during(operation)?;
        Ok(())
    }

    /// Returns the name of a stream that is over three quarters full, if there is one.
    ///
    /// The last quarter is reserved for the jobs that have been accepted.
    pub async fn full_stream(&self) -> Result<Option<String>, Error> {
        self.full_stream_with(0).await
    }

    /// Like [`Bus::full_stream`], but counts `pending_bytes` as if each stream held them already.
    pub async fn full_stream_with(&self, pending_bytes: u64) -> Result<Option<String>, Error> {
        let reads = ESSENTIAL_STREAMS.map(|name| self.jetstream().get_stream(name));
        let streams = try_join_all(reads).await.during("read the streams")?;

        let mut infos = streams.iter().map(stream::Stream::cached_info);
        Ok(infos
            .find(|info| is_nearly_full(info, pending_bytes))
            .map(|info| info.config.name.clone()))
    }

    /// Returns a warning for each way in which the streams could lose what they have accepted.
    ///
    /// A client can't see whether the server syncs its writes, so that is not covered.
    pub async fn storage_weaknesses(&self) -> Vec<Check> {
        let is_clustered = self.client().server_info().cluster.is_some();

        let mut warnings = Vec::new();
        for name in ESSENTIAL_STREAMS {
            if let Ok(stream) = self.jetstream().get_stream(name).await {
                let info = stream.cached_info();
                warnings.extend(stream_weaknesses(&info.config, is_clustered));
                warnings.extend(missing_replicas(info));
            }
        }
        warnings
    }

    /// Publishes a message, and waits until its stream has stored it.
    pub(crate) async fn publish_acknowledged(
        &self,
        subject: String,
        message: PublishMessage,
    ) -> Result<(), PublishError> {
        let acknowledgment = self.jetstream().send_publish(subject, message).await?;
        acknowledgment.await?;
        Ok(())
    }

    /// Stores a message, unless its subject already has one.
    pub(crate) async fn publish_once(
        &self,
        subject: String,
        bytes: Vec<u8>,
    ) -> Result<(), PublishError> {
        let message = PublishMessage::build()
            .payload(bytes.into())
            .expected_last_subject_sequence(0);

        match self.publish_acknowledged(subject, message).await {
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(()),
            result => result,
        }
    }
}

fn is_nearly_full(info: &stream::Info, pending_bytes: u64) -> bool {
    // A limit of 0 or -1 means that there is none.
    let limit = u64::try_from(info.config.max_bytes).unwrap_or(0);
    limit > 0 && info.state.bytes + pending_bytes > limit / 4 * 3
}

/// Warns of the servers of a NATS cluster that have no current copy of a stream.
fn missing_replicas(info: &stream::Info) -> Option<Check> {
    /// A follower hears from its leader every second.
    const SILENCE: Duration = Duration::from_secs(5);

    let replicas = &info.cluster.as_ref()?.replicas;
    // One that has never answered this leader has an `active` of zero. A busy one may be a little behind.
    let is_missing = |peer: &&stream::PeerInfo| {
        peer.offline || peer.active > SILENCE || (!peer.current && peer.active.is_zero())
    };
    let names = Vec::from_iter(replicas.iter().filter(is_missing).map(|peer| &*peer.name));
    if names.is_empty() {
        return None;
    }

    Some(Check::warning(
        Code::BROKER_WEAK,
        format!(
            "{} has no current copy on the NATS server {}",
            info.config.name,
            names.join(", ")
        ),
        "stop no other server until that one has caught up; if its disk was full, it has lost its \
         Raft state, so make room and restart it",
    ))
}

fn stream_weaknesses(config: &stream::Config, is_clustered: bool) -> Vec<Check> {
    let warning = |weakness: &str, fix: &str| {
        Check::warning(
            Code::BROKER_WEAK,
            format!("{} {weakness}", config.name),
            fix,
        )
    };

    let mut warnings = Vec::new();
    if config.storage == StorageType::Memory {
        warnings.push(warning(
            "is stored in memory, so a restart of NATS loses it",
            "recreate the stream with file storage",
        ));
    }
    if config.discard == DiscardPolicy::Old {
        warnings.push(warning(
            "deletes old messages when it is full",
            "set the stream's discard policy to new",
        ));
    }
    if is_clustered && config.num_replicas < 3 {
        warnings.push(warning(
            "has fewer than 3 replicas, so it is unavailable if one NATS server fails",
            "start the coordinator with --replicas 3",
        ));
    }
    warnings
}
