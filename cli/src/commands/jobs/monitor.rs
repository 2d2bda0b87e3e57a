//! `muster monitor`: follows machines that join by other means.

use muster_client::Agents;
use muster_messages::job::{Job, Monitor, Until};
use muster_messages::task::Role;
use muster_messages::value::{LabelKey, LabelValue, SiteName};

use crate::display::{self, JobLayout, WIDEST_STAGE};
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, SubmitFlags, parse_pair, parse_private, parse_targets};
use crate::run::{JobHandler, run_job};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Machines to wait for. NAME is the Node's name; write NAME= if you don't know the IP. After the IP, list any other addresses that the kubelet's serving certificate may contain
    #[arg(required = true, value_name = "[NAME=]IP[,ADDRESS]...")]
    machines: Vec<String>,
    /// Wait until the Node is Ready (ready), or until its kubelet also has a serving certificate (serving) [default: ready, or serving with --approve-csrs]
    #[arg(long, value_name = "ready|serving")]
    until: Option<Until>,
    /// Approve the machines' certificate signing requests that pass Muster's checks. Each machine needs a NAME
    #[arg(long)]
    approve_csrs: bool,
    /// With --approve-csrs: user that requests the kubelets' first client certificates, such as system:bootstrap:TOKEN_ID
    #[arg(long, value_name = "USER")]
    bootstrapper: Option<String>,
    /// Label to add to the Nodes once they are Ready (repeatable). Each machine needs a NAME
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// Site that the machines belong to. Its agent checks their ports [default: the cluster's name]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    #[command(flatten)]
    submit: SubmitFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut monitor = Monitor::default();
    monitor.machines = parse_targets(&args.machines)?;
    for machine in &mut monitor.machines {
        machine.labels = args.labels.iter().cloned().collect();
    }
    monitor.until = args.until;
    monitor.approve_csrs = args.approve_csrs;
    monitor.bootstrapper = parse_private(args.bootstrapper)?;
    monitor.site = args.site;

    run_job(Job::Monitor(monitor), &Handler, &args.submit.into(), global).await
}

pub(super) struct Handler;

impl JobHandler for Handler {
    fn warn_of_missing_agents(&self, job: &Job, agents: &Agents) {
        if let Job::Monitor(monitor) = job
            && let Some(site) = &monitor.site
            && !agents.is_online(&Role::Site(site.clone()))
        {
            display::note(&format!(
                "warning: site {site} has no agent online, so the machines' ports are not \
                 checked for now"
            ));
        }
    }

    /// Makes room for stages, which these tasks show in place of steps.
    fn layout(&self) -> JobLayout {
        JobLayout {
            activity_width: WIDEST_STAGE,
            ..JobLayout::default()
        }
    }
}
