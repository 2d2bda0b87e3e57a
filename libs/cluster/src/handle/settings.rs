//! The settings of a handle, and the retries that they govern.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use kube::Config;
use kube::runtime::watcher;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::collector::Collector;
use crate::error::{Error, describe};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(180);

/// How long after an outage a refusal is retried too. An API server that has just started refuses
/// everyone until it has read its roles.
const STARTUP_GRACE: Duration = Duration::from_secs(10);

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(3))
    .with_jitter()
    .without_max_times();

type Hook<T> = Arc<dyn Fn(&mut T) + Send + Sync>;

/// What a [`Connector`](super::Connector) has set.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) configure: Hook<Config>,
    pub(super) configure_caches: Hook<watcher::Config>,
    pub(crate) collector: Option<Arc<dyn Collector>>,
    /// How long transient errors are retried.
    pub(super) patience: Duration,
    pub(super) shutdown: CancellationToken,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            configure: Arc::new(|_| ()),
            configure_caches: Arc::new(|_| ()),
            collector: None,
            patience: DEFAULT_PATIENCE,
            shutdown: CancellationToken::new(),
        }
    }
}

impl Settings {
    /// Returns the settings for a handle that is reached through this one. That handle shuts down
    /// with this one, but not the other way around.
    pub(crate) fn inherit(&self) -> Self {
        Self {
            shutdown: self.shutdown.child_token(),
            ..self.clone()
        }
    }

    /// Repeats `attempt` while its error is transient, until the time is up or the handle is shut
    /// down.
    pub(super) async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let attempts = retry_for(self.patience, attempt);
        let result = self.shutdown.run_until_cancelled(attempts).await;
        result.unwrap_or(Err(Error::Cancelled))
    }
}

async fn retry_for<T, F>(patience: Duration, mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let started = Instant::now();
    let mut delays = BACKOFF.build();
    let mut last_outage: Option<Instant> = None;

    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let remaining = patience.saturating_sub(started.elapsed());
        if remaining.is_zero() {
            return Err(error);
        }

        if error.is_transient() {
            if last_outage.is_none() {
                tracing::warn!("{}; retrying for up to {patience:?}", describe(&error));
            }
            last_outage = Some(Instant::now());
        } else if !is_refusal_at_startup(&error, last_outage) {
            return Err(error);
        }

        tokio::time::sleep(delays.next().unwrap_or_default().min(remaining)).await;
    }
}

fn is_refusal_at_startup(error: &Error, last_outage: Option<Instant>) -> bool {
    let follows_outage = last_outage.is_some_and(|outage| outage.elapsed() < STARTUP_GRACE);
    follows_outage && matches!(error, Error::Forbidden { .. })
}
