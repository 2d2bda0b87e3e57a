//! `muster logs`: collects the logs of hosts and clusters into a directory.

mod save;
mod select;

use std::num::NonZeroU16;
use std::path::PathBuf;

use futures::FutureExt;
use muster_client::Client;
use muster_messages::failure::Code;
use muster_messages::job::{Job, JobKind, Logs};
use muster_messages::task::QueueScope;
use muster_messages::value::{CredentialName, Period, Size};

use crate::display::{self, Format, JobView, printable};
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{GlobalFlags, RunFlags, SelectionFlags, SshFlags, SubmitFlags, parse_targets};
use crate::run::cluster_query::{EmbeddedClusterAgent, resolve_cluster, with_cluster_agent_or};
use crate::run::{Follower, HookFuture, JobHandler, JobName, print_followed_job, run_job};
use crate::service;

/// The job's default timeout. It is short, since nobody wants these logs a day later.
const TIMEOUT: Period = Period::minutes(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes, Cluster API Machines or hosts [default with --workload: all machines of that cluster]
    #[arg(value_name = "NAME|[NAME=][USER@]HOST[:PORT]")]
    hosts: Vec<String>,
    /// Directory to save the logs in. Existing files are overwritten
    #[arg(
        long,
        value_name = "DIR",
        required_unless_present = "detach",
        conflicts_with = "detach"
    )]
    out: Option<PathBuf>,
    /// Download the logs of this earlier job: its ID, a unique prefix, or "latest"
    #[arg(long = "job", value_name = "JOB", conflicts_with_all = ["hosts", "selector", "inventory", "detach", "max_size", "since"])]
    earlier: Option<JobName>,
    /// Size limit for each log. The limit for each machine is four times this [default: 256MiB]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<Size>,
    /// Collect only entries newer than this, such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<Period>,
    /// Name of an SSH credential in the agent's --ssh-credentials file [default: the one that joined the host]
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// Number of machines to read at the same time [default: 50]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU16>,
    #[command(flatten)]
    submit: SubmitFlags,
    #[command(flatten)]
    ssh: SshFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let handler = Handler { out: args.out };
    if let Some(job) = &args.earlier {
        return fetch_earlier(job, &handler, global).await;
    }

    let mut logs = Logs::default();
    logs.hosts = parse_targets(&args.hosts)?;
    let site = args.selection.sole_site();
    let has_hosts = !logs.hosts.is_empty() || global.cluster.managed().is_some();
    if args.selection.is_empty() || (has_hosts && site.is_some()) {
        logs.defaults.site = site;
    } else {
        logs.hosts = select::hosts(logs.hosts, &args.selection, global).await?;
    }
    logs.defaults.credential = args.credential;
    logs.settings.max_size = args.max_size;
    logs.settings.since = args.since;
    logs.common.timeout = Some(TIMEOUT);
    logs.common.concurrency = args.concurrency;

    if let Some(out) = &handler.out {
        save::create_directory(out).map_err(with_file(out))?;
    }

    let mut flags = RunFlags::from(args.submit);
    flags.ssh = args.ssh;
    run_job(Job::Logs(logs), &handler, &flags.into(), global).await
}

/// Saves the logs of an earlier job, after following it if it is still running.
async fn fetch_earlier(name: &JobName, handler: &Handler, global: &GlobalFlags) -> Result<Status> {
    service::with_client(global, async |client| {
        let job = name.resolve(client, &global.cluster).await?;
        if client.job_info(&job).await?.kind != JobKind::Logs {
            return Err(Error::bad_input(format!(
                "the job {job} is not a Logs job; `muster jobs --kind logs` lists them"
            )));
        }

        Follower::new(client, handler, global.output)
            .follow_for(&job, global.timeout)
            .await
    })
    .await
}

pub(super) struct Handler {
    /// The directory that the logs are saved in.
    out: Option<PathBuf>,
}

impl Handler {
    /// The handler for commands that have no `--out`. It only says how to fetch the logs.
    pub(super) const WITHOUT_DIRECTORY: Self = Self { out: None };
}

impl JobHandler for Handler {
    fn prepare<'a>(&'a self, job: &'a mut Job, global: &'a GlobalFlags) -> HookFuture<'a> {
        find_sources(job, global).boxed_local()
    }

    /// Counts hosts, since the targets are not known before [`find_sources`] has run.
    fn describe_targets(&self, job: &Job) -> String {
        match host_count(job) {
            0 => "all machines of a workload cluster".to_owned(),
            hosts => display::count(hosts, "host"),
        }
    }

    fn print_results<'a>(
        &'a self,
        client: &'a Client,
        job: &'a JobView,
        format: Format,
    ) -> HookFuture<'a> {
        async move {
            if let Some(out) = &self.out {
                return save::save_job(client, job, out, format).await;
            }

            print_followed_job(format, job);
            let id = &job.detail.summary.job;
            display::advice(&format!(
                "to download the logs, run `muster logs --job {id} --out logs`"
            ));
            Ok(())
        }
        .boxed_local()
    }
}

fn host_count(job: &Job) -> usize {
    match job {
        Job::Logs(logs) => logs.hosts.len(),
        _ => 0,
    }
}

/// Writes into the job where its logs come from.
///
/// The sources are needed before the job is submitted: to look up their host keys, and to encrypt
/// credentials to their sites. If the cluster is out of reach, named hosts are still read.
async fn find_sources(job: &mut Job, global: &GlobalFlags) -> Result<()> {
    let has_no_cluster = global.is_embedded()? && global.cluster.lacks_kubeconfig();
    let embedded = EmbeddedClusterAgent::new(job.common().cluster.clone());
    let found = with_cluster_agent_or(embedded, global, async |client, scope| {
        request_sources(job, client, scope).await
    })
    .await;

    let Err(error) = found else {
        return Ok(());
    };
    let is_cluster_missing = has_no_cluster
        || error.has_code(&Code::CLUSTER_UNREACHABLE)
        || error.has_code(&Code::CLUSTER_REJECTED);
    if !is_cluster_missing || host_count(job) == 0 {
        return Err(error);
    }

    display::note(&printable(&format!(
        "warning: no objects or events are collected: {}",
        error.message()
    )));
    // No agent has this scope, so the coordinator answers from the host records alone.
    let without_agents = QueueScope::numbered(0);
    service::with_client(global, async |client| {
        request_sources(job, client, &without_agents).await
    })
    .await
}

async fn request_sources(job: &mut Job, client: &Client, scope: &QueueScope) -> Result<()> {
    let named = job.common().cluster.clone();
    job.common_mut().cluster = resolve_cluster(client, scope, named).await?;

    // A job with only some of its sources would succeed, and hide that logs are missing.
    let sources = client.log_sources(job, scope).await?.complete()?;
    if let Job::Logs(logs) = job {
        logs.sources = sources;
    }
    Ok(())
}
