//! Running a job with an agent of this command's own.

mod resume;

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::time::Duration;

use muster_agent::{Agent, ClusterConfig, Config, SiteConfig, StatsConfig};
use muster_messages::job::{Job, Kind, Means};
use muster_messages::task::Lane;

pub(super) use self::resume::take_up;
use super::submit::{self, RunFlags};
use super::{apply, hosts, process_name};
use crate::broker::Listen;
use crate::client::Client;
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{Common, SourceFlags, SshFlags};
use crate::service::Service;
use crate::state::StateDir;
use crate::{display, prompt};

/// For the agent's last acts after a job has ended: deleting tokens and marking hosts.
const TIDYING: Duration = Duration::from_secs(15);

pub(super) async fn run(
    mut job: Job,
    flags: &RunFlags,
    sources: &SourceFlags,
    common: &Common,
) -> Result<Status> {
    let logs_in = !matches!(
        job.kind(),
        Kind::Apply | Kind::Monitor | Kind::Nodes | Kind::Render
    );
    let ssh = if logs_in {
        flags.ssh.clone()
    } else {
        SshFlags::none()
    };
    let site = SiteConfig {
        sites: Vec::new(),
        access: ssh.access(None)?,
        capacity: job.concurrency(),
    };
    let clusters = connect(&mut job, common).await?;
    let state = StateDir::open(common)?;
    let config = configure(&state, Lane::private(&job), clusters, site, sources)?;

    let _turn = take_turn(&state, &config.lane).await?;
    resume::Setup::new(&common.place, &ssh, sources).save(&state, &config.lane)?;

    let service = Service::embed(&state, Listen::Prefer(0)).await?;
    service.offer_to_resume(&state).await;
    let result = with_own_agent(job, config, &service.client, flags, common).await;
    service.close().await;
    result
}

fn configure(
    state: &StateDir,
    lane: Lane,
    clusters: Vec<ClusterConfig>,
    site: SiteConfig,
    sources: &SourceFlags,
) -> Result<Config> {
    Ok(Config {
        name: process_name(),
        lane,
        coordinator: state.signer()?.verifier(),
        sealing_key: state.site_key()?,
        clusters,
        site: Some(site),
        sources: sources.sources(state)?,
    })
}

fn tidying(result: &Result<Status>) -> Duration {
    if matches!(result, Ok(Status::Success | Status::Failure)) {
        TIDYING
    } else {
        Duration::ZERO
    }
}

/// Reaches the clusters that the job needs, and pins it to the first.
async fn connect(job: &mut Job, common: &Common) -> Result<Vec<ClusterConfig>> {
    let names = match job {
        Job::Logs(logs) if logs.sources.iter().all(|source| source.means == Means::Ssh) => {
            Vec::new()
        }
        Job::HostKeys(_) => Vec::new(),
        Job::Apply(apply) if apply.agents().len() > 1 => apply
            .destinations()
            .into_iter()
            .map(|(name, _)| name)
            .collect(),
        _ => vec![job.cluster()],
    };
    let mut configs = Vec::new();
    for name in &names {
        let context = common
            .place
            .contexts
            .iter()
            .find(|context| apply::cluster_of(context) == *name);
        if names.len() > 1 && context.is_none() {
            return Err(Error::bad_input(
                "a job file for several clusters needs a service; or repeat --context in `muster apply`",
            ));
        }
        let cluster = common.place.connect(context, common.patience()).await?;
        if *name == job.cluster() && job.common().cluster_uid.is_none() {
            job.common_mut().cluster_uid = Some(
                muster_agent::reach(&cluster, job.pinned_within())
                    .await?
                    .uid()
                    .to_owned(),
            );
        }
        configs.push(ClusterConfig::new(
            name.clone(),
            cluster,
            StatsConfig::default(),
        )?);
    }
    Ok(configs)
}

/// The same command twice at once would take the other's running job for an interrupted one.
async fn take_turn(state: &StateDir, lane: &Lane) -> Result<File> {
    let path = state.lane(lane)?;
    let lock = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .map_err(with_file(&path))?;
    for waited in 0.. {
        match lock.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(with_file(&path)(error)),
            Err(TryLockError::WouldBlock) if waited == 0 => {
                display::note("the same command is running; waiting for it")
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
    Ok(lock)
}

async fn with_own_agent(
    mut job: Job,
    mut config: Config,
    client: &Client,
    flags: &RunFlags,
    common: &Common,
) -> Result<Status> {
    apply::upload(&mut job, client, |_| Ok(config.sealing_key.public())).await?;
    let job = &job;
    if let Some(site) = &config.site {
        let hosts: Vec<_> = hosts::of(job, client)
            .await?
            .into_iter()
            .filter_map(|(_, host)| host)
            .collect();
        let mut access = site.access.clone();
        access.setup.accept_new_host_keys |= job.accepts_new_host_keys();
        prompt::prepare_logins(&access, &hosts).await?;
    }
    let submitted = client.submit(job, &config.lane).await?;
    // The coordinator has the last word on sites, since host records name some.
    let sites: BTreeSet<_> = client
        .status(&submitted.job, None)
        .await?
        .tasks
        .into_iter()
        .map(|task| task.site)
        .collect();
    config
        .site
        .iter_mut()
        .for_each(|site| site.sites.extend(sites.clone()));

    let agent = Agent::start(client.bus.clone(), config).await?;
    let hint = format!(
        "run the same command again or `muster resume {0}` to go on, or `muster cancel {0}` to drop the job",
        submitted.job
    );
    let result = submit::see_through(client, &submitted, flags, common, &hint).await;
    agent.stop(tidying(&result)).await;
    result
}
