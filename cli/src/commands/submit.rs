//! Submitting a job and seeing it through, with a service's agents or with one of this command's own.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::time::Duration;

use muster_agent::{Agent, Config};
use muster_messages::api::{AgentStatus, Submitted};
use muster_messages::job::Job;
use muster_messages::task::{Lane, Role};
use muster_messages::value::{ClusterName, IdempotencyKey};

use super::follow::{self, Ending};
use super::offline::JobFile;
use super::process_name;
use crate::broker::Listen;
use crate::client::Client;
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, SiteFlags};
use crate::service::Service;
use crate::state::StateDir;

/// For the agent's last acts after a job has ended: deleting tokens and marking hosts.
const TIDYING: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    file: JobFile,
    #[command(flatten)]
    run: RunFlags,
}

/// Flags for every command that makes a job. They override the job file.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// How many hosts are worked on at once [default: 50]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU16>,
    /// Repeating the command with this key gives the same job
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<IdempotencyKey>,
    /// Print the job's id and leave it to the service
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    pub(super) site: SiteFlags,
}

pub(super) async fn run(args: &Args, common: &Common) -> Result<Status> {
    carry_out(args.file.read()?, &args.run, common).await
}

pub(super) async fn carry_out(mut job: Job, flags: &RunFlags, common: &Common) -> Result<Status> {
    let fields = job.common_mut();
    fields.cluster = common.cluster.clone().or(fields.cluster.take());
    fields.timeout = common.timeout.or(fields.timeout);
    fields.concurrency = flags.concurrency.or(fields.concurrency);
    fields.idempotency_key = flags.idempotency_key.clone().or(fields.idempotency_key.take());
    if let Job::Join(join) = &mut job {
        join.defaults.user = flags.site.ssh.user.clone().or(join.defaults.user.take());
        join.settings.keadm.from.take_if(|_| flags.site.sources.keadm_from.is_some());
    }
    if flags.site.ssh.accept_new_host_keys || matches!(&job, Job::Join(join) if join.settings.accept_new_host_keys) {
        display::note("warning: a host whose key is not known yet will be trusted unchecked");
    }
    match common.endpoint()? {
        Some(_) => Service::with(common, async |client| through_service(job, client, flags, common).await).await,
        None if flags.detach => {
            Err(Error::bad_input("--detach needs a service to leave the job to; run `muster up`, and give --nats"))
        }
        None => embedded(job, flags, common).await,
    }
}

async fn through_service(mut job: Job, client: &Client, flags: &RunFlags, common: &Common) -> Result<Status> {
    let agents: Vec<AgentStatus> = client.list("agents").await?;
    if job.common().cluster.is_none() {
        job.common_mut().cluster = only_cluster(&agents)?;
    }
    flags.site.sources.carry_in(&mut job)?;
    flags.site.ssh.carry_in(&mut job, &agents)?;
    let submitted = client.submit(&job, &Lane::shared()).await?;
    if flags.detach {
        match common.output {
            Format::Table => display::result(&submitted.job),
            format => display::document(format, &submitted),
        }
        return Ok(Status::Success);
    }
    let hint =
        format!("the job goes on: `muster watch {0}` follows it, and `muster cancel {0}` stops it", submitted.job);
    see_through(client, &job, &submitted, common, &hint).await
}

fn only_cluster(agents: &[AgentStatus]) -> Result<Option<ClusterName>> {
    let cluster = |agent: &AgentStatus| if let Role::Cluster(name) = &agent.role { Some(name.clone()) } else { None };
    let mut clusters: BTreeSet<_> = agents.iter().filter(|agent| !agent.embedded).filter_map(cluster).collect();
    if clusters.len() > 1 && !clusters.contains(&ClusterName::default()) {
        let names: Vec<&str> = clusters.iter().map(|name| &**name).collect();
        return Err(Error::bad_input(format!(
            "the service has the clusters {}; choose one with --cluster",
            names.join(", ")
        )));
    }
    Ok(clusters.pop_first().filter(|name| clusters.is_empty() && *name != ClusterName::default()))
}

async fn embedded(mut job: Job, flags: &RunFlags, common: &Common) -> Result<Status> {
    let access = flags.site.ssh.access(None)?;
    let cluster = common.connect_cluster().await?;
    job.common_mut().cluster_uid.get_or_insert_with(|| cluster.uid().to_owned());

    let hosts: Vec<_> = job.targets().into_iter().map(|target| target.host).collect();
    crate::prompt::prepare_logins(&access, &hosts).await?;
    let state = StateDir::open(common)?;
    let sites: BTreeSet<_> = job.targets().into_iter().map(|target| target.site).collect();
    let config = Config {
        name: process_name(),
        lane: Lane::private(&job),
        coordinator: state.signer()?.verifier(),
        cluster: Some((job.cluster(), cluster)),
        site: Some(flags.site.sources.config(&state, access, sites.into_iter().collect(), job.concurrency())?),
    };
    let service = Service::embed(&state, Listen::Prefer(0)).await?;
    let result = with_own_agent(&job, config, &service.client, common).await;
    service.close().await;
    result
}

async fn with_own_agent(job: &Job, config: Config, client: &Client, common: &Common) -> Result<Status> {
    let lane = config.lane.clone();
    let agent = Agent::start(client.0.clone(), config).await?;
    let result = async {
        let submitted = client.submit(job, &lane).await?;
        let hint = format!("run the same command again to go on, or `muster cancel {}` to drop the job", submitted.job);
        see_through(client, job, &submitted, common, &hint).await
    };
    let result = result.await;
    agent.stop(if matches!(result, Ok(Status::Success | Status::Failure)) { TIDYING } else { Duration::ZERO }).await;
    result
}

async fn see_through(client: &Client, job: &Job, submitted: &Submitted, common: &Common, hint: &str) -> Result<Status> {
    /// A coordinator that is there ends the job well within this of its timeout.
    const OVERDUE: Duration = Duration::from_secs(60);
    if submitted.repeated {
        display::note(&format!("this is the job {}, submitted earlier", submitted.job));
    }
    match follow::follow(client, &submitted.job, common.output, job.timeout().duration() + OVERDUE).await? {
        Ending::Ended(status) => Ok(status),
        Ending::OutOfTime => {
            Err(Error::unreachable(format!("no coordinator has ended the job, whose time is up; {hint}")))
        }
        Ending::Interrupted => {
            display::note(&format!("interrupted; {hint}"));
            Ok(Status::Interrupted)
        }
    }
}
