//! `muster reboot`: reboots the hosts of nodes.

use muster_messages::job::{Job, RebootSettings};
use muster_messages::value::Period;

use super::{Action, MaintenanceFlags};
use crate::display::JobLayout;
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, SourceFlags};
use crate::run::JobHandler;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Skip the hosts that need no reboot
    #[arg(long)]
    if_required: bool,
    /// How long a host may take to shut down, boot and accept SSH again [default: 10m]
    #[arg(long, value_name = "TIME")]
    reboot_timeout: Option<Period>,
    #[command(flatten)]
    maintenance: MaintenanceFlags,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut settings = RebootSettings::default();
    settings.if_required = args.if_required;
    settings.reboot_timeout = args.reboot_timeout;

    let verb = if args.if_required {
        "reboot, where required,"
    } else {
        "reboot"
    };
    let action = Action {
        settings,
        into_job: Job::Reboot,
        verb: verb.to_owned(),
        caution: None,
        sources: SourceFlags::default(),
    };
    args.maintenance.run(action, &Handler, global).await
}

pub(crate) struct Handler;

impl JobHandler for Handler {
    fn layout(&self) -> JobLayout {
        super::layout()
    }
}
