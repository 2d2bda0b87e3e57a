//! The stream of events.

use std::future::ready;
use std::time::Duration;

use async_nats::jetstream::consumer::Consumer;
use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, RawMessageErrorKind};
use futures::{Stream, StreamExt, TryStreamExt};
use muster_messages::event::Event;
use muster_messages::subject::{self, EVENT_STREAM};
use muster_messages::value::{ClusterName, JobId};
use muster_messages::wire;

use crate::connection::Bus;
use crate::error::{During, Error};
use crate::storage::{MAX_CONSUMERS, Storage};

/// The age at which an event that belongs to no job is dropped. A job's events are removed with
/// the job, so this is longer than a job runs and is kept.
const MAX_AGE: Duration = Duration::from_secs(90 * 24 * 3600);

const FOLLOWING: &str = "follow the job's events";

impl Bus {
    /// Creates the stream of events, if it does not exist.
    pub async fn ensure_event_stream(&self, storage: Storage) -> Result<(), Error> {
        let config = stream::Config {
            name: EVENT_STREAM.to_owned(),
            subjects: vec![subject::EVENTS.to_owned()],
            discard: stream::DiscardPolicy::New,
            max_age: MAX_AGE,
            max_consumers: MAX_CONSUMERS,
            ..stream::Config::default()
        };
        self.ensure_stream(config, storage).await
    }

    /// Publishes an event, and waits until it is stored.
    ///
    /// The stream drops a repeat that comes within two minutes.
    pub async fn publish_event(&self, event: &Event) -> Result<(), Error> {
        let message = PublishMessage::build()
            .payload(wire::json(event).into())
            .message_id(&event.id);

        self.publish_acknowledged(subject::event(event), message)
            .await
            .during(format!("publish the event {}", event.id))
    }

    /// Replays a job's events from the first, and then follows them.
    ///
    /// The job may be of a kind that this build does not know. An event of a type that it can't
    /// read is skipped.
    pub async fn follow_events(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<impl Stream<Item = Result<Event, Error>> + use<>, Error> {
        let payloads = self.follow_event_payloads(cluster, job).await?;
        Ok(payloads.try_filter_map(|payload| ready(Ok(parse_event(&payload)))))
    }

    /// Does as [`Bus::follow_events`] does, but yields the JSON of every event, readable or not.
    pub async fn follow_event_payloads(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<impl Stream<Item = Result<Vec<u8>, Error>> + Send + use<>, Error> {
        let consumer = self.event_consumer(cluster, job).await?;
        let messages = consumer.messages().await.during(FOLLOWING)?;
        Ok(messages.map(|message| Ok(message.during(FOLLOWING)?.payload.to_vec())))
    }

    /// Returns whether any event of a job is stored. It needs only the permissions to follow them.
    pub async fn has_events(&self, cluster: &ClusterName, job: &JobId) -> Result<bool, Error> {
        let consumer = self.event_consumer(cluster, job).await?;
        Ok(consumer.cached_info().num_pending > 0)
    }

    /// Returns a job's first readable event at or after the stream position `from`, with that
    /// event's own position.
    pub async fn next_event(
        &self,
        cluster: &ClusterName,
        job: &JobId,
        from: u64,
    ) -> Result<Option<(u64, Event)>, Error> {
        self.next_event_on(&subject::job_events(cluster, job), from)
            .await
    }

    /// Does the same as [`Bus::next_event`], for the events on `subject`.
    pub async fn next_event_on(
        &self,
        subject: &str,
        from: u64,
    ) -> Result<Option<(u64, Event)>, Error> {
        let stream = self.event_stream().await?;

        let mut position = from.max(1);
        loop {
            let message = match stream
                .get_first_raw_message_by_subject(subject, position)
                .await
            {
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => {
                    return Ok(None);
                }
                result => result.during("read the job's events")?,
            };
            if let Some(event) = parse_event(&message.payload) {
                return Ok(Some((message.sequence, event)));
            }
            position = message.sequence + 1;
        }
    }

    async fn event_consumer(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<Consumer<OrderedConfig>, Error> {
        let config = OrderedConfig {
            filter_subject: subject::job_events(cluster, job),
            ..OrderedConfig::default()
        };
        let stream = self.event_stream().await?;
        stream.create_consumer(config).await.during(FOLLOWING)
    }

    async fn event_stream(&self) -> Result<stream::Stream<()>, Error> {
        self.jetstream()
            .get_stream_no_info(EVENT_STREAM)
            .await
            .during(format!("open the stream {EVENT_STREAM}"))
    }
}

/// Returns `None` for an event that this build can't read.
fn parse_event(payload: &[u8]) -> Option<Event> {
    serde_json::from_slice(payload).ok()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use muster_messages::api::JobInfo;
    use muster_messages::job::{Job, JobKind};
    use serde_json::{Value, json};

    use super::*;

    fn job_ended() -> Value {
        let job = Job::example(&JobKind::Join).unwrap();
        let info = JobInfo::new("j1".parse().unwrap(), &job, Timestamp::UNIX_EPOCH);
        json!(Event::job_ended(Timestamp::UNIX_EPOCH, info))
    }

    #[test]
    fn the_end_of_a_job_of_an_unknown_kind_is_not_skipped() {
        let mut published = job_ended();
        published["data"]["kind"] = "Repaint".into();

        let event = parse_event(&wire::json(&published)).unwrap();
        assert_eq!(event.job_info().unwrap().kind.to_string(), "Repaint");
    }

    #[test]
    fn an_event_of_an_unknown_type_is_skipped() {
        let mut published = job_ended();
        published["type"] = "muster.v1.job.repainted".into();

        assert_eq!(parse_event(&wire::json(&published)), None);
    }
}
