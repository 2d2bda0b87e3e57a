//! `muster join`: joins hosts to a cluster.

use muster_messages::job::{Job, Join, Method};
use muster_messages::value::{
    CredentialName, LabelKey, LabelValue, Period, RuntimeEndpoint, SiteName, Taint,
};

use crate::error::{Error, Result, Status};
use crate::flags::{
    GlobalFlags, InventoryFlags, KeadmFlags, MethodFlags, NodeFlags, PreparationFlags, RunFlags,
    SourceFlags, parse_pair,
};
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
    /// Name of an SSH credential in the agent's --ssh-credentials file
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// How long to wait for a Node to become Ready after kubeadm join or keadm join [default: 5m]
    #[arg(long, value_name = "TIME")]
    ready_timeout: Option<Period>,
    /// Approve the kubelets' certificate signing requests that pass Muster's checks, now and at each renewal, and wait for the serving certificate
    #[arg(long)]
    approve_csrs: bool,
    /// Socket of the container runtime [default: detected on the host]
    #[arg(long, value_name = "SOCKET")]
    runtime_endpoint: Option<RuntimeEndpoint>,
    /// Install missing software first, such as containerd and the kubelet
    #[arg(long)]
    install: bool,
    /// Log in and check hosts that have already joined, instead of skipping them
    #[arg(long)]
    recheck: bool,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    inventory: InventoryFlags,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    node: NodeFlags,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    keadm: KeadmFlags,
    #[command(flatten)]
    preparation: PreparationFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut join = Join::default();
    join.hosts = args.inventory.hosts(&args.hosts, args.site.as_ref())?;

    join.defaults = args.node.into_settings()?;
    let defaults = &mut join.defaults;
    defaults.reach.site = args.site;
    defaults.reach.credential = args.credential;
    defaults.labels = args.labels.into_iter().collect();
    defaults.taints = args.taints;

    join.settings = args.method.into();
    let settings = &mut join.settings;
    if args.sources.keadm_from.is_some() {
        settings.method.get_or_insert(Method::Keadm);
    }
    settings.ready_timeout = args.ready_timeout;
    settings.approve_csrs = args.approve_csrs;
    settings.runtime_endpoint = args.runtime_endpoint;
    settings.install = args.install;
    settings.recheck = args.recheck;
    settings.preparation = args.preparation.into_preparation()?;
    args.keadm.write_into(&mut settings.keadm);

    let options = JobOptions {
        run: args.run,
        sources: args.sources,
    };
    run_job(Job::Join(join), &Handler, &options, global).await
}

pub(super) struct Handler;

impl JobHandler for Handler {
    /// Makes `--keadm-from` override the job's own source of keadm.
    fn write_options(
        &self,
        job: &mut Job,
        options: &JobOptions,
        global: &GlobalFlags,
    ) -> Result<()> {
        let (Job::Join(join), Some(source)) = (job, &options.sources.keadm_from) else {
            return Ok(());
        };

        // An embedded agent is configured with the flag, which may then also name a directory.
        if global.is_embedded()? {
            join.settings.keadm.from = None;
            return Ok(());
        }

        let url = source.parse().map_err(|_| {
            Error::bad_input(
                "with a service, --keadm-from must be a URL with no password; to use a \
                 directory, pass the flag to the site's agent instead",
            )
        })?;
        join.settings.keadm.from = Some(url);
        Ok(())
    }

    fn cancellation_note(&self) -> Option<&'static str> {
        Some(
            "note: if the job's command was interrupted, its bootstrap tokens stay valid for \
             up to 15 minutes; `kubeadm token list` shows them",
        )
    }
}
