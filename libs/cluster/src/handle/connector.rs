//! The settings of a handle, which it passes on to those that are reached through it.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use kube::Config;
use kube::runtime::watcher;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::logs::Collector;
use crate::source::Origin;
use crate::{Cluster, Error, Source};

/// An API server that has just started refuses everyone until it has read its roles.
const WARMING_UP: Duration = Duration::from_secs(10);

type Hook<T> = Arc<dyn Fn(&mut T) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) configure: Hook<Config>,
    pub(super) configure_caches: Hook<watcher::Config>,
    pub(crate) collector: Option<Arc<dyn Collector>>,
    pub(super) patience: Duration,
    pub(super) ending: CancellationToken,
}

/// Makes a [`Cluster`].
#[must_use]
pub struct Connector {
    source: Source,
    settings: Settings,
}

impl Connector {
    /// One with no hooks, and three minutes of patience.
    pub fn new(source: Source) -> Self {
        let settings = Settings {
            configure: Arc::new(|_| ()),
            configure_caches: Arc::new(|_| ()),
            collector: None,
            patience: Duration::from_secs(180),
            ending: CancellationToken::new(),
        };
        Self { source, settings }
    }

    /// Changes the configuration each time that it is loaded.
    pub fn configure(mut self, hook: impl Fn(&mut Config) + Send + Sync + 'static) -> Self {
        self.settings.configure = Arc::new(hook);
        self
    }

    /// Changes the options of each cache before it starts.
    pub fn configure_caches(
        mut self,
        hook: impl Fn(&mut watcher::Config) + Send + Sync + 'static,
    ) -> Self {
        self.settings.configure_caches = Arc::new(hook);
        self
    }

    /// Gives [`Cluster::collect_logs`] its collector.
    pub fn log_collector(mut self, collector: impl Collector + 'static) -> Self {
        self.settings.collector = Some(Arc::new(collector));
        self
    }

    /// Sets how long passing faults are retried.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// Has the token end every wait, request and cache. Dropping a future ends its own wait too.
    pub fn cancelled_by(mut self, token: &CancellationToken) -> Self {
        self.settings.ending = token.child_token();
        self
    }

    /// Loads the configuration, and asks the cluster who it is.
    pub async fn connect(self) -> Result<Cluster, Error> {
        Cluster::open(Origin::Local(self.source), self.settings).await
    }
}

impl Settings {
    pub(crate) async fn retry<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let mut pauses = pauses
            .with_max_delay(Duration::from_secs(3))
            .with_jitter()
            .without_max_times()
            .build();
        let (started, mut last_fault) = (Instant::now(), None::<Instant>);
        let attempts = async {
            loop {
                match attempt().await {
                    Err(error) if started.elapsed() >= self.patience => return Err(error),
                    Err(error) if error.is_transient() => {
                        if last_fault.replace(Instant::now()).is_none() {
                            tracing::warn!(
                                "{}; trying for up to {:?}",
                                error.chain(),
                                self.patience
                            );
                        }
                    }
                    Err(Error::Forbidden { .. })
                        if last_fault.is_some_and(|at| at.elapsed() < WARMING_UP) => {}
                    settled => return settled,
                }
                let left = self.patience.saturating_sub(started.elapsed());
                tokio::time::sleep(pauses.next().unwrap_or_default().min(left)).await;
            }
        };
        self.ending
            .run_until_cancelled(attempts)
            .await
            .unwrap_or(Err(Error::Cancelled))
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    fn outage() -> Result<(), Error> {
        Err(Error::Unavailable {
            operation: "ask".to_owned(),
            source: "no answer".into(),
        })
    }

    #[tokio::test(start_paused = true)]
    async fn a_passing_fault_gets_three_minutes_a_lasting_one_none_and_both_can_be_cancelled() {
        let token = CancellationToken::new();
        let (settings, started) = (
            Connector::new(Source::default())
                .cancelled_by(&token)
                .settings,
            Instant::now(),
        );
        assert!(
            settings
                .retry(|| ready(Err::<(), _>(Error::Absent(String::new()))))
                .await
                .is_err()
        );
        assert_eq!(started.elapsed(), Duration::ZERO);
        assert!(
            settings
                .retry(|| ready(outage()))
                .await
                .unwrap_err()
                .is_transient()
        );
        assert_eq!(started.elapsed().as_secs(), 180);

        let mut outcomes = vec![Ok(()), outage(), outage()];
        settings
            .retry(|| ready(outcomes.pop().unwrap()))
            .await
            .unwrap();
        let (outcome, ()) =
            tokio::join!(settings.retry(|| ready(outage())), async { token.cancel() });
        assert!(matches!(outcome, Err(Error::Cancelled)));
    }
}
