//! Pulls tasks from a queue while there is room for them, and verifies their signatures.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{Delivery, Error, KeyError, Puller};
use muster_messages::failure::describe;
use muster_messages::refusal::Refusal;
use muster_messages::task::{Queue, Role, Task};
use muster_messages::{subject, wire};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::context::AgentContext;
use super::retry;

const MAX_BATCH: usize = 256;

/// How long one pull waits for tasks. A site doubles that after each pull that brings none.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);
/// It must stay below the two minutes for which NATS routes answers between accounts, the default
/// of an export's `response_threshold`.
const LONGEST_WAIT: Duration = Duration::from_secs(100);

/// How long the queue may be missing before the agent logs a warning.
const WARN_AFTER: Duration = Duration::from_secs(30);

/// The most that a long wait for the queue adds to the pause between two tries.
const MOST_EXTRA_DELAY: Duration = Duration::from_secs(10);

/// The pause before the queue is opened again after an error.
const REOPEN_DELAY: Duration = Duration::from_millis(500);

/// What happens to a task's message in the queue once the task has been handled.
pub(crate) enum Ack {
    /// It is removed.
    Done,
    /// It is delivered again after this delay, to any agent of the role.
    Redeliver(Duration),
}

/// A task's share of the agent's capacity. Dropping it makes room for another task.
pub(crate) type Slot = OwnedSemaphorePermit;

/// A role that handles the tasks of a queue.
pub(crate) trait TaskHandler: Send + Sync + 'static {
    /// Handles a task whose signature has been verified.
    fn handle(&self, task: Task, slot: Slot) -> impl Future<Output = Ack> + Send;
}

/// Passes the tasks of `queue` to `handler`, at most `capacity` at once, until the agent drains.
pub(crate) fn start(
    agent: &Arc<AgentContext>,
    queue: Queue,
    capacity: usize,
    handler: Arc<impl TaskHandler>,
) {
    let consumer = Consumer {
        agent: agent.clone(),
        queue,
        slots: Arc::new(Semaphore::new(capacity)),
        handler,
    };
    agent.spawn_until_draining(consumer.run());
}

/// The loop that reads one queue.
struct Consumer<H> {
    agent: Arc<AgentContext>,
    queue: Queue,
    slots: Arc<Semaphore>,
    handler: Arc<H>,
}

impl<H: TaskHandler> Consumer<H> {
    async fn run(self) {
        loop {
            let puller = self.open_queue().await;
            let Err(error) = self.pull(&puller).await;
            tracing::debug!("{}", describe(&error));
            tokio::time::sleep(REOPEN_DELAY).await;
        }
    }

    /// Waits until the queue exists. The coordinator creates it on this agent's first heartbeat.
    async fn open_queue(&self) -> Puller {
        let started = Instant::now();
        let mut has_warned = false;
        let warn_once = |error: &Error| {
            if !has_warned && started.elapsed() > WARN_AFTER {
                has_warned = true;
                let cause = describe(error);
                tracing::warn!(
                    "{cause}; check that a coordinator is running, and check this agent's NATS \
                     permissions"
                );
            }
        };

        // After the loss of a store, a whole fleet asks while the coordinator creates its queues.
        let open = || async {
            let opened = self.agent.bus.puller(&self.queue).await;
            if opened.is_err() {
                tokio::time::sleep((started.elapsed() / 4).min(MOST_EXTRA_DELAY)).await;
            }
            opened
        };
        retry::until_ok(open, warn_once).await
    }

    /// Pulls batches of tasks and starts each, until the queue returns an error.
    async fn pull(&self, puller: &Puller) -> Result<Infallible, Error> {
        let mut wait = SHORTEST_WAIT;
        loop {
            // Ask for nothing until at least one slot is free.
            drop(self.slots.acquire().await);
            let batch_size = self.slots.available_permits().clamp(1, MAX_BATCH);

            let disconnection = pin!(self.agent.bus.next_disconnection());
            let batch = pin!(puller.pull_for(batch_size, wait).await?);
            let mut batch = batch.take_until(disconnection);
            if matches!(self.queue.role, Role::Site(_)) {
                wait = (wait * 2).min(LONGEST_WAIT);
            }

            while let Some(delivery) = batch.next().await.transpose()? {
                wait = SHORTEST_WAIT;
                let Ok(slot) = self.slots.clone().acquire_owned().await else {
                    continue;
                };
                match self.verify(&delivery) {
                    Ok(task) => self.spawn(task, slot, delivery),
                    Err(reason) => self.refuse(delivery, &reason).await,
                }
            }
            // A server that has only just started may lose the next pull too.
            if batch.take_result().is_some() {
                wait = SHORTEST_WAIT;
            }
        }
    }

    /// Returns the task in a message, or the reason why this agent must not run it.
    fn verify(&self, delivery: &Delivery) -> Result<Task, String> {
        let trusted = &self.agent.coordinator;
        match trusted.verify::<Task>(delivery.payload()) {
            Ok(task) if task.queue == self.queue => Ok(task),
            Ok(task) => Err(format!("it is addressed to {}", task.queue.role)),
            Err(error @ KeyError::Signature) => {
                Err(format!("{error} (this agent trusts {trusted})"))
            }
            Err(error) => Err(describe(&error)),
        }
    }

    /// Handles a task in the background, and keeps its message from being redelivered meanwhile.
    fn spawn(&self, task: Task, slot: Slot, delivery: Delivery) {
        let handler = self.handler.clone();
        let span = tracing::info_span!("task", attempt = %task.attempt);

        let handling = async move {
            match delivery.hold(handler.handle(task, slot)).await {
                Ack::Done => delivery.finish().await,
                Ack::Redeliver(delay) => delivery.give_back(delay).await,
            }
        };
        self.agent.tasks.spawn(handling.instrument(span));
    }

    /// Reports a message that is not a valid task, and removes it from the queue.
    ///
    /// It is removed even if no coordinator gets the report, so that it blocks nothing. If it was a
    /// real task, the coordinator offers it again.
    async fn refuse(&self, delivery: Delivery, reason: &str) {
        let role = &self.queue.role;
        tracing::warn!("refused a task for {role}: {reason}");

        let refusal = Refusal::new(
            Timestamp::now(),
            &self.agent.name,
            delivery.subject(),
            reason,
            delivery.payload(),
        );
        let payload = wire::encode(&refusal).into();
        let client = self.agent.bus.client();
        if let Err(error) = client.publish(subject::calls(role), payload).await {
            tracing::debug!(%error, "could not report a refusal");
        }

        delivery.finish().await;
    }
}
