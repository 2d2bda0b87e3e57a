//! The event stream.

use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, RawMessageErrorKind};
use futures::{Stream, StreamExt};
use muster_messages::event::Event;
use muster_messages::value::{ClusterName, JobId};
use muster_messages::{subject, wire};

use crate::{Bus, During, Error, Storage};

const STREAM: &str = subject::EVENT_STREAM;

impl Bus {
    /// Makes the stream of events, if it is not there.
    pub async fn ensure_event_stream(&self, storage: Storage) -> Result<(), Error> {
        let config = stream::Config {
            name: STREAM.to_owned(),
            subjects: vec![subject::EVENTS.to_owned()],
            discard: stream::DiscardPolicy::New,
            // Longer than a job runs and is kept. It is for the events that belong to none.
            max_age: std::time::Duration::from_secs(90 * 24 * 3600),
            max_consumers: 100_000,
            ..stream::Config::default()
        };
        self.ensure_stream(config, storage).await
    }

    /// Publishes an event and waits until it is stored. The stream drops a repeat that comes within two minutes.
    pub async fn publish_event(&self, event: &Event) -> Result<(), Error> {
        let message = PublishMessage::build()
            .payload(wire::json(event).into())
            .message_id(&event.id);
        let stored = async {
            self.jetstream()
                .send_publish(subject::event(event), message)
                .await?
                .await
        };
        stored
            .await
            .map(drop)
            .during(format!("publish the event {}", event.id))
    }

    /// Replays a job's events from the first, then follows them. Events that this build can't read are skipped.
    pub async fn follow_events(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<impl Stream<Item = Result<Event, Error>> + use<>, Error> {
        const OPERATION: &str = "follow the job's events";
        let config = OrderedConfig {
            filter_subject: subject::job_events(cluster, job),
            ..OrderedConfig::default()
        };
        let consumer = self
            .event_stream()
            .await?
            .create_consumer(config)
            .await
            .during(OPERATION)?;
        let messages = consumer.messages().await.during(OPERATION)?;
        Ok(messages.filter_map(|message| {
            std::future::ready(
                message
                    .during(OPERATION)
                    .map(|message| serde_json::from_slice(&message.payload).ok())
                    .transpose(),
            )
        }))
    }

    /// A job's first readable event at or after the stream position `from`, with its own position.
    pub async fn next_event(
        &self,
        cluster: &ClusterName,
        job: &JobId,
        mut from: u64,
    ) -> Result<Option<(u64, Event)>, Error> {
        const OPERATION: &str = "read the job's events";
        let subject = subject::job_events(cluster, job);
        loop {
            let message = match self
                .event_stream()
                .await?
                .get_first_raw_message_by_subject(&subject, from.max(1))
                .await
            {
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => {
                    return Ok(None);
                }
                found => found.during(OPERATION)?,
            };
            if let Ok(event) = serde_json::from_slice(&message.payload) {
                return Ok(Some((message.sequence, event)));
            }
            from = message.sequence + 1;
        }
    }

    async fn event_stream(&self) -> Result<stream::Stream<()>, Error> {
        self.jetstream()
            .get_stream_no_info(STREAM)
            .await
            .during(format!("open the stream {STREAM}"))
    }
}
