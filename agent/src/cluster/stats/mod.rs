//! The cluster role's stats: the latest reading of each kubelet, whoever took it.

mod duty;
mod listing;
mod peers;
mod route;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use muster_cluster::kubelet::Credentials;
use muster_cluster::nodes::NodeSummary;
use muster_cluster::pods::Census;
use muster_messages::sample::{About, Facts, NodeSample, Reading, Resources, Sample};
use muster_messages::value::Period;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub(super) use duty::start;
pub(super) use listing::run;

use self::route::Route;
use super::ClusterRole;
use crate::StatsConfig;
use crate::shared_state::lock;

/// For a node that has no host record.
const SITE_LABEL: &str = "muster/site";
/// Bounds the load on the API server and the summaries in memory.
const AT_ONCE: usize = 64;
/// A slower kubelet gives up its slot, so that silent ones do not hold up the rest.
const SLOT: Duration = Duration::from_millis(100);

pub(super) struct Stats {
    pub(super) config: StatsConfig,
    credentials: Option<Credentials>,
    /// Started when it is first needed, since a join has no use for it.
    census: OnceLock<Census>,
    kubelets: Mutex<HashMap<String, Arc<Kubelet>>>,
    slots: Semaphore,
}

#[derive(Default)]
struct Kubelet {
    /// Held while it is being read.
    route: tokio::sync::Mutex<Route>,
    latest: Mutex<Option<Heard>>,
}

#[derive(Clone)]
struct Heard {
    reading: Reading,
    at: Instant,
    currency: Duration,
}

impl Kubelet {
    fn current(&self) -> Option<Heard> {
        lock(&self.latest)
            .clone()
            .filter(|heard| heard.at.elapsed() < heard.currency)
    }

    fn note(&self, reading: &Reading, at: Instant, currency: Duration) {
        if self
            .current()
            .is_none_or(|current| reading.replaces(&current.reading))
        {
            *lock(&self.latest) = Some(Heard {
                reading: reading.clone(),
                at,
                currency,
            });
        }
    }
}

impl Stats {
    pub(super) fn new(config: StatsConfig, credentials: Option<Credentials>) -> Self {
        Self {
            config,
            credentials,
            census: OnceLock::new(),
            kubelets: Mutex::default(),
            slots: Semaphore::new(AT_ONCE),
        }
    }

    fn kubelet(&self, node: &str) -> Arc<Kubelet> {
        lock(&self.kubelets)
            .entry(node.to_owned())
            .or_default()
            .clone()
    }
}

impl ClusterRole {
    fn census(&self) -> &Census {
        self.stats.census.get_or_init(|| self.cluster.census())
    }

    fn facts(&self, node: &NodeSummary) -> Facts {
        let detail = &node.detail;
        let resources = |[cpu, memory, pods, disk]: [Option<f64>; 4]| Resources {
            cpu,
            memory,
            pods,
            disk,
        };
        Facts {
            kubelet_version: detail.kubelet_version.clone(),
            // The taint follows the condition by some seconds, and is never set where the controller is off.
            connected: !detail.is_unreachable && detail.conditions.get("Ready") != Some(&None),
            primary: node.is_control_plane,
            schedulable: !detail.is_unschedulable,
            conditions: detail.conditions.clone(),
            capacity: resources(detail.capacity),
            allocatable: resources(detail.allocatable),
            pods: self.census().pods_on(&node.name),
        }
    }

    fn sample(&self, about: About) -> Sample {
        Sample {
            cluster: self.name.clone(),
            agent: self.shared.name.clone(),
            interval: self.stats.config.interval,
            about,
        }
    }

    /// An embedded agent's cluster is only its own command's business.
    async fn publish(&self, about: About) {
        if self.has_duties {
            crate::stats::publish(&self.shared.bus, &self.sample(about)).await;
        }
    }

    fn about(&self, node: &NodeSummary, facts: Option<Facts>, reading: Option<Reading>) -> About {
        let site = node
            .detail
            .labels
            .get(SITE_LABEL)
            .and_then(|site| site.parse().ok())
            .unwrap_or_else(|| (&self.name).into());
        About::Node(Box::new(NodeSample {
            node: node.name.clone(),
            site,
            facts,
            reading,
        }))
    }

    /// Reads a kubelet, unless the latest reading `will_do`. The wait for a slot counts against the timeout.
    async fn read(
        &self,
        node: &NodeSummary,
        timeout: Period,
        will_do: impl Fn(&Heard) -> bool,
    ) -> Option<Reading> {
        let (kubelet, started) = (self.stats.kubelet(&node.name), Instant::now());
        let deadline = started + timeout.duration();
        let mut route = tokio::time::timeout_at(deadline, kubelet.route.lock())
            .await
            .ok()?;
        if self.stats.config.routes.is_empty() || kubelet.current().as_ref().is_some_and(will_do) {
            return None;
        }
        let first = route.first(node, &self.stats.config.routes);
        let in_turn = async {
            let slot = self.stats.slots.acquire().await;
            let mut answer = std::pin::pin!(route.summary(self, node));
            if let Ok(soon) = tokio::time::timeout(SLOT, &mut answer).await {
                return soon;
            }
            drop(slot);
            answer.await
        };
        let (via, answer) = tokio::time::timeout_at(deadline, in_turn)
            .await
            .unwrap_or_else(|_| (first, Err(crate::stats::silence(timeout))));
        let reading =
            crate::stats::reading(&node.name, via, started.elapsed(), &route.link, answer);
        kubelet.note(
            &reading,
            started,
            Sample::currency_of(self.stats.config.interval).max(timeout.duration() * 2),
        );
        Some(reading)
    }
}
