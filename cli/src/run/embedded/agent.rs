//! Configures and stops the agent of an embedded job.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use muster_agent::{Agent, ClusterConfig, Config, SiteConfig};
use muster_client::Client;
use muster_messages::task::QueueScope;
use muster_messages::value::{JobId, SiteName};

use crate::display;
use crate::error::{Error, Result, Status, with_file};
use crate::flags::SourceFlags;
use crate::service::embedded_agent;
use crate::state::StateDir;

/// How long the agent has to clean up after a job: to delete tokens, and to mark hosts.
const CLEANUP_GRACE: Duration = Duration::from_secs(15);
const LOCK_POLLING: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(200))
    .without_max_times();

/// Returns the configuration of an agent that runs only the job in `scope`.
pub(super) fn config(
    state: &StateDir,
    scope: &QueueScope,
    clusters: Vec<ClusterConfig>,
    site: SiteConfig,
    sources: &SourceFlags,
) -> Result<Config> {
    let mut config = embedded_agent::base_config(state, scope)?;
    config.clusters = clusters;
    config.site = Some(site);
    config.sources = sources.to_sources(state)?;
    Ok(config)
}

/// Returns the sites of a job's tasks. The coordinator decides them, since host records name some.
pub(super) async fn sites_of(client: &Client, job: &JobId) -> Result<Vec<SiteName>> {
    let tasks = client.job_detail(job, None).await?.complete()?.tasks;
    let sites: BTreeSet<_> = tasks.into_iter().map(|task| task.site).collect();
    Ok(sites.into_iter().collect())
}

/// Waits until no other command runs in `scope`, and keeps them out while the file is open.
///
/// Without it, the same command run twice would take the other's running job for an interrupted one.
pub(super) async fn lock_scope(state: &StateDir, scope: &QueueScope) -> Result<File> {
    let path = state.scope_file(scope)?;
    let file = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .map_err(with_file(&path))?;

    let is_held = |error: &TryLockError| matches!(error, TryLockError::WouldBlock);
    let mut locked = file.try_lock();
    if locked.as_ref().is_err_and(is_held) {
        display::note("the same command is already running; waiting for it to finish");
        locked = (|| async { file.try_lock() })
            .retry(LOCK_POLLING)
            .when(is_held)
            .await;
    }

    match locked {
        Ok(()) => Ok(file),
        Err(error) => Err(Error::unusable_file(&path, std::io::Error::from(error))),
    }
}

/// Stops the agent. It gets time to clean up only if the job was followed to its end.
pub(super) async fn stop(agent: Agent, result: &Result<Status>) {
    let grace = match result {
        Ok(Status::Success | Status::Failure) => CLEANUP_GRACE,
        _ => Duration::ZERO,
    };
    agent.stop(grace).await;
}
