//! `muster monitor`: a `Monitor` job, from flags.

use muster_messages::job::{Job, Monitor, Until};
use muster_messages::value::SiteName;

use super::submit::{self, JobFlags, RunFlags};
use crate::error::{Result, Status};
use crate::flags::{self, Common, SourceFlags};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The machines. NAME is the Node's name, and NAME= needs no address; each further ADDRESS may be in its serving certificate
    #[arg(required = true, value_name = "[NAME=]IP[,ADDRESS]...")]
    machines: Vec<String>,
    /// Wait until the Node is Ready, or until its kubelet also has its serving certificate [default: ready; with --approve-csrs, serving]
    #[arg(long, value_name = "ready|serving")]
    until: Option<Until>,
    /// Approve the machines' CSRs that pass every rule; each machine needs its NAME
    #[arg(long)]
    approve_csrs: bool,
    /// The user whose first client CSRs may be approved, such as system:bootstrap:TOKEN_ID
    #[arg(long, value_name = "USER")]
    bootstrapper: Option<String>,
    /// The site whose agents probe the machines [default: named after the cluster]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    #[command(flatten)]
    job: JobFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let mut monitor = Monitor::default();
    monitor.machines = flags::targets(&args.machines)?;
    monitor.until = args.until;
    monitor.approve_csrs = args.approve_csrs;
    monitor.bootstrapper = flags::targets(args.bootstrapper.as_slice())?.pop();
    monitor.site = args.site;
    submit::carry_out(
        Job::Monitor(monitor),
        &RunFlags::from(args.job),
        &SourceFlags::default(),
        common,
    )
    .await
}
