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
    /// A label to set on the Nodes once they are Ready; each machine needs its NAME; may be repeated
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// The site whose agents probe the machines [default: named after the cluster]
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
                "warning: site {site} has no agent online, so nothing is probed for now"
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
