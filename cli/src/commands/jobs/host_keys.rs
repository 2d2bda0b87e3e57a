//! `muster hostkeys`: reads hosts' SSH keys, and pins them.

use muster_messages::job::{HostKeys, Job};
use muster_messages::value::{Period, SiteName};

use crate::display::{self, JobLayout};
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, InventoryFlags, SubmitFlags};
use crate::run::{JobHandler, run_job};

/// The job's default timeout. It is short, since someone is waiting to read the fingerprints.
pub(crate) const TIMEOUT: Period = Period::minutes(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Hosts whose keys to read
    #[arg(
        required_unless_present = "inventory",
        conflicts_with = "inventory",
        value_name = "[NAME=]HOST[:PORT]"
    )]
    hosts: Vec<String>,
    /// Site that the hosts are in. If the inventory has sites, this selects the hosts of one [default: the cluster's name]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// Replace a key that is already pinned
    #[arg(long)]
    replace: bool,
    /// Print the fingerprints without pinning them
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    submit: SubmitFlags,
    #[command(flatten)]
    inventory: InventoryFlags,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut scan = HostKeys::default();
    scan.hosts = args.inventory.hosts(&args.hosts, args.site.as_ref())?;
    scan.defaults.reach.site = args.site;
    scan.replace = args.replace;
    scan.common.dry_run = args.dry_run;
    scan.common.timeout = Some(TIMEOUT);

    if !args.dry_run {
        display::note(
            "warning: each key is pinned without being verified; compare its fingerprint with \
             the output of `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key` on the host",
        );
    }
    run_job(Job::HostKeys(scan), &Handler, &args.submit.into(), global).await
}

pub(super) struct Handler;

impl JobHandler for Handler {
    /// Lists every target, since each row has a fingerprint to check.
    fn layout(&self) -> JobLayout {
        JobLayout {
            lists_every_target: true,
            ..JobLayout::default()
        }
    }
}
