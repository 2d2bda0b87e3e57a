//! Takes tasks from a queue, as many as there is room for, and lets through only those that are genuine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{Delivery, Error, KeyError, Puller};
use muster_messages::failure::describe;
use muster_messages::refusal::Refusal;
use muster_messages::task::{Queue, Task};
use muster_messages::{subject, wire};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use crate::Shared;
use crate::line::until_ok;

const LARGEST_BATCH: usize = 256;
const WORTH_A_WARNING: Duration = Duration::from_secs(30);

/// What becomes of a task's place in the queue.
pub(crate) enum Disposal {
    Finished,
    /// It is delivered again after this long.
    GiveBack(Duration),
}

/// A task's share of the agent's capacity. Dropping it makes room for another.
pub(crate) type Slot = OwnedSemaphorePermit;

pub(crate) trait Handler: Send + Sync + 'static {
    fn handle(&self, task: Task, slot: Slot) -> impl Future<Output = Disposal> + Send;
}

pub(crate) fn start(
    shared: &Arc<Shared>,
    queue: Queue,
    capacity: usize,
    handler: Arc<impl Handler>,
) {
    let (this, slots) = (shared.clone(), Arc::new(Semaphore::new(capacity)));
    shared.duties.spawn(
        shared
            .draining
            .clone()
            .run_until_cancelled_owned(async move {
                loop {
                    // The coordinator makes the queue when it hears this agent's heartbeat.
                    let mut since = Some(Instant::now());
                    let complain = |error: &Error| {
                        if since
                            .take_if(|since| since.elapsed() > WORTH_A_WARNING)
                            .is_some()
                        {
                            tracing::warn!(
                                "{}; check that a coordinator runs, and NATS's permissions",
                                describe(error)
                            );
                        }
                    };
                    let puller = until_ok(|| this.bus.puller(&queue), complain).await;
                    let Err(error) = pull(&this, &puller, &queue, &slots, &handler).await;
                    tracing::debug!("{}", describe(&error));
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            }),
    );
}

async fn pull(
    shared: &Arc<Shared>,
    puller: &Puller,
    queue: &Queue,
    slots: &Arc<Semaphore>,
    handler: &Arc<impl Handler>,
) -> Result<std::convert::Infallible, Error> {
    loop {
        drop(slots.acquire().await);
        let mut batch = std::pin::pin!(
            puller
                .pull(slots.available_permits().clamp(1, LARGEST_BATCH))
                .await?
        );
        while let Some(delivery) = batch.next().await.transpose()? {
            let Ok(slot) = slots.clone().acquire_owned().await else {
                continue;
            };
            let task = match admit(shared, queue, &delivery) {
                Ok(task) => task,
                Err(reason) => {
                    set_aside(shared, queue, delivery, &reason).await;
                    continue;
                }
            };
            let (handler, span) = (
                handler.clone(),
                tracing::info_span!("task", attempt = %task.attempt),
            );
            shared.tasks.spawn(
                async move {
                    match delivery.hold(handler.handle(task, slot)).await {
                        Disposal::Finished => delivery.finish().await,
                        Disposal::GiveBack(delay) => delivery.give_back(delay).await,
                    }
                }
                .instrument(span),
            );
        }
    }
}

fn admit(shared: &Shared, queue: &Queue, delivery: &Delivery) -> Result<Task, String> {
    match shared.coordinator.verify::<Task>(delivery.payload()) {
        Ok(task) if task.queue == *queue => Ok(task),
        Ok(task) => Err(format!("it is addressed to {}", task.queue.role)),
        Err(error @ KeyError::Signature) => Err(format!(
            "{error} (this agent trusts {})",
            shared.coordinator
        )),
        Err(error) => Err(describe(&error)),
    }
}

/// The message leaves the queue whether a coordinator hears of it or not, so that it blocks nothing.
/// The coordinator offers a genuine task again.
async fn set_aside(shared: &Shared, queue: &Queue, delivery: Delivery, reason: &str) {
    tracing::warn!("refused a task for {}: {reason}", queue.role);
    let refusal = Refusal::new(
        Timestamp::now(),
        &shared.name,
        delivery.subject(),
        reason,
        delivery.payload(),
    );
    if let Err(error) = shared
        .bus
        .client()
        .publish(subject::calls(&queue.role), wire::encode(&refusal).into())
        .await
    {
        tracing::debug!(%error, "could not report a refusal");
    }
    delivery.finish().await;
}
