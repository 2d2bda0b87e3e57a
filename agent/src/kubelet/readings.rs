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
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout_at};

use super::config::StatsConfig;
use super::latest::{CachedReading, Latest};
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
    started: Instant,
}

#[derive(Default)]
struct Kubelet {
    /// Locked while the kubelet is being read.
    route: tokio::sync::Mutex<Route>,
    latest: watch::Sender<Latest>,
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
            started: Instant::now(),
        })
    }

    pub(crate) fn config(&self) -> &StatsConfig {
        &self.config
    }

    /// Returns the watch that counts each Node's pods, and starts it on the first call.
    pub(crate) fn pod_counts(&self) -> &Census {
        self.pod_counts.get_or_init(|| self.routes.api.census())
    }

    /// Returns whether the agent has run long enough to have heard from every node agent.
    pub(crate) fn has_heard_node_agents(&self) -> bool {
        self.started.elapsed() > self.config.interval.duration()
    }

    /// Calls `look` with a node's latest readings.
    pub(crate) fn latest<T>(&self, node: &str, look: impl FnOnce(&Latest) -> T) -> T {
        look(&self.kubelet(node).latest.borrow())
    }

    /// Changes a node's latest readings.
    pub(crate) fn update(&self, node: &str, change: impl FnOnce(&mut Latest)) {
        self.kubelet(node).latest.send_modify(change);
    }

    /// Waits until a node's latest readings satisfy `condition`.
    pub(crate) async fn wait_until(&self, node: &str, condition: impl Fn(&Latest) -> bool) {
        let kubelet = self.kubelet(node);
        let _ = kubelet.latest.subscribe().wait_for(condition).await;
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

    /// Reads a node's kubelet, unless its last reading `is_good_enough` or it is left to its site.
    ///
    /// Returns the reading to publish, if there is a new one. The wait for a turn counts toward
    /// `timeout`.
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
        let is_due = {
            let latest = kubelet.latest.borrow();
            latest.is_worth_trying() && !latest.kubelet_reading().is_some_and(is_good_enough)
        };
        if self.routes.allowed.is_empty() || !is_due {
            return None;
        }

        let preferred = route.preferred(&self.routes, node);
        let fetch = self.throttled(route.fetch_summary(&self.routes, node));
        let (via, answer) = match timeout_at(deadline, fetch).await {
            Ok(fetched) => fetched,
            Err(_) => (preferred, Err(scrape::timed_out(timeout))),
        };

        let reading = scrape::record(&node.name, via, started.elapsed(), &route.link, answer);
        let cached = CachedReading {
            reading,
            taken: started,
            valid_for: Sample::currency_of(self.config.interval).max(timeout.duration() * 2),
        };
        kubelet.latest.send_modify(|latest| latest.store(cached));

        // A failure must not replace the usage that the site has measured.
        let latest = kubelet.latest.borrow();
        if latest.is_measured_by_site() {
            return None;
        }
        latest.current().map(|cached| cached.reading)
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
