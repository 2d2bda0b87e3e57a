//! Measures one host at each interval, over one SSH connection that stays open.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use muster_messages::failure::Failure;
use muster_messages::sample::{Trouble, Usage, Via};
use muster_messages::site_stats::{HostReading, StatsTarget};
use muster_messages::value::{NodeName, SiteName};
use muster_ssh::Session;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::counters::{self, Counters};
use super::error::{Backoff, MeasureError};
use crate::host::{Reply, ssh_failure};
use crate::kubelet::{StatsConfig, scrape};
use crate::roles::site::Site;

/// The time over which a connection's first CPU figure is taken, and the least for a later one.
const SHORTEST_SPAN: Duration = Duration::from_millis(500);

/// How many logins of one site are in progress at once.
const CONCURRENT_LOGINS: usize = 32;

/// What all the meters of one site share.
pub(super) struct Shared {
    pub(super) site: Arc<Site>,
    pub(super) name: SiteName,
    pub(super) config: StatsConfig,
    /// Notified when a meter has a new reading.
    pub(super) reading_taken: Notify,
    /// Intervals count from here, so that all hosts' readings go into one call.
    epoch: Instant,
    logins: Semaphore,
}

impl Shared {
    pub(super) fn new(site: Arc<Site>, name: SiteName, config: StatsConfig) -> Self {
        Self {
            site,
            name,
            config,
            reading_taken: Notify::new(),
            epoch: Instant::now(),
            logins: Semaphore::new(CONCURRENT_LOGINS),
        }
    }

    /// Returns the start of the next interval that is at least [`SHORTEST_SPAN`] away.
    fn next_tick(&self) -> Instant {
        let interval = self.config.interval.duration();
        let passed = (self.epoch.elapsed() + SHORTEST_SPAN).div_duration_f64(interval);
        self.epoch + interval.mul_f64(passed.floor() + 1.0)
    }
}

/// Measures a host in the background. Dropping it logs out.
pub(super) struct Meter {
    pub(super) target: StatsTarget,
    unsent: Arc<Mutex<Option<HostReading>>>,
    _stop: DropGuard,
}

impl Meter {
    pub(super) fn start(shared: &Arc<Shared>, node: NodeName, target: StatsTarget) -> Self {
        let agent = &shared.site.agent;
        let stop = agent.stopping.child_token();
        let task = MeterTask {
            shared: shared.clone(),
            node,
            target: target.clone(),
            unsent: Arc::default(),
            backoff: Backoff::default(),
        };
        let unsent = task.unsent.clone();

        agent.background.spawn(task.run(stop.clone()));
        Self {
            target,
            unsent,
            _stop: stop.drop_guard(),
        }
    }

    /// Returns the reading to send. Usage is sent once, and a failure for as long as it holds.
    pub(super) fn take_reading(&self) -> Option<HostReading> {
        let mut unsent = self.unsent.lock();
        let usage = unsent.take_if(|reading| reading.outcome.is_ok());
        usage.or_else(|| unsent.clone())
    }
}

struct MeterTask {
    shared: Arc<Shared>,
    node: NodeName,
    target: StatsTarget,
    unsent: Arc<Mutex<Option<HostReading>>>,
    backoff: Backoff,
}

impl MeterTask {
    async fn run(mut self, stop: CancellationToken) {
        while let Some(error) = self.measure_until_error(&stop).await {
            let trouble = &error.trouble;
            if self.backoff.is_first(&error) {
                tracing::warn!("could not measure {}: {}", self.node, trouble.message);
            }
            self.record(Err(trouble.clone()), Duration::ZERO);

            let delay = tokio::time::sleep(self.backoff.after(&error));
            stop.run_until_cancelled(delay).await;
        }
    }

    /// Logs in, measures the host for as long as that works, and logs out. Returns `None` on `stop`.
    async fn measure_until_error(&mut self, stop: &CancellationToken) -> Option<MeasureError> {
        let session = match stop.run_until_cancelled(Box::pin(self.log_in())).await? {
            Ok(session) => session,
            Err(failure) => return Some(MeasureError::of_ssh(&self.shared.name, &failure)),
        };

        let ended = stop.run_until_cancelled(self.measure(&session)).await;
        session.close().await;
        let Err(error) = ended?;
        Some(error)
    }

    async fn log_in(&self) -> Result<Session, Failure> {
        let shared = &self.shared;
        let _permit = shared.logins.acquire().await;

        let login = shared.site.stats_login(&shared.name, &self.target).await?;
        let session = Session::connect_unprivileged(&login.ssh).await;
        session.map_err(|error| login.failure(error))
    }

    async fn measure(&mut self, session: &Session) -> Result<Infallible, MeasureError> {
        let mut earlier = self.read_counters(session).await?;
        tokio::time::sleep(SHORTEST_SPAN).await;

        loop {
            let started = Instant::now();
            let counters = self.read_counters(session).await?;
            self.record(Ok(counters.usage_since(&earlier)), started.elapsed());
            self.backoff = Backoff::default();

            earlier = counters;
            tokio::time::sleep_until(self.shared.next_tick()).await;
        }
    }

    async fn read_counters(&self, session: &Session) -> Result<Counters, MeasureError> {
        let site = &self.shared.name;
        let timeout = self.shared.config.timeout.duration();
        let output = (session.run(&counters::script(), timeout).await)
            .map_err(|error| MeasureError::of_ssh(site, &ssh_failure(error)))?;

        let counters = Counters::parse(&Reply(output.stdout));
        let expected = &self.target.machine_id;
        if !expected.is_empty() && counters.machine_id != *expected {
            return Err(MeasureError::of_other_machine(site, &counters.machine_id));
        }
        Ok(counters)
    }

    fn record(&self, outcome: Result<Usage, Trouble>, took: Duration) {
        scrape::count(Via::Node, took, &outcome);
        *self.unsent.lock() = Some(HostReading::new(outcome, took));
        self.shared.reading_taken.notify_one();
    }
}
