//! Uncordons the nodes that embedded jobs have left cordoned, at the end of any embedded command.
//!
//! A service's coordinator does this by itself. Without one, no process stays to do it.

use std::time::Duration;

use muster_agent::{Agent, ClusterConfig, Config, Sources, StatsConfig};
use muster_bus::Bus;
use muster_coordinator::Coordinator;
use muster_messages::api::JobInfo;
use muster_messages::task::QueueScope;
use muster_messages::value::NodeName;

use crate::error::{Error, Result};
use crate::flags::SavedFlags;
use crate::state::StateDir;
use crate::{display, process};

/// How long this may delay a command, for each job.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const NODES_NAMED: usize = 4;

/// Lifts the cordons that can be lifted now, and names the nodes that keep theirs.
pub(super) async fn lift_all(coordinator: &Coordinator, bus: &Bus, state: &StateDir) {
    let mut cordoned = Vec::new();
    let jobs = coordinator.jobs_with_nodes_out_of_service().await;

    for job in jobs.unwrap_or_default() {
        let Some(scope) = &job.lane else {
            continue;
        };
        let lifting = Box::pin(lift(coordinator, bus, state, &job, scope));
        let result = tokio::time::timeout(TIME_LIMIT, lifting).await;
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
async fn lift(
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
    let scope = QueueScope::numbered(uuid::Uuid::now_v7().as_u128());
    let config = Config {
        name: process::unique_name(),
        lane: scope.clone(),
        coordinator: state.signer()?.verifier(),
        sealing_key: state.sealing_key()?,
        clusters: vec![cluster],
        site: None,
        sources: Sources::default(),
    };

    let agent = Agent::start(bus.clone(), config).await?;
    let cordoned = coordinator.return_nodes_to_service(scope, job.cluster.clone());
    let cordoned = cordoned.await;
    agent.stop(Duration::ZERO).await;
    Ok(cordoned?)
}
