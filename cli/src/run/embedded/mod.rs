//! Runs a job with a NATS server, a coordinator and an agent that this command starts.
//!
//! The job has a queue scope of its own, so that no other agent takes its tasks.

mod agent;
mod resume;
mod sites;

use muster_agent::{Access, Agent, AgentOptions, ClusterConfig, Config, SiteConfig, StatsConfig};
use muster_broker::Listen;
use muster_client::Client;
use muster_cluster::Cluster;
use muster_messages::job::Job;
use muster_messages::task::QueueScope;
use muster_messages::value::ClusterName;

pub(crate) use self::resume::resume_embedded;
use super::follow::Follower;
use super::handler::JobHandler;
use super::options::JobOptions;
use crate::display::{Format, OrWarn};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, SavedFlags, SshFlags, cluster_name_of_context};
use crate::prompt;
use crate::service::EmbeddedService;

/// Starts the roles that the job needs, submits it, and follows it.
pub(super) async fn run(
    mut job: Job,
    handler: &dyn JobHandler,
    options: &JobOptions,
    global: &GlobalFlags,
) -> Result<Status> {
    let ssh = if uses_ssh(&mut job) {
        options.run.ssh.clone()
    } else {
        SshFlags::unused()
    };
    let site = SiteConfig {
        // The sites are known once the job is stored.
        sites: Vec::new(),
        access: ssh.to_access(None)?,
        capacity: job.concurrency(),
    };
    sites::refuse_shared_addresses(&job, &site.access).await?;
    let clusters = connect_clusters(&mut job, global).await?;

    let state = global.open_state()?;
    let scope = QueueScope::private(&job);
    let config = agent::config(&state, &scope, clusters, site, &options.sources)?;
    let agent_options = options.sources.to_options()?;
    let _lock = agent::lock_scope(&state, &scope).await?;
    SavedFlags::new(&global.cluster, &ssh, &options.sources).save(&state, &scope)?;

    let service = EmbeddedService::start(&state, Listen::Prefer(0)).await?;
    service.mention_abandoned_jobs(&state);
    let result = submit_and_follow(
        job,
        config,
        agent_options,
        &service.client,
        handler,
        global.output,
    )
    .await;
    service.return_nodes_to_service(&state).await;
    service.stop().await;
    result
}

/// Whether the job logs in to hosts, or at least connects to their SSH servers.
fn uses_ssh(job: &mut Job) -> bool {
    job.spec_mut().ssh_mut().is_some() || job.spec().host(0, None).is_some()
}

/// Returns the clusters that the job's tasks need an agent for, in the order of the tasks.
fn needed_clusters(job: &Job) -> Vec<ClusterName> {
    let mut clusters = Vec::new();
    for index in 0..job.targets().len() {
        if let Some(placement) = job.spec().placement(index)
            && let Some(cluster) = placement.cluster
            && !clusters.contains(&cluster)
        {
            clusters.push(cluster);
        }
    }
    clusters
}

/// Connects to the clusters that the job needs, and binds the job to the UID of its own.
async fn connect_clusters(job: &mut Job, global: &GlobalFlags) -> Result<Vec<ClusterConfig>> {
    let names = needed_clusters(job);

    let mut configs = Vec::new();
    for name in &names {
        let cluster = connect_cluster(name, names.len(), global).await?;
        if *name == job.cluster() && job.common().cluster_uid.is_none() {
            let bound = muster_agent::reach(&cluster, job.bound_managed_cluster()).await?;
            job.common_mut().cluster_uid = Some(bound.uid().to_owned());
        }

        let stats = StatsConfig::default();
        configs.push(ClusterConfig::new(name.clone(), cluster, stats)?);
    }
    Ok(configs)
}

/// Connects to one of `total` clusters. Each of several needs a `--context` that has its name.
async fn connect_cluster(
    name: &ClusterName,
    total: usize,
    global: &GlobalFlags,
) -> Result<Cluster> {
    let flags = &global.cluster;
    let wait = global.api_server_wait();
    let mut contexts = flags.contexts.iter();

    match contexts.find(|context| cluster_name_of_context(context) == *name) {
        Some(context) => flags.connect_context(context, wait).await,
        None if total == 1 => flags.connect(wait).await,
        None => Err(Error::bad_input(
            "a job file for several clusters needs a service; in embedded mode, use the apply \
             command and repeat --context",
        )),
    }
}

async fn submit_and_follow(
    mut job: Job,
    mut config: Config,
    agent_options: AgentOptions,
    client: &Client,
    handler: &dyn JobHandler,
    format: Format,
) -> Result<Status> {
    let sealing_key = |_: &ClusterName| Ok(config.sealing_key.public());
    client.upload_manifests(&mut job, sealing_key).await?;
    job.seal_secret_settings(|_, secrets| muster_bus::seal(&config.sealing_key.public(), secrets))?;
    client.seal_command(&mut job).await?;
    if let Some(site) = &config.site {
        prompt_for_logins(&job, client, site.access.clone()).await?;
    }

    let submitted = client.submit(&job, &config.lane).await?;
    let id = &submitted.job;
    if let Some(site) = &mut config.site {
        site.sites = agent::sites_of(client, id).await?;
    }

    let embedded_agent = Agent::start_with(client.bus().clone(), config, agent_options).await?;
    let advice = format!(
        "to continue, run the same command again or `muster resume {id}`; to cancel the job, run \
         `muster cancel {id}`"
    );
    let result = Follower::new(client, handler, format)
        .follow_submitted(&submitted, &advice)
        .await;
    agent::stop(embedded_agent, &result).await;
    result
}

/// Asks for passphrases and about unknown host keys, while the terminal is still free.
async fn prompt_for_logins(job: &Job, client: &Client, mut access: Access) -> Result<()> {
    if !prompt::is_possible() {
        return Ok(());
    }
    let targets = client.ssh_targets(job).await?.or_warn();
    let hosts = client.hosts_with_pinned_keys(job, targets).await?;

    access.setup.accept_new_host_keys |= job.accepts_new_host_keys();
    prompt::prepare_logins(&access, &hosts).await
}

#[cfg(test)]
mod tests {
    use muster_messages::job::JobKind;

    use super::*;

    #[test]
    fn each_kind_gets_the_roles_that_its_tasks_need() {
        for kind in JobKind::ALL {
            let mut job = Job::example(kind).unwrap();
            let clusters = needed_clusters(&job);

            for index in 0..job.targets().len() {
                let placement = job.spec().placement(index).unwrap();
                let has_cluster_role = (placement.cluster.iter()).all(|own| clusters.contains(own));
                assert!(has_cluster_role, "{kind} lacks a cluster agent");

                let has_host = job.spec().host(index, None).is_some();
                assert!(
                    !has_host || uses_ssh(&mut job),
                    "{kind} lacks the SSH flags"
                );
            }
        }
    }

    #[test]
    fn a_job_gets_no_role_that_it_does_not_need() {
        let mut scan = Job::example(&JobKind::HostKeys).unwrap();
        assert!(uses_ssh(&mut scan));
        assert!(needed_clusters(&scan).is_empty());

        let mut monitor = Job::example(&JobKind::Monitor).unwrap();
        assert!(!uses_ssh(&mut monitor));
        assert_eq!(needed_clusters(&monitor), [monitor.cluster()]);
    }
}
