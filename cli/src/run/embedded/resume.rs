//! Resumes or retries the job of an earlier embedded command.

use muster_agent::{Agent, ClusterConfig, SiteConfig, StatsConfig};
use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::event::Action;
use muster_messages::task::QueueScope;

use super::agent;
use crate::error::{Error, Result, Status};
use crate::flags::{ClusterFlags, GlobalFlags, SavedFlags};
use crate::prompt;
use crate::run::handler::JobHandler;
use crate::run::options::JobOptions;
use crate::run::steer::Restarted;

/// Starts an agent for the job in `scope`, asks for `action`, and follows the job.
///
/// The earlier command's flags apply wherever `options` and `global` give none.
pub(crate) async fn resume_embedded(
    client: &Client,
    job: &JobInfo,
    scope: &QueueScope,
    action: Action,
    handler: &dyn JobHandler,
    options: &JobOptions,
    global: &GlobalFlags,
) -> Result<Status> {
    let state = global.open_state()?;
    let _lock = agent::lock_scope(&state, scope).await?;
    let saved = SavedFlags::load(&state, scope)?;
    let flags = saved.overridden_by(&global.cluster, &options.run.ssh, &options.sources)?;

    let site = SiteConfig {
        sites: agent::sites_of(client, &job.job).await?,
        access: flags.ssh.to_access(None)?,
        // The job's own concurrency is the limit.
        capacity: u16::MAX.into(),
    };
    prompt::unlock_identities(&site.access)?;
    let clusters = reconnect(job, &flags.cluster, global).await?;
    let config = agent::config(&state, scope, clusters, site, &flags.sources)?;
    let agent_options = flags.sources.to_options()?;
    // A flag that fixes the canary must also apply when the rest of the job is resumed.
    flags.save(&state, scope)?;

    let restarted = Restarted::request(client, &job.job, action).await?;
    let embedded_agent = Agent::start_with(client.bus().clone(), config, agent_options).await?;
    let result = restarted.follow(handler, global.output).await;
    agent::stop(embedded_agent, &result).await;
    result
}

/// Connects to the job's cluster, if it has one, and checks that it is the same cluster.
async fn reconnect(
    job: &JobInfo,
    flags: &ClusterFlags,
    global: &GlobalFlags,
) -> Result<Vec<ClusterConfig>> {
    let Some(uid) = &job.cluster_uid else {
        return Ok(Vec::new());
    };
    if flags.contexts.len() > 1 {
        return Err(Error::bad_input(
            "a job for several kubeconfig contexts can't be resumed or retried; run its \
             original command again",
        ));
    }

    let cluster = flags.connect(global.api_server_wait()).await?;
    let bound = muster_agent::reach(&cluster, job.bound_managed_cluster()).await?;
    if bound.uid() != uid {
        return Err(Error::bad_input(format!(
            "the job is not for the cluster at {}; select its cluster with --kubeconfig or \
             --context",
            cluster.server()
        )));
    }

    let config = ClusterConfig::new(job.cluster.clone(), cluster, StatsConfig::default())?;
    Ok(vec![config])
}
