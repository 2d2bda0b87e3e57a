//! Queries a cluster agent outside any job: the service's, or one that this command starts.

use std::cell::Cell;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use muster_agent::{Agent, ClusterConfig, StatsConfig};
use muster_client::{Agents, Client};
use muster_messages::fleet::{FleetNode, FleetRequest};
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::ClusterName;

use crate::display::{self, OrWarn};
use crate::error::{Error, Result};
use crate::flags::GlobalFlags;
use crate::service::{self, embedded_agent};

/// How a command waits for the coordinator to hear of its agent.
const HEARTBEAT_POLLING: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(50))
    .with_max_times(100);

/// The cluster agent that a command starts if there is no service.
pub(crate) struct EmbeddedClusterAgent {
    pub(crate) cluster: Option<ClusterName>,
    pub(crate) stats: StatsConfig,
}

impl EmbeddedClusterAgent {
    /// Describes an agent for this cluster that reads no kubelets.
    pub(crate) fn new(cluster: Option<ClusterName>) -> Self {
        let stats = StatsConfig {
            routes: Vec::new(),
            ..StatsConfig::default()
        };
        Self { cluster, stats }
    }

    /// Starts the agent, and waits until the coordinator can send it a query.
    async fn start(
        self,
        client: &Client,
        scope: &QueueScope,
        global: &GlobalFlags,
    ) -> Result<Agent> {
        let state = global.open_state()?;
        // Unlike a job, a query does not wait for an API server that is down.
        let cluster = global.cluster.connect(Duration::ZERO).await?;
        let cluster_name = self.cluster.unwrap_or_default();

        let mut config = embedded_agent::base_config(&state, scope)?;
        config.clusters = vec![ClusterConfig::new(cluster_name, cluster, self.stats)?];
        let name = config.name.clone();
        let agent = Agent::start(client.bus().clone(), config).await?;

        wait_for_heartbeat(client, &name).await?;
        Ok(agent)
    }
}

/// Runs `query` with the scope of a cluster agent for the cluster that the flags name.
pub(crate) async fn with_cluster_agent<T>(
    global: &GlobalFlags,
    query: impl AsyncFnOnce(&Client, &QueueScope) -> Result<T>,
) -> Result<T> {
    let embedded = EmbeddedClusterAgent::new(global.cluster.name());
    with_cluster_agent_or(embedded, global, query).await
}

/// Runs `query` with the scope of the service's agents, or without a service that of `embedded`.
pub(crate) async fn with_cluster_agent_or<T>(
    embedded: EmbeddedClusterAgent,
    global: &GlobalFlags,
    query: impl AsyncFnOnce(&Client, &QueueScope) -> Result<T>,
) -> Result<T> {
    service::with_client(global, async |client| {
        if !global.is_embedded()? {
            return query(client, &QueueScope::shared()).await;
        }

        let scope = embedded_agent::unique_scope();
        let agent = embedded.start(client, &scope, global).await?;
        let answer = query(client, &scope).await;
        agent.stop(Duration::ZERO).await;
        answer
    })
    .await
}

/// Runs `query` like [`with_cluster_agent`], but in embedded mode also if no cluster can be reached.
pub(crate) async fn with_any_cluster_agent<T>(
    global: &GlobalFlags,
    query: impl AsyncFn(&Client, &QueueScope) -> Result<T>,
) -> Result<T> {
    let embedded = EmbeddedClusterAgent::new(global.cluster.name());
    with_any_cluster_agent_or(embedded, global, query).await
}

/// Does the same as [`with_any_cluster_agent`], with `embedded` as the agent if there is no service.
pub(crate) async fn with_any_cluster_agent_or<T>(
    embedded: EmbeddedClusterAgent,
    global: &GlobalFlags,
    query: impl AsyncFn(&Client, &QueueScope) -> Result<T>,
) -> Result<T> {
    let has_begun = Cell::new(false);
    let begin = async |client: &Client, scope: &QueueScope| {
        has_begun.set(true);
        query(client, scope).await
    };
    let cause = match with_cluster_agent_or(embedded, global, begin).await {
        Err(cause) if !has_begun.get() && global.is_embedded()? => cause,
        result => return result,
    };

    let scope = embedded_agent::unique_scope();
    service::with_client(global, async |client| {
        let cause = cause.message();
        display::advice(&format!(
            "warning: no cluster can be asked for its Nodes: {cause}"
        ));
        query(client, &scope).await
    })
    .await
}

/// Lists what is known of each node of the cluster that the flags name.
pub(crate) async fn read_fleet(global: &GlobalFlags) -> Result<Vec<FleetNode>> {
    with_cluster_agent(global, async |client, scope| {
        let cluster = resolve_cluster(client, scope, global.cluster.name()).await?;
        let request = FleetRequest::new(cluster.unwrap_or_default(), global.cluster.managed());
        Ok(client.fleet(&request, scope).await?.complete()?)
    })
    .await
}

/// Returns the cluster to ask about: the `named` one, or else the service's only one.
pub(crate) async fn resolve_cluster(
    client: &Client,
    scope: &QueueScope,
    named: Option<ClusterName>,
) -> Result<Option<ClusterName>> {
    if !scope.is_shared() {
        return Ok(named);
    }
    choose_cluster(named, &client.agents_of(scope).await?.or_warn())
}

/// Does the same as [`Agents::choose_cluster`], after a warning if the named cluster is unknown.
pub(crate) fn choose_cluster(
    named: Option<ClusterName>,
    agents: &Agents,
) -> Result<Option<ClusterName>> {
    let known = agents.clusters();
    if let Some(name) = &named
        && !known.contains(name)
        && agents.is_visible(&Role::Cluster(name.clone()))
    {
        display::note(&format!(
            "warning: no agent of cluster {name} is known; the service's clusters: {}",
            display::first_few(known, usize::MAX)
        ));
    }

    Ok(agents.choose_cluster(named)?)
}

/// Why the coordinator does not list an agent.
enum NotListed {
    NoHeartbeatYet,
    RequestFailed(Error),
}

/// Waits a few seconds for an agent to be listed. If it is not, the query itself will say so.
async fn wait_for_heartbeat(client: &Client, name: &str) -> Result<()> {
    let outcome = (|| find_agent(client, name))
        .retry(HEARTBEAT_POLLING)
        .when(|reason| matches!(reason, NotListed::NoHeartbeatYet))
        .await;

    match outcome {
        Ok(()) | Err(NotListed::NoHeartbeatYet) => Ok(()),
        Err(NotListed::RequestFailed(error)) => Err(error),
    }
}

async fn find_agent(client: &Client, name: &str) -> std::result::Result<(), NotListed> {
    match client.agents().await {
        Ok(agents) if agents.value.iter().any(|agent| agent.agent == name) => Ok(()),
        Ok(_) => Err(NotListed::NoHeartbeatYet),
        Err(error) => Err(NotListed::RequestFailed(error.into())),
    }
}
