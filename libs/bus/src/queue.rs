//! The work-queue stream: the coordinator offers tasks, and agents pull as many as they have room for.

use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{self, AckKind, stream};
use futures::{Stream, StreamExt};
use muster_messages::subject;
use muster_messages::task::{Queue, Task};
use muster_messages::value::Period;

use crate::{Bus, During, Error, Signer, Storage};

const STREAM: &str = subject::TASK_STREAM;
const ACK_WAIT: Duration = Duration::from_secs(15);
const PULL_WAIT: Duration = Duration::from_secs(5);

impl Bus {
    /// Makes the stream of tasks, if it is not there.
    pub async fn ensure_task_stream(&self, storage: Storage) -> Result<(), Error> {
        let config = stream::Config {
            name: STREAM.to_owned(),
            subjects: vec![subject::TASKS.to_owned()],
            retention: stream::RetentionPolicy::WorkQueue,
            // A full store must refuse a new task, not drop an old one.
            discard: stream::DiscardPolicy::New,
            max_age: Period::MAX.duration(),
            // From 2.15 the default is 1,000, and older servers can't raise it later.
            max_consumers: 100_000,
            ..stream::Config::default()
        };
        self.ensure_stream(config, storage).await
    }

    /// Makes a queue's consumer, if it is not there. Tasks offered before that are kept for it.
    pub async fn ensure_queue(&self, queue: &Queue) -> Result<(), Error> {
        let name = subject::consumer(queue);
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: subject::queue(queue),
            ack_wait: ACK_WAIT,
            max_ack_pending: -1,
            // Each embedded job has a lane, whose consumers would otherwise pile up.
            inactive_threshold: if queue.lane.is_shared() {
                Duration::ZERO
            } else {
                Duration::from_secs(600)
            },
            ..pull::Config::default()
        };
        self.jetstream()
            .create_consumer_on_stream(config, STREAM)
            .await
            .map(drop)
            .during(format!("make the queue {name}"))
    }

    /// Puts a signed task in its queue, unless it is there already.
    pub async fn offer(&self, task: &Task, signer: &Signer) -> Result<(), Error> {
        let stored =
            self.publish_once(subject::task(&task.queue, &task.attempt), signer.sign(task));
        stored
            .await
            .during(format!("queue the task {}", task.attempt))
    }

    /// Opens a queue that the coordinator has made.
    pub async fn puller(&self, queue: &Queue) -> Result<Puller, Error> {
        let name = subject::consumer(queue);
        self.jetstream()
            .get_consumer_from_stream(&name, STREAM)
            .await
            .map(Puller)
            .during(format!("open the queue {name}"))
    }
}

/// An agent's end of a queue.
pub struct Puller(PullConsumer);

impl Puller {
    /// Yields up to `room` tasks as they come, and ends after a few seconds.
    pub async fn pull(
        &self,
        room: usize,
    ) -> Result<impl Stream<Item = Result<Delivery, Error>> + use<>, Error> {
        let batch = self
            .0
            .batch()
            .max_messages(room)
            .expires(PULL_WAIT)
            .messages()
            .await
            .during("pull tasks")?;
        Ok(batch.map(|message| message.map(Delivery).during("pull tasks")))
    }
}

/// A task in an agent's hands. It is delivered again unless it is finished.
pub struct Delivery(jetstream::Message);

impl Delivery {
    /// Where it was queued.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The signed task.
    pub fn payload(&self) -> &[u8] {
        &self.0.payload
    }

    /// Keeps the task from being delivered again while `work` runs.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(ACK_WAIT / 3, &mut work).await {
                Ok(output) => return output,
                Err(_) => self.acknowledge(AckKind::Progress).await,
            }
        }
    }

    /// Removes the task from its queue.
    pub async fn finish(self) {
        self.acknowledge(AckKind::Ack).await;
    }

    /// Returns the task to its queue, to be delivered again after `delay`.
    pub async fn give_back(self, delay: Duration) {
        self.acknowledge(AckKind::Nak(Some(delay))).await;
    }

    /// A lost acknowledgement only causes another delivery, which gets no claim.
    async fn acknowledge(&self, kind: AckKind) {
        if let Err(error) = self.0.ack_with(kind).await {
            tracing::debug!(%error, "could not acknowledge a task");
        }
    }
}
