//! Uncordons the nodes that embedded jobs have left cordoned, at the end of any embedded command.
//!
//! A service's coordinator does this by itself. Without one, no process stays to do it.

use std::time::Duration;

use muster_agent::{Agent, ClusterConfig, StatsConfig};
use muster_bus::Bus;
use muster_coordinator::Coordinator;
use muster_messages::api::JobInfo;
use muster_messages::task::QueueScope;
use muster_messages::value::NodeName;

use super::embedded_agent;
use crate::display;
use crate::error::{Error, Result};
use crate::flags::SavedFlags;
use crate::state::StateDir;

/// How long this may delay a command, for each job.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const NODES_NAMED: usize = 4;

/// Uncordons the nodes that can return to service now, and names those that stay cordoned.
pub(super) async fn uncordon_all(coordinator: &Coordinator, bus: &Bus, state: &StateDir) {
    let mut cordoned = Vec::new();
    let jobs = coordinator.jobs_with_nodes_out_of_service().await;

    for job in jobs.unwrap_or_default() {
        let Some(scope) = &job.lane else {
            continue;
        };
        let attempt = Box::pin(uncordon_for_job(coordinator, bus, state, &job, scope));
        let result = tokio::time::timeout(TIME_LIMIT, attempt).await;
        match result.unwrap_or_else(|_| Err(Error::unreachable("its cluster did not answer"))) {
            Ok(nodes) => cordoned.extend(nodes),
            Err(error) => display::note(&format!(
                "warning: could not check whether the job {} has left a node cordoned: {}",
                job.job,
                error.message()
            )),
        }
    }

    cordoned.sort();
    cordoned.dedup();
    if !cordoned.is_empty() {
        display::note(&format!(
            "note: still cordoned: {}; any later muster command uncordons a node that is Ready, \
             from a minute after its job has stopped",
            display::first_few(cordoned, NODES_NAMED)
        ));
    }
}

/// Starts an agent with the kubeconfig that a job had, and has the coordinator use it once.
///
/// Returns the nodes that stay cordoned.
async fn uncordon_for_job(
    coordinator: &Coordinator,
    bus: &Bus,
    state: &StateDir,
    job: &JobInfo,
    job_scope: &QueueScope,
) -> Result<Vec<NodeName>> {
    let flags = SavedFlags::load(state, job_scope)?.cluster;
    let api = flags.connect(Duration::ZERO).await?;
    let cluster = ClusterConfig::new(job.cluster.clone(), api, StatsConfig::default())?;

    // An agent in the job's own scope would make its command look as if it were running.
    let scope = embedded_agent::unique_scope();
    let mut config = embedded_agent::base_config(state, &scope)?;
    config.clusters.push(cluster);

    let agent = Agent::start(bus.clone(), config).await?;
    let cordoned = coordinator.return_nodes_to_service(scope, job.cluster.clone());
    let cordoned = cordoned.await;
    agent.stop(Duration::ZERO).await;
    Ok(cordoned?)
}
