//! `muster patch`: installs operating system updates on the hosts of nodes.

use std::collections::BTreeMap;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use muster_client::Client;
use muster_messages::job::{Job, PackageChange, PatchSettings};
use muster_messages::value::Period;

use super::{Action, MaintenanceFlags};
use crate::display::{self, Format, JobLayout, JobView, first_few, or_dash};
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, SourceFlags};
use crate::run::{HookFuture, JobHandler, download_records, print_followed_job};

/// How many tasks' lists of packages are downloaded at once.
const CONCURRENT_DOWNLOADS: usize = 16;
/// How many nodes a row of the table of packages names.
const NODES_NAMED: usize = 3;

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

    fn print_results<'a>(
        &'a self,
        client: &'a Client,
        job: &'a JobView,
        format: Format,
    ) -> HookFuture<'a> {
        print_results(client, job, format).boxed_local()
    }
}

/// Prints the packages that have changed, and then the job.
async fn print_results(client: &Client, job: &JobView, format: Format) -> Result<()> {
    // A subscriber may not download results, and `-o jsonl` has no place for them.
    if client.is_read_only() || format == Format::Jsonl {
        print_followed_job(format, job);
        return Ok(());
    }

    let tasks = &job.detail.tasks;
    let lists: Vec<Vec<PackageChange>> = stream::iter(tasks)
        .map(|task| download_records(client, task, "its changed packages"))
        .buffered(CONCURRENT_DOWNLOADS)
        .try_collect()
        .await?;

    if format == Format::Table {
        print_packages(tasks.iter().map(|task| task.target.as_str()).zip(&lists));
    }
    display::job_with_lists(format, job, "packages", &lists);
    Ok(())
}

/// Prints one row for each distinct change, since most nodes of a fleet have the same ones.
fn print_packages<'a>(lists: impl Iterator<Item = (&'a str, &'a Vec<PackageChange>)>) {
    let mut nodes_by_change: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (node, changes) in lists {
        for change in changes {
            nodes_by_change.entry(change).or_default().push(node);
        }
    }
    if nodes_by_change.is_empty() {
        return;
    }

    let rows = Vec::from_iter(nodes_by_change);
    let header = ["PACKAGE", "FROM", "TO", "NODES"];
    display::list(Format::Table, &rows, header, |(change, nodes)| {
        [
            change.name.clone(),
            or_dash(change.from.as_ref()),
            or_dash(change.to.as_ref()),
            first_few(nodes, NODES_NAMED),
        ]
    });
    display::result("");
}
