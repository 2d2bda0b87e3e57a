//! `muster join`: joins hosts to a cluster.

use muster_messages::job::Job;
use muster_messages::value::{LabelKey, LabelValue, SiteName, Taint};

use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, InventoryFlags, JoinFlags, RunFlags, override_source, parse_pair};
use crate::run::{JobHandler, JobOptions, run_job};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Hosts to join. NAME is the Node's name [default: the hostname]
    #[arg(
        required_unless_present = "inventory",
        conflicts_with = "inventory",
        value_name = "[NAME=][USER@]HOST[:PORT]"
    )]
    hosts: Vec<String>,
    /// Label to add to the Nodes (repeatable)
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// Taint to add to the Nodes, with kubeadm only (repeatable)
    #[arg(long = "taint", value_name = "K=V:EFFECT")]
    taints: Vec<Taint>,
    /// Site that the hosts are in. If the inventory has sites, this selects the hosts of one [default: the cluster's name]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// Log in and check hosts that have already joined, instead of skipping them
    #[arg(long)]
    recheck: bool,
    #[command(flatten)]
    inventory: InventoryFlags,
    #[command(flatten, next_help_heading = None)]
    run: RunFlags,
    #[command(flatten, next_help_heading = None)]
    join: JoinFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let (mut join, sources) = args.join.into_parts()?;
    join.hosts = args.inventory.hosts(&args.hosts, args.site.as_ref())?;
    join.defaults.reach.site = args.site;
    join.defaults.labels = args.labels.into_iter().collect();
    join.defaults.taints = args.taints;
    join.settings.recheck = args.recheck;

    let options = JobOptions {
        run: args.run,
        sources,
    };
    run_job(Job::Join(join), &Handler, &options, global).await
}

pub(super) struct Handler;

impl JobHandler for Handler {
    /// Makes `--kubernetes-from` and `--keadm-from` override the job's own sources.
    fn write_options(
        &self,
        job: &mut Job,
        options: &JobOptions,
        global: &GlobalFlags,
    ) -> Result<()> {
        let Job::Join(join) = job else {
            return Ok(());
        };
        let sources = &options.sources;
        let settings = &mut join.settings;
        // An embedded job does not hold the source, but has to say that it wants binaries.
        settings.kubernetes_binaries |= sources.kubernetes_from.is_some();
        override_source(
            &mut settings.kubernetes_from,
            "--kubernetes-from",
            &sources.kubernetes_from,
            global,
        )?;
        override_source(
            &mut settings.keadm.from,
            "--keadm-from",
            &sources.keadm_from,
            global,
        )
    }

    fn cancellation_note(&self) -> Option<&'static str> {
        Some(
            "note: if the job's command was interrupted, its bootstrap tokens stay valid for \
             up to 15 minutes; `kubeadm token list` shows them",
        )
    }
}
