//! Ties background work to the time for which the coordinator runs.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::FutureExt;
use muster_messages::failure::describe;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::Error;

const RESTART_DELAY: Duration = Duration::from_secs(1);

/// Starts background work, and stops it with the coordinator. Clones share one lifetime.
#[derive(Clone, Default)]
pub(crate) struct Lifetime {
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Lifetime {
    /// Runs `work` in the background until it ends or the coordinator stops.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks
            .spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Runs the future that `start` returns like [`Self::spawn`], and a new one each time that it
    /// panics. `name` says in the log what has panicked.
    pub(crate) fn supervise<F>(&self, name: String, mut start: impl FnMut() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.spawn(async move {
            // A new future starts from the store, and not from what the panic left half done.
            while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
                tracing::error!("{name} panicked, which is a bug in Muster; restarting it");
                tokio::time::sleep(RESTART_DELAY).await;
            }
        });
    }

    /// Runs `work` in the background. A coordinator that is stopping waits for it to end.
    pub(crate) fn spawn_to_completion(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(work);
    }

    /// Returns the output of `work`, or `None` if the coordinator stops first.
    pub(crate) async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }

    /// Waits until `event` happens, `limit` passes or the coordinator stops.
    pub(crate) async fn wait(&self, limit: Duration, event: impl Future) {
        self.until_stopped(tokio::time::timeout(limit, event)).await;
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Cancels the background work, and waits for the work that runs to completion.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Calls `attempt` until it succeeds, logging each error and waiting `delay` after it.
pub(crate) async fn retry_forever<T, F>(delay: Duration, mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T, Error>>,
{
    let backoff = ConstantBuilder::new().with_delay(delay).without_max_times();
    let log = |error: &Error, _| tracing::warn!("{}; retrying", describe(error));

    // The backoff has no limit, but its type does not say so.
    loop {
        if let Ok(value) = (&mut attempt).retry(backoff).notify(log).await {
            return value;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn supervised_work_is_started_again_after_a_panic_but_not_after_its_end() {
        let (sender, mut started) = mpsc::unbounded_channel();
        let mut runs = 0;
        Lifetime::default().supervise("a test".to_owned(), move || {
            runs += 1;
            sender.send(runs).unwrap();
            async move { assert!(runs > 1, "the first run panics") }
        });

        assert_eq!(started.recv().await, Some(1));
        assert_eq!(started.recv().await, Some(2));
        assert_eq!(started.recv().await, None);
    }
}
