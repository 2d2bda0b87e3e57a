//! Asking a cluster's agent, outside any job.

use std::time::Duration;

use muster_agent::{Agent, ClusterConfig, Config, StatsConfig};
use muster_messages::api::AgentStatus;
use muster_messages::task::Lane;
use muster_messages::value::ClusterName;

use super::{process_name, submit};
use crate::client::Client;
use crate::error::Result;
use crate::flags::Common;
use crate::service::Service;
use crate::state::StateDir;

/// Runs `ask` with the lane of the service's agents, or of one that this command starts.
pub(super) async fn with_cluster_agent<T>(
    common: &Common,
    ask: impl AsyncFnOnce(&Client, &Lane) -> Result<T>,
) -> Result<T> {
    with_stats(common, StatsConfig { routes: Vec::new(), ..StatsConfig::default() }, ask).await
}

/// The same, where an agent of this command's reads kubelets.
pub(super) async fn with_stats<T>(
    common: &Common,
    stats: StatsConfig,
    ask: impl AsyncFnOnce(&Client, &Lane) -> Result<T>,
) -> Result<T> {
    Service::with(common, async |client| {
        if common.endpoint()?.is_some() {
            return ask(client, &Lane::shared()).await;
        }
        let lane = Lane::numbered(uuid::Uuid::now_v7().as_u128());
        let agent = start_agent(client, &lane, stats, common).await?;
        let answer = ask(client, &lane).await;
        agent.stop(Duration::ZERO).await;
        answer
    })
    .await
}

/// The cluster to ask about.
pub(super) async fn cluster(client: &Client, lane: &Lane, common: &Common) -> Result<ClusterName> {
    let named = common.cluster();
    let chosen = if lane.is_shared() { submit::choose_cluster(named, &client.list("agents").await?)? } else { named };
    Ok(chosen.unwrap_or_default())
}

async fn start_agent(client: &Client, lane: &Lane, stats: StatsConfig, common: &Common) -> Result<Agent> {
    let (name, state) = (process_name(), StateDir::open(common)?);
    // A question is not worth a wait.
    let cluster = common.place.connect(None, Duration::ZERO).await?;
    let config = Config {
        name: name.clone(),
        lane: lane.clone(),
        coordinator: state.signer()?.verifier(),
        sealing_key: state.site_key()?,
        clusters: vec![ClusterConfig::new(common.cluster().unwrap_or_default(), cluster, stats)?],
        site: None,
        sources: Default::default(),
    };
    let agent = Agent::start(client.bus.clone(), config).await?;
    for _ in 0..100 {
        if client.list::<AgentStatus>("agents").await?.iter().any(|heard| heard.agent == name) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(agent)
}
