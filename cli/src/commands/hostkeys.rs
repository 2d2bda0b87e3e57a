//! `muster hostkeys`: a `HostKeys` job, from flags.

use muster_messages::job::{HostKeys, Job};
use muster_messages::value::{Period, SiteName};

use super::submit::{self, JobFlags};
use crate::display;
use crate::error::{Result, Status};
use crate::flags::{Common, InventoryFlags, SourceFlags};

/// Someone is waiting to read the fingerprints.
const TIMEOUT: Period = Period::minutes(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The hosts
    #[arg(
        required_unless_present = "inventory",
        conflicts_with = "inventory",
        value_name = "[NAME=]HOST[:PORT]"
    )]
    hosts: Vec<String>,
    /// The site whose agents reach the hosts [default: named after the cluster]; of an inventory with sites, only this one
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// Pin a key even if another is expected
    #[arg(long)]
    replace: bool,
    /// Print the fingerprints, and pin nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    inventory: InventoryFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let mut scan = HostKeys::default();
    scan.hosts = args.inventory.hosts(&args.hosts, args.site.as_ref())?;
    (scan.defaults.reach.site, scan.replace) = (args.site, args.replace);
    (scan.common.dry_run, scan.common.timeout) = (args.dry_run, Some(TIMEOUT));
    if !args.dry_run {
        display::note(
            "warning: each key is pinned as it is found; `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key` on a host shows its own",
        );
    }
    submit::carry_out(
        Job::HostKeys(scan),
        &args.job.into(),
        &SourceFlags::default(),
        common,
    )
    .await
}
