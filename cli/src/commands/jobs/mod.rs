//! One module for each kind of job, with its command. This file has only declarations.
//!
//! A new kind needs its `mod` line, a variant of [`JobCommand`] and an arm in [`JobCommand::run`].
//! If it has a [`JobHandler`] of its own, it also needs an arm in [`handler_for`].

mod apply;
mod exec;
pub(super) mod host_keys;
mod join;
mod leave;
mod logs;
mod maintenance;
mod monitor;
mod nodes;
mod render;
mod sync;

use muster_messages::job::JobKind;

use self::maintenance::{patch, reboot, upgrade};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::run::{DefaultHandler, JobHandler};

/// The command of each kind of job. Its name is the kind's, in lower case.
#[derive(clap::Subcommand)]
pub(crate) enum JobCommand {
    /// Join hosts to a cluster over SSH, and wait until their Nodes are Ready
    Join(Box<join::Args>),
    /// Wait for machines that join by themselves, and show their progress
    Monitor(monitor::Args),
    /// Generate user-data with which a machine joins on its first boot
    #[command(disable_version_flag = true)]
    Render(Box<render::Args>),
    /// List nodes with their CPU, memory, pod and disk usage
    Nodes(nodes::Args),
    /// Apply Kubernetes manifests to one or more clusters
    Apply(apply::Args),
    /// Collect logs from hosts or from a Cluster API cluster into a directory
    Logs(Box<logs::Args>),
    /// Drain nodes, reset their hosts, and remove them from the cluster
    Leave(Box<leave::Args>),
    /// Make the cluster match an inventory: join hosts, and correct labels and taints
    Sync(Box<sync::Args>),
    /// Run a command as root on nodes or hosts
    Exec(Box<exec::Args>),
    /// Upgrade nodes to another version of Kubernetes or KubeEdge, and roll back failures
    Upgrade(Box<upgrade::Args>),
    /// Drain nodes, reboot their hosts, and wait until they are Ready
    Reboot(Box<reboot::Args>),
    /// Install operating system updates on nodes, and reboot them if required
    Patch(Box<patch::Args>),
}

impl JobCommand {
    pub(super) async fn run(self, global: &GlobalFlags) -> Result<Status> {
        match self {
            Self::Join(args) => join::run(*args, global).await,
            Self::Monitor(args) => monitor::run(args, global).await,
            Self::Render(args) => render::run(*args, global, &monitor::Handler).await,
            Self::Nodes(args) => nodes::run(args, global).await,
            Self::Apply(args) => apply::run(args, global).await,
            Self::Logs(args) => logs::run(*args, global).await,
            Self::Leave(args) => leave::run(*args, global).await,
            Self::Sync(args) => sync::run(*args, global, handler_for).await,
            Self::Exec(args) => exec::run(*args, global).await,
            Self::Upgrade(args) => upgrade::run(*args, global).await,
            Self::Reboot(args) => reboot::run(*args, global).await,
            Self::Patch(args) => patch::run(*args, global).await,
        }
    }
}

/// Returns a kind's handler, for the commands that take a job of any kind.
pub(super) fn handler_for(kind: &JobKind) -> &'static dyn JobHandler {
    match kind {
        JobKind::Join => &join::Handler,
        JobKind::Leave => &leave::Handler,
        JobKind::Monitor => &monitor::Handler,
        JobKind::Apply => &apply::Handler,
        JobKind::Logs => &logs::Handler::WITHOUT_DIRECTORY,
        JobKind::HostKeys => &host_keys::Handler,
        JobKind::Exec => &exec::Handler::GROUPING,
        JobKind::Upgrade => &upgrade::Handler,
        JobKind::Reboot => &reboot::Handler,
        JobKind::Patch => &patch::Handler,
        _ => &DefaultHandler,
    }
}

#[cfg(test)]
mod tests;
