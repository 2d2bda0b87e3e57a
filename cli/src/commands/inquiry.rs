//! Asking a cluster's agent, outside any job.

use std::collections::BTreeSet;
use std::time::Duration;

use muster_agent::{Agent, ClusterConfig, Config, StatsConfig};
use muster_messages::api::AgentStatus;
use muster_messages::task::{Lane, Role};
use muster_messages::value::ClusterName;

use super::process_name;
use crate::client::Client;
use crate::display;
use crate::error::{Error, Result};
use crate::flags::Common;
use crate::service::Service;
use crate::state::StateDir;

/// Runs `ask` with the lane of the service's agents, or of one that this command starts.
pub(super) async fn with_cluster_agent<T>(
    common: &Common,
    ask: impl AsyncFnOnce(&Client, &Lane) -> Result<T>,
) -> Result<T> {
    with_agent_of(common.cluster(), common, ask).await
}

/// The same, for a job that may name its cluster itself.
pub(super) async fn with_agent_of<T>(
    cluster: Option<ClusterName>,
    common: &Common,
    ask: impl AsyncFnOnce(&Client, &Lane) -> Result<T>,
) -> Result<T> {
    with_stats(
        cluster,
        common,
        StatsConfig {
            routes: Vec::new(),
            ..StatsConfig::default()
        },
        ask,
    )
    .await
}

/// The same, where an agent of this command's reads kubelets.
pub(super) async fn with_stats<T>(
    cluster: Option<ClusterName>,
    common: &Common,
    stats: StatsConfig,
    ask: impl AsyncFnOnce(&Client, &Lane) -> Result<T>,
) -> Result<T> {
    Service::with(common, async |client| {
        if common.endpoint()?.is_some() {
            return ask(client, &Lane::shared()).await;
        }
        let lane = Lane::numbered(uuid::Uuid::now_v7().as_u128());
        let agent = start_agent(client, &lane, cluster.unwrap_or_default(), stats, common).await?;
        let answer = ask(client, &lane).await;
        agent.stop(Duration::ZERO).await;
        answer
    })
    .await
}

/// The cluster to ask about.
pub(super) async fn cluster(client: &Client, lane: &Lane, common: &Common) -> Result<ClusterName> {
    let named = common.cluster();
    let chosen = if lane.is_shared() {
        choose_cluster(named, &client.list("agents").await?)?
    } else {
        named
    };
    Ok(chosen.unwrap_or_default())
}

async fn start_agent(
    client: &Client,
    lane: &Lane,
    cluster_name: ClusterName,
    stats: StatsConfig,
    common: &Common,
) -> Result<Agent> {
    let (name, state) = (process_name(), StateDir::open(common)?);
    // A question is not worth a wait.
    let cluster = common.place.connect(None, Duration::ZERO).await?;
    let config = Config {
        name: name.clone(),
        lane: lane.clone(),
        coordinator: state.signer()?.verifier(),
        sealing_key: state.site_key()?,
        clusters: vec![ClusterConfig::new(cluster_name, cluster, stats)?],
        site: None,
        sources: Default::default(),
    };
    let agent = Agent::start(client.bus.clone(), config).await?;
    for _ in 0..100 {
        if client
            .list::<AgentStatus>("agents")
            .await?
            .iter()
            .any(|heard| heard.agent == name)
        {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(agent)
}

/// The cluster that was named, else the service's only one.
pub(super) fn choose_cluster(
    named: Option<ClusterName>,
    agents: &[AgentStatus],
) -> Result<Option<ClusterName>> {
    let cluster = |agent: &AgentStatus| {
        if let Role::Cluster(name) = &agent.role {
            Some(name.clone())
        } else {
            None
        }
    };
    let mut clusters: BTreeSet<_> = agents
        .iter()
        .filter(|agent| !agent.embedded)
        .filter_map(cluster)
        .collect();
    let list = clusters
        .iter()
        .map(|name| &**name)
        .collect::<Vec<_>>()
        .join(", ");
    match named {
        Some(name) if !clusters.contains(&name) => {
            display::note(&format!(
                "warning: no agent of cluster {name} is known; the service has [{list}]"
            ));
            Ok(Some(name))
        }
        Some(name) => Ok(Some(name)),
        None if clusters.contains(&ClusterName::default()) => Ok(None),
        None if clusters.len() > 1 => Err(Error::bad_input(format!(
            "the service has the clusters {list}; choose one with --cluster"
        ))),
        None => Ok(clusters.pop_first()),
    }
}
