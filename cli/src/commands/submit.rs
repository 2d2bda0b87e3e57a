//! Submitting a job and seeing it through.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::path::PathBuf;

use muster_messages::api::{AgentStatus, ApiError, Submitted};
use muster_messages::check::Waiver;
use muster_messages::job::{Job, Kind, Monitor, Rollout};
use muster_messages::task::{Lane, Role};
use muster_messages::value::{IdempotencyKey, SiteName};

use super::offline::JobFile;
use super::{apply, embedded, follow, hosts, inquiry, logs};
use crate::client::Client;
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, RolloutFlags, SourceFlags, SshFlags, sealing_key};
use crate::service::Service;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    file: JobFile,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

/// Flags for the commands that change hosts. They override the job file.
#[derive(clap::Args)]
pub(super) struct RunFlags {
    /// Print the checks and the plan, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Go on although the check with this code fails; may be repeated
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    waive: Vec<Waiver>,
    /// How many hosts are worked on at once [default: 50; to leave, 1]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU16>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    rollout: RolloutFlags,
    #[command(flatten)]
    pub(super) ssh: SshFlags,
    /// Where logs go.
    #[arg(skip)]
    pub(super) out: Option<PathBuf>,
}

/// Flags for every command that makes a job.
#[derive(clap::Args, Default)]
pub(super) struct JobFlags {
    /// Repeating the command with this key gives the same job
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<IdempotencyKey>,
    /// Print the job's id and leave it to the service
    #[arg(long)]
    detach: bool,
}

impl From<JobFlags> for RunFlags {
    fn from(job: JobFlags) -> Self {
        Self {
            job,
            dry_run: false,
            waive: Vec::new(),
            concurrency: None,
            rollout: RolloutFlags::default(),
            ssh: SshFlags::default(),
            out: None,
        }
    }
}

pub(super) async fn run(args: &Args, common: &Common) -> Result<Status> {
    carry_out(args.file.read()?, &args.run, &args.sources, common).await
}

pub(super) async fn carry_out(
    mut job: Job,
    flags: &RunFlags,
    sources: &SourceFlags,
    common: &Common,
) -> Result<Status> {
    flags.apply_to(&mut job, sources, common);
    let problems = job.problems();
    if !problems.is_empty() {
        return Err(ApiError::from(problems).into());
    }
    if job.kind() == Kind::Logs {
        logs::find_sources(&mut job, common).await?;
    }
    match common.endpoint()? {
        Some(_) => {
            sources.carry_in(&mut job)?;
            Service::with(common, async |client| {
                through_service(job, client, flags, common).await
            })
            .await
        }
        None if flags.job.detach => Err(Error::bad_input(
            "--detach needs a service to leave the job to; run `muster up`, and give --nats",
        )),
        None => embedded::run(job, flags, sources, common).await,
    }
}

impl RunFlags {
    fn apply_to(&self, job: &mut Job, sources: &SourceFlags, common: &Common) {
        let fields = job.common_mut();
        if common.place.refuse_several().is_ok() {
            fields.managed = common.place.managed().or(fields.managed.take());
        }
        fields.cluster = common.cluster().or(fields.cluster.take());
        fields.timeout = common.timeout.or(fields.timeout);
        fields.concurrency = self.concurrency.or(fields.concurrency);
        fields.idempotency_key = self
            .job
            .idempotency_key
            .clone()
            .or(fields.idempotency_key.take());
        fields.rollout = Rollout::from(&self.rollout).or(&fields.rollout);
        fields.dry_run |= self.dry_run;
        fields.waive.extend(self.waive.clone());
        let defaults = match job {
            Job::Join(join) => {
                join.settings
                    .keadm
                    .from
                    .take_if(|_| sources.keadm_from.is_some());
                &mut join.defaults.reach
            }
            Job::Leave(leave) => &mut leave.defaults,
            Job::Logs(logs) => &mut logs.defaults,
            _ => return,
        };
        defaults.user = self.ssh.user.clone().or(defaults.user.take());
        if job.accepts_new_host_keys() || self.ssh.accept_new_host_keys {
            display::note("warning: a host whose key is not known yet will be trusted unchecked");
        }
    }
}

async fn through_service(
    mut job: Job,
    client: &Client,
    flags: &RunFlags,
    common: &Common,
) -> Result<Status> {
    let agents: Vec<AgentStatus> = client.list("agents").await?;
    let is_settled = matches!(&job, Job::Apply(apply) if !apply.clusters.is_empty());
    job.common_mut().cluster = inquiry::choose_cluster(
        job.common()
            .cluster
            .clone()
            .or(is_settled.then(|| job.cluster())),
        &agents,
    )?;
    let service = agents.iter().filter(|agent| !agent.embedded);
    apply::upload(&mut job, client, |cluster| {
        sealing_key(&Role::Cluster(cluster.clone()), service.clone()).map(str::to_owned)
    })
    .await?;
    let hosts = hosts::of(&job, client).await?;
    if let Job::Monitor(Monitor {
        site: Some(site), ..
    }) = &job
        && !agents
            .iter()
            .any(|agent| agent.online && agent.role == Role::Site(site.clone()))
    {
        display::note(&format!(
            "warning: site {site} has no agent online, so nothing is probed for now"
        ));
    }
    warn_of_unknown_sites(hosts.iter().map(|(site, _)| site).collect(), &agents);
    if !hosts.is_empty() {
        flags
            .ssh
            .carry_in(&mut job, &hosts, &agents, &client.list("keys").await?)?;
    }
    let submitted = client.submit(&job, &Lane::shared()).await?;
    if flags.job.detach {
        match common.output {
            Format::Table => display::result(&submitted.job),
            format => display::document(format, &submitted),
        }
        return Ok(Status::Success);
    }
    let hint = format!(
        "the job goes on: `muster watch {0}` follows it, and `muster cancel {0}` stops it",
        submitted.job
    );
    see_through(client, &submitted, flags, common, &hint).await
}

/// A site that is only offline is nothing unusual.
fn warn_of_unknown_sites(wanted: BTreeSet<&SiteName>, agents: &[AgentStatus]) {
    let service = agents.iter().filter(|agent| !agent.embedded);
    let known: BTreeSet<_> = service
        .filter_map(|agent| {
            if let Role::Site(site) = &agent.role {
                Some(site)
            } else {
                None
            }
        })
        .collect();
    let some = |sites: Vec<&&SiteName>| display::some(sites.into_iter().map(|site| &***site), 4);
    if !wanted.is_subset(&known) {
        let (unknown, others) = (
            some(wanted.difference(&known).collect()),
            some(known.iter().collect()),
        );
        display::note(&format!(
            "warning: no agent of site {unknown} is known, so its hosts wait; the service has [{others}], and --site names one"
        ));
    }
}

pub(super) async fn see_through(
    client: &Client,
    submitted: &Submitted,
    flags: &RunFlags,
    common: &Common,
    hint: &str,
) -> Result<Status> {
    if submitted.repeated {
        display::note(&format!(
            "this is the job {}, submitted earlier",
            submitted.job
        ));
    }
    follow::until_it_rests(client, &submitted.job, flags.out.as_deref(), common, hint).await
}
