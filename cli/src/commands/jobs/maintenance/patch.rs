//! `muster patch`: installs operating system updates on the hosts of nodes.

use muster_messages::job::{Job, PatchSettings};
use muster_messages::value::Period;

use super::{Action, MaintenanceFlags};
use crate::display::JobLayout;
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, SourceFlags};
use crate::run::JobHandler;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Do not reboot, even if the updates require it
    #[arg(long, conflicts_with = "reboot_timeout")]
    no_reboot: bool,
    /// How long a host may take to install the updates [default: 30m]
    #[arg(long, value_name = "TIME")]
    patch_timeout: Option<Period>,
    /// How long a host may take to shut down, boot and accept SSH again [default: 10m]
    #[arg(long, value_name = "TIME")]
    reboot_timeout: Option<Period>,
    #[command(flatten)]
    maintenance: MaintenanceFlags,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut settings = PatchSettings::default();
    settings.no_reboot = args.no_reboot;
    settings.patch_timeout = args.patch_timeout;
    settings.reboot_timeout = args.reboot_timeout;

    let action = Action {
        settings,
        into_job: Job::Patch,
        verb: "patch".to_owned(),
        caution: Some("operating system updates can't be rolled back"),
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
