//! The builder of a handle.

use std::sync::Arc;
use std::time::Duration;

use kube::Config;
use kube::runtime::watcher;
use tokio_util::sync::CancellationToken;

use super::Cluster;
use super::settings::Settings;
use crate::collector::Collector;
use crate::{Error, Source};

/// A builder for a [`Cluster`]. Its settings also hold for the clusters reached through that one.
#[must_use]
pub struct Connector {
    source: Source,
    settings: Settings,
}

impl Connector {
    /// Starts with no hooks, and with transient errors retried for three minutes.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            settings: Settings::default(),
        }
    }

    /// Sets a hook that changes the configuration each time that it is loaded.
    pub fn configure(mut self, hook: impl Fn(&mut Config) + Send + Sync + 'static) -> Self {
        self.settings.configure = Arc::new(hook);
        self
    }

    /// Sets a hook that changes the options of each [`Cluster::cache`] before it starts.
    pub fn configure_caches(
        mut self,
        hook: impl Fn(&mut watcher::Config) + Send + Sync + 'static,
    ) -> Self {
        self.settings.configure_caches = Arc::new(hook);
        self
    }

    /// Sets the collector that [`Cluster::collect_logs`] runs.
    pub fn log_collector(mut self, collector: impl Collector + 'static) -> Self {
        self.settings.collector = Some(Arc::new(collector));
        self
    }

    /// Sets how long transient errors are retried.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// Sets a token whose cancellation ends every wait, request and cache. To end a single wait,
    /// drop its future.
    pub fn cancelled_by(mut self, token: &CancellationToken) -> Self {
        self.settings.shutdown = token.child_token();
        self
    }

    /// Loads the configuration, connects, and reads the cluster's UID.
    pub async fn connect(self) -> Result<Cluster, Error> {
        Cluster::open(self.source, self.settings).await
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::time::Instant;

    use super::*;

    fn default_settings() -> Settings {
        Connector::new(Source::default()).settings
    }

    fn outage() -> Result<(), Error> {
        Err(Error::Unavailable {
            operation: "ask".to_owned(),
            source: "no answer".into(),
        })
    }

    #[tokio::test(start_paused = true)]
    async fn a_permanent_error_is_not_retried() {
        let started = Instant::now();
        let absent = || ready(Err::<(), _>(Error::Absent(String::new())));

        assert!(default_settings().retry(absent).await.is_err());
        assert_eq!(started.elapsed(), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn a_transient_error_is_retried_for_three_minutes() {
        let started = Instant::now();
        let result = default_settings().retry(|| ready(outage())).await;

        assert!(result.unwrap_err().is_transient());
        assert_eq!(started.elapsed().as_secs(), 180);
    }

    #[tokio::test(start_paused = true)]
    async fn retries_stop_at_the_first_success() {
        let mut results = vec![Ok(()), outage(), outage()];
        let result = default_settings()
            .retry(|| ready(results.pop().unwrap()))
            .await;

        assert!(result.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn retries_can_be_canceled() {
        let token = CancellationToken::new();
        let connector = Connector::new(Source::default()).cancelled_by(&token);

        let retries = connector.settings.retry(|| ready(outage()));
        let (result, ()) = tokio::join!(retries, async { token.cancel() });
        assert!(matches!(result, Err(Error::Cancelled)));
    }
}
