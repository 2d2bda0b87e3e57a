//! `muster upgrade`: moves nodes to another version of Kubernetes or KubeEdge.

use muster_messages::job::{Job, UpgradeSettings};
use muster_messages::value::{ImageRepository, MirrorUrl, TargetVersion};

use super::{Action, MaintenanceFlags};
use crate::display::JobLayout;
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, SourceFlags, override_source, parse_private};
use crate::run::{JobHandler, JobOptions};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Release of Kubernetes, such as v1.34.3, or of KubeEdge for KubeEdge nodes
    #[arg(long, value_name = "VERSION")]
    to: TargetVersion,
    #[command(flatten)]
    maintenance: MaintenanceFlags,
    #[command(flatten)]
    sources: SourceFlags,
    /// Mirror of pkgs.k8s.io, for hosts with packages [default: the one that a host uses]
    #[arg(long, value_name = "URL", help_heading = "Downloads")]
    package_mirror: Option<String>,
    /// Repository from which hosts pull KubeEdge's images
    #[arg(long, value_name = "NAME", help_heading = "Downloads")]
    image_repository: Option<ImageRepository>,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let verb = format!("upgrade to {}", args.to);
    let mut settings = UpgradeSettings::new(args.to);
    settings.package_mirror = parse_private::<MirrorUrl>(args.package_mirror)?;
    settings.image_repository = args.image_repository;

    let action = Action {
        settings,
        into_job: Job::Upgrade,
        verb,
        caution: None,
        sources: args.sources,
    };
    args.maintenance.run(action, &Handler, global).await
}

pub(crate) struct Handler;

impl JobHandler for Handler {
    fn write_options(
        &self,
        job: &mut Job,
        options: &JobOptions,
        global: &GlobalFlags,
    ) -> Result<()> {
        let Job::Upgrade(job) = job else {
            return Ok(());
        };
        let sources = &options.sources;
        let settings = &mut job.settings;
        override_source(
            &mut settings.kubernetes_from,
            "--kubernetes-from",
            &sources.kubernetes_from,
            global,
        )?;
        override_source(
            &mut settings.keadm_from,
            "--keadm-from",
            &sources.keadm_from,
            global,
        )
    }

    fn layout(&self) -> JobLayout {
        super::layout()
    }

    fn interruption_note(&self) -> Option<&'static str> {
        Some("a host whose upgrade is not confirmed rolls it back by itself")
    }
}
