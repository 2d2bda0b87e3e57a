//! The work-queue stream of tasks. The coordinator offers them, and each agent pulls as many as it
//! has room for.

use std::pin::pin;
use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{self, AckKind, stream};
use futures::{Stream, StreamExt};
use muster_messages::subject::{self, TASK_STREAM};
use muster_messages::task::{Queue, Task};
use muster_messages::value::Period;

use crate::connection::Bus;
use crate::error::{During, Error};
use crate::signing::Signer;
use crate::storage::{MAX_CONSUMERS, Storage};

/// How long an agent may be silent about a task before it is delivered again.
const ACK_WAIT: Duration = Duration::from_secs(15);
const PULL_WAIT: Duration = Duration::from_secs(5);

/// How long the consumer of a private queue outlives its last use. Each embedded job has such
/// queues, so their consumers would otherwise pile up.
const PRIVATE_QUEUE_IDLE_LIMIT: Duration = Duration::from_secs(600);

impl Bus {
    /// Creates the stream of tasks, if it does not exist.
    pub async fn ensure_task_stream(&self, storage: Storage) -> Result<(), Error> {
        let config = stream::Config {
            name: TASK_STREAM.to_owned(),
            subjects: vec![subject::TASKS.to_owned()],
            retention: stream::RetentionPolicy::WorkQueue,
            // A full store must refuse a new task, not drop an old one.
            discard: stream::DiscardPolicy::New,
            max_age: Period::MAX.duration(),
            max_consumers: MAX_CONSUMERS,
            ..stream::Config::default()
        };
        self.ensure_stream(config, storage).await
    }

    /// Creates a queue's consumer, if it does not exist. It also gets the tasks offered earlier.
    pub async fn ensure_queue(&self, queue: &Queue) -> Result<(), Error> {
        let name = subject::consumer(queue);
        let mut config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: subject::queue(queue),
            ack_wait: ACK_WAIT,
            // No limit: each agent bounds its own work.
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        if !queue.lane.is_shared() {
            config.inactive_threshold = PRIVATE_QUEUE_IDLE_LIMIT;
        }

        self.jetstream()
            .create_consumer_on_stream(config, TASK_STREAM)
            .await
            .during(format!("create the queue {name}"))?;
        Ok(())
    }

    /// Signs a task and puts it in its queue, unless it is there already.
    pub async fn offer(&self, task: &Task, signer: &Signer) -> Result<(), Error> {
        let subject = subject::task(&task.queue, &task.attempt);
        self.publish_once(subject, signer.sign(task))
            .await
            .during(format!("queue the task {}", task.attempt))
    }

    /// Opens a queue that the coordinator has created.
    pub async fn puller(&self, queue: &Queue) -> Result<Puller, Error> {
        let name = subject::consumer(queue);
        self.jetstream()
            .get_consumer_from_stream(&name, TASK_STREAM)
            .await
            .map(Puller)
            .during(format!("open the queue {name}"))
    }
}

/// An agent's end of a queue.
pub struct Puller(PullConsumer);

impl Puller {
    /// Yields up to `room` tasks as they arrive. The stream ends after a few seconds.
    pub async fn pull(
        &self,
        room: usize,
    ) -> Result<impl Stream<Item = Result<Delivery, Error>> + use<>, Error> {
        self.pull_for(room, PULL_WAIT).await
    }

    /// Does the same as [`Self::pull`], for the time `wait`.
    ///
    /// The server forgets the request if the connection is lost, and the stream does not notice.
    pub async fn pull_for(
        &self,
        room: usize,
        wait: Duration,
    ) -> Result<impl Stream<Item = Result<Delivery, Error>> + use<>, Error> {
        const OPERATION: &str = "pull tasks";

        let batch = self.0.batch().max_messages(room).expires(wait);
        let messages = batch.messages().await.during(OPERATION)?;
        Ok(messages.map(|message| message.map(Delivery).during(OPERATION)))
    }
}

/// A task that an agent has pulled. It is delivered again unless it is [finished](Self::finish).
pub struct Delivery(jetstream::Message);

impl Delivery {
    /// Returns the subject on which the task was queued.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// Returns the signed task, which has not been verified.
    pub fn payload(&self) -> &[u8] {
        &self.0.payload
    }

    /// Runs `work`, and keeps the task from being delivered again meanwhile.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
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

    /// Sends an acknowledgment. One that is lost only causes another delivery, which gets no claim.
    async fn acknowledge(&self, kind: AckKind) {
        if let Err(error) = self.0.ack_with(kind).await {
            tracing::debug!(%error, "could not acknowledge a task");
        }
    }
}
