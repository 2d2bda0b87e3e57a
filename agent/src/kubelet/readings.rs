//! The latest reading of each of a cluster's kubelets, whichever agent took it.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use muster_cluster::nodes::NodeSummary;
use muster_cluster::pods::Census;
use muster_cluster::{Cluster, Error};
use muster_messages::sample::{Facts, Reading, Resources, Sample, Via};
use muster_messages::value::Period;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::config::StatsConfig;
use super::route::{Route, Routes};
use super::scrape;

/// How many kubelets are read at once. It bounds the API server's load and the agent's memory.
const CONCURRENCY: usize = 64;

/// How long one kubelet counts toward [`CONCURRENCY`], so that silent ones do not delay the rest.
const PERMIT_TIME: Duration = Duration::from_millis(100);

/// Reads one cluster's kubelets, and remembers the readings.
pub(crate) struct Kubelets {
    config: StatsConfig,
    routes: Routes,
    /// The watch that counts pods. It starts when first needed, since a join has no use for it.
    pod_counts: OnceLock<Census>,
    by_node: Mutex<HashMap<String, Arc<Kubelet>>>,
    permits: Semaphore,
}

/// A reading, and how long it stays valid.
#[derive(Clone)]
pub(crate) struct CachedReading {
    pub(crate) reading: Reading,
    pub(crate) taken: Instant,
    pub(crate) valid_for: Duration,
}

#[derive(Default)]
struct Kubelet {
    /// Locked while the kubelet is being read.
    route: tokio::sync::Mutex<Route>,
    latest: Mutex<Option<CachedReading>>,
}

impl Kubelet {
    fn current(&self) -> Option<CachedReading> {
        let latest = self.latest.lock().clone();
        latest.filter(|cached| cached.taken.elapsed() < cached.valid_for)
    }

    /// Stores a reading, unless a better one is still valid.
    fn store(&self, new: CachedReading) {
        let current = self.current();
        if current.is_none_or(|current| new.reading.replaces(&current.reading)) {
            *self.latest.lock() = Some(new);
        }
    }
}

impl Kubelets {
    /// Fails if the direct route is allowed, and the credentials for it can't be loaded.
    pub(crate) fn new(api: &Cluster, config: StatsConfig) -> Result<Self, Error> {
        let credentials = if config.routes.contains(&Via::Direct) {
            Some(api.kubelet_credentials(&config.trust)?)
        } else {
            None
        };

        Ok(Self {
            routes: Routes {
                allowed: config.routes.clone(),
                api: api.clone(),
                credentials,
            },
            config,
            pod_counts: OnceLock::new(),
            by_node: Mutex::default(),
            permits: Semaphore::new(CONCURRENCY),
        })
    }

    pub(crate) fn config(&self) -> &StatsConfig {
        &self.config
    }

    /// Returns the watch that counts each Node's pods, and starts it on the first call.
    pub(crate) fn pod_counts(&self) -> &Census {
        self.pod_counts.get_or_init(|| self.routes.api.census())
    }

    /// Returns the latest reading of a node's kubelet, if it is still valid.
    pub(crate) fn current(&self, node: &str) -> Option<CachedReading> {
        self.kubelet(node).current()
    }

    /// Stores a reading that another agent took.
    pub(crate) fn store(&self, node: &str, reading: CachedReading) {
        self.kubelet(node).store(reading);
    }

    /// Forgets the kubelets of nodes for which `exists` returns false.
    pub(crate) fn retain(&self, exists: impl Fn(&str) -> bool) {
        self.by_node.lock().retain(|node, _| exists(node));
    }

    /// Returns what the API server says of a Node, to go with its kubelet's reading.
    pub(crate) fn facts(&self, node: &NodeSummary) -> Facts {
        let detail = &node.detail;
        // The taint follows the condition by some seconds, and is never set if its controller is off.
        let is_ready_unknown = detail.conditions.get("Ready") == Some(&None);

        Facts {
            kubelet_version: detail.kubelet_version.clone(),
            connected: !detail.is_unreachable && !is_ready_unknown,
            primary: node.is_control_plane,
            schedulable: !detail.is_unschedulable,
            conditions: detail.conditions.clone(),
            capacity: resources(detail.capacity),
            allocatable: resources(detail.allocatable),
            pods: self.pod_counts().pods_on(&node.name),
        }
    }

    /// Reads a node's kubelet, unless its current reading `is_good_enough`.
    ///
    /// Returns `None` if the kubelet was not read. The wait for a turn counts toward `timeout`.
    pub(crate) async fn read(
        &self,
        node: &NodeSummary,
        timeout: Period,
        is_good_enough: impl Fn(&CachedReading) -> bool,
    ) -> Option<Reading> {
        let started = Instant::now();
        let deadline = started + timeout.duration();
        let kubelet = self.kubelet(&node.name);

        let mut route = timeout_at(deadline, kubelet.route.lock()).await.ok()?;
        if self.routes.allowed.is_empty() || kubelet.current().as_ref().is_some_and(is_good_enough)
        {
            return None;
        }

        let preferred = route.preferred(&self.routes, node);
        let fetch = self.throttled(route.fetch_summary(&self.routes, node));
        let (via, answer) = match timeout_at(deadline, fetch).await {
            Ok(fetched) => fetched,
            Err(_) => (preferred, Err(scrape::timed_out(timeout))),
        };

        let reading = scrape::record(&node.name, via, started.elapsed(), &route.link, answer);
        kubelet.store(CachedReading {
            reading: reading.clone(),
            taken: started,
            valid_for: Sample::currency_of(self.config.interval).max(timeout.duration() * 2),
        });
        Some(reading)
    }

    /// Runs `fetch` once a permit is free, and gives the permit up after [`PERMIT_TIME`].
    async fn throttled<T>(&self, fetch: impl Future<Output = T>) -> T {
        let permit = self.permits.acquire().await;
        let mut fetch = pin!(fetch);
        if let Ok(answer) = tokio::time::timeout(PERMIT_TIME, &mut fetch).await {
            return answer;
        }

        drop(permit);
        fetch.await
    }

    fn kubelet(&self, node: &str) -> Arc<Kubelet> {
        let mut by_node = self.by_node.lock();
        by_node.entry(node.to_owned()).or_default().clone()
    }
}

fn resources([cpu, memory, pods, disk]: [Option<f64>; 4]) -> Resources<Option<f64>> {
    Resources {
        cpu,
        memory,
        pods,
        disk,
    }
}
