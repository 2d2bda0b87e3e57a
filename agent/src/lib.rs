//! Pulls Muster's tasks and runs them.
//!
//! The `site` role holds SSH credentials and works on hosts; the `cluster` role holds the kubeconfig. They talk to
//! each other over NATS, whether they share a process or not. The `node` role only reads its own kubelet.

mod ask;
mod claim;
mod cluster;
mod depot;
mod fault;
mod heartbeat;
mod host;
mod join;
mod leave;
mod line;
mod logs;
mod press;
mod probe;
mod pull;
mod shared_state;
mod site;
mod stats;
mod transfer;
mod version;

use std::sync::Arc;
use std::time::Duration;

use muster_bus::{Bus, Error, SealingKey, Verifier};
use muster_messages::task::Lane;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use cluster::{ClusterConfig, failure as cluster_failure, reach};
pub use depot::{Source, Sources};
pub use press::{FILL_TEMPLATE, Press, fill_template};
pub use site::{Access, Account, SiteConfig};
pub use stats::{NodeRole, StatsConfig};

/// What an agent is and does.
pub struct Config {
    /// Its name in events and in `muster agents`.
    pub name: String,
    /// The jobs that it may take.
    pub lane: Lane,
    /// The coordinator's public key.
    pub coordinator: Verifier,
    /// Opens the credentials and inputs that jobs carry for it.
    pub sealing_key: SealingKey,
    /// The cluster role, once for each cluster.
    pub clusters: Vec<ClusterConfig>,
    /// The site role, if it has it.
    pub site: Option<SiteConfig>,
    /// Where it gets software for hosts.
    pub sources: Sources,
}

/// A running agent.
pub struct Agent(Arc<Shared>);

/// What an agent's roles have in common.
struct Shared {
    bus: Bus,
    name: String,
    lane: Lane,
    coordinator: Verifier,
    sealing_key: SealingKey,
    depot: depot::Depot,
    /// No more tasks are pulled.
    draining: CancellationToken,
    /// The tasks in hand are given back.
    stopping: CancellationToken,
    tasks: TaskTracker,
    duties: TaskTracker,
}

impl Agent {
    /// Announces the agent and starts to pull tasks. No coordinator has to be running yet.
    pub async fn start(bus: Bus, config: Config) -> Result<Self, Error> {
        let Config {
            name,
            lane,
            coordinator,
            sealing_key,
            clusters,
            site,
            sources,
        } = config;
        let stopping = CancellationToken::new();
        let shared = Arc::new(Shared {
            bus,
            name,
            lane,
            coordinator,
            sealing_key,
            depot: depot::Depot::new(sources, clusters.is_empty()),
            draining: stopping.child_token(),
            stopping,
            tasks: TaskTracker::new(),
            duties: TaskTracker::new(),
        });
        let mut heartbeats = Vec::new();
        for config in clusters {
            heartbeats.push(cluster::start(&shared, config).await?);
        }
        if let Some(config) = site {
            heartbeats.extend(site::start(&shared, config));
        }
        heartbeat::start(&shared, heartbeats).await?;
        Ok(Self(shared))
    }

    /// Adds this agent's gauges to a page, each time that it is called.
    pub fn gauges(&self) -> impl Fn(&mut muster_metrics::Page) + use<> {
        let tasks = self.0.tasks.clone();
        move |page| {
            page.gauge(
                "muster_agent_tasks",
                "The tasks that this agent has in hand.",
                [([], tasks.len() as f64)],
            )
        }
    }

    /// Lets the tasks in hand finish for up to `grace`, and gives the rest back. A join on a host goes on regardless.
    pub async fn stop(self, grace: Duration) {
        const TO_GIVE_BACK: Duration = Duration::from_secs(3);
        let Shared {
            draining,
            stopping,
            tasks,
            duties,
            bus,
            ..
        } = &*self.0;
        draining.cancel();
        tasks.close();
        duties.close();
        let _ = tokio::time::timeout(grace, tasks.wait()).await;
        stopping.cancel();
        let _ = tokio::time::timeout(
            TO_GIVE_BACK,
            futures::future::join(tasks.wait(), duties.wait()),
        )
        .await;
        bus.flush().await;
    }
}
