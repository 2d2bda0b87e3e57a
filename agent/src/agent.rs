//! Starts an agent's roles, and stops them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use muster_bus::{Bus, Error, SealingKey, Verifier};
use muster_messages::call::{Announcement, HEARTBEAT, Heartbeat};
use muster_messages::job::Feature;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::Period;

use crate::artifacts::{ArtifactStore, Source, Sources};
use crate::kubelet::StatsConfig;
use crate::roles::cluster::{ClusterConfig, ClusterRegistry, announce_outages};
use crate::roles::site::{RemoteAccess, Site, SiteConfig};
use crate::runtime::{AgentContext, Supervision, heartbeat, pull};
use crate::{dispatch, duties, handlers, sessions};

/// How many tasks a cluster role holds at once. Most are watches, which cost only a little memory.
const CLUSTER_CAPACITY: usize = 100_000;

/// How long a stopping agent has to give its unfinished tasks back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

/// An agent's identity and roles.
pub struct Config {
    /// The agent's name in events and in `muster agents`.
    pub name: String,
    /// Which jobs it may take: those of the service, or that of one embedded command.
    pub lane: QueueScope,
    /// The public key that tasks must be signed with.
    pub coordinator: Verifier,
    /// The private key that decrypts the credentials and inputs in jobs.
    pub sealing_key: SealingKey,
    /// The clusters for which it has the cluster role.
    pub clusters: Vec<ClusterConfig>,
    /// The site role, if it has that role.
    pub site: Option<SiteConfig>,
    /// Where it gets software for hosts.
    pub sources: Sources,
}

/// An agent's optional settings.
#[derive(Default)]
#[non_exhaustive]
pub struct AgentOptions {
    /// The interval and timeout with which a site measures the nodes that no other agent can read.
    /// Without them, it measures none.
    pub stats: Option<StatsConfig>,
    /// What a site refuses, whoever asks.
    pub denied: BTreeSet<RemoteAccess>,
    /// Kubernetes' binaries, laid out as on dl.k8s.io/release, which is the default. The cluster
    /// role passes them on to the sites that can't download them.
    pub kubernetes: Option<Source>,
    /// Lets jobs replace its binary and its credentials.
    pub supervision: Option<Supervision>,
    /// The time between a site's heartbeats, if it is not the default of 5 s.
    pub heartbeat_interval: Option<Period>,
}

/// A running agent.
pub struct Agent(Arc<AgentContext>);

impl Agent {
    /// Announces the agent and starts to pull tasks. No coordinator has to be running yet.
    pub async fn start(bus: Bus, config: Config) -> Result<Self, Error> {
        Self::start_with(bus, config, AgentOptions::default()).await
    }

    /// Starts as [`Agent::start`] does, with further settings.
    pub async fn start_with(
        bus: Bus,
        config: Config,
        mut options: AgentOptions,
    ) -> Result<Self, Error> {
        let mut agent = AgentContext::new(
            bus,
            config.name,
            config.lane,
            config.coordinator,
            config.sealing_key,
        );
        if let Some(supervision) = options.supervision.take() {
            agent.supervise(supervision);
        }
        let agent = Arc::new(agent);

        let is_cluster_agent = !config.clusters.is_empty();
        let kubernetes = options.kubernetes.clone();
        let artifacts = Arc::new(ArtifactStore::new(
            config.sources,
            kubernetes,
            !is_cluster_agent,
        ));

        let heartbeat_interval = options.heartbeat_interval.unwrap_or(HEARTBEAT);
        let mut announcements = Vec::new();
        for cluster in config.clusters {
            announcements.push(start_cluster_role(&agent, &artifacts, cluster).await?);
        }
        if let Some(site) = config.site {
            announcements.extend(start_site_role(&agent, &artifacts, site, options).await?);
        }
        heartbeat::start(&agent, announcements, heartbeat_interval).await?;

        Ok(Self(agent))
    }

    /// Returns a function that adds this agent's current gauges to a metrics page.
    pub fn gauges(&self) -> impl Fn(&mut muster_metrics::Page) + use<> {
        let tasks = self.0.tasks.clone();
        move |page| {
            page.gauge(
                "muster_agent_tasks",
                "Number of tasks that this agent is running.",
                [([], tasks.len() as f64)],
            )
        }
    }

    /// Resolves when a job has changed the agent. It must then be stopped, and its process must exit.
    pub async fn wants_restart(&self) {
        self.0.restarting.cancelled().await;
    }

    /// Lets running tasks finish for up to `grace`, and gives the rest back to the coordinator.
    ///
    /// A join command that has started on a host keeps running there.
    pub async fn stop(self, grace: Duration) {
        let agent = self.0;

        agent.draining.cancel();
        agent.tasks.close();
        agent.background.close();
        let _ = tokio::time::timeout(grace, agent.tasks.wait()).await;

        agent.stopping.cancel();
        let all_ended = futures::future::join(agent.tasks.wait(), agent.background.wait());
        let _ = tokio::time::timeout(RELEASE_TIMEOUT, all_ended).await;

        agent.bus.flush().await;
    }
}

/// Starts the cluster role for one cluster, and returns its announcement.
async fn start_cluster_role(
    agent: &Arc<AgentContext>,
    artifacts: &Arc<ArtifactStore>,
    config: ClusterConfig,
) -> Result<Announcement, Error> {
    let clusters = Arc::new(ClusterRegistry::new(agent, artifacts, config));
    let own = clusters.own();

    handlers::serve(&clusters).await?;
    agent.spawn_until_draining(clusters.clone().close_idle());
    agent.spawn_until_draining(announce_outages(own.clone()));
    let mut features = dispatch::cluster_features();
    if own.runs_duties {
        duties::start(own).await?;
        features.insert(Feature::site_stats());
    }

    let heartbeat = Heartbeat {
        cluster_uid: Some(own.api.uid().to_owned()),
        ..heartbeat::for_role(agent, Role::Cluster(own.name.clone()))
    };
    pull::start(agent, heartbeat.queue.clone(), CLUSTER_CAPACITY, clusters);
    Ok(Announcement::new(heartbeat, features))
}

/// Starts the site role, and returns an announcement for each of its sites.
async fn start_site_role(
    agent: &Arc<AgentContext>,
    artifacts: &Arc<ArtifactStore>,
    config: SiteConfig,
    options: AgentOptions,
) -> Result<Vec<Announcement>, Error> {
    let AgentOptions { stats, denied, .. } = options;
    let site = Arc::new(Site::new(
        agent,
        artifacts,
        &config.sites,
        config.access,
        denied,
    ));

    let mut announcements = Vec::new();
    for name in config.sites {
        let mut features = dispatch::site_features();
        if let Some(stats) = &stats {
            duties::stats::site::start(&site, name.clone(), stats.clone()).await?;
            features.insert(Feature::site_stats());
        }

        sessions::start(&site, name.clone()).await?;
        features.insert(Feature::sessions());

        let heartbeat = heartbeat::for_role(agent, Role::Site(name));
        let queue = heartbeat.queue.clone();
        pull::start(agent, queue, config.capacity, site.clone());
        announcements.push(Announcement::new(heartbeat, features));
    }
    Ok(announcements)
}
