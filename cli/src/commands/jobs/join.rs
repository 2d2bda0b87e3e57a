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
    /// The hosts. NAME is the Node's name [default: the host's own, in lower case]
    #[arg(
        required_unless_present = "inventory",
        conflicts_with = "inventory",
        value_name = "[NAME=][USER@]HOST[:PORT]"
    )]
    hosts: Vec<String>,
    /// A label for the Nodes; may be repeated
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// A taint for the Nodes, with kubeadm; may be repeated
    #[arg(long = "taint", value_name = "K=V:EFFECT")]
    taints: Vec<Taint>,
    /// The site whose agents reach the hosts [default: named after the cluster]; of an inventory with sites, only this one
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// One of the agent's --ssh-credentials
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// How long a Node has to become Ready after the join command [default: 5m]
    #[arg(long, value_name = "TIME")]
    ready_timeout: Option<Period>,
    /// Approve the kubelets' CSRs that pass every rule, now and when they renew; wait for the serving certificate
    #[arg(long)]
    approve_csrs: bool,
    /// The container runtime's socket [default: the one found on the host]
    #[arg(long, value_name = "SOCKET")]
    runtime_endpoint: Option<RuntimeEndpoint>,
    /// Install and configure what a host lacks: containerd, and the kubelet or what edgecore needs
    #[arg(long)]
    install: bool,
    /// Log in even to a recorded host whose Node is Ready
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
                "with --nats, --keadm-from must be a URL with no password; a folder belongs to \
                 the site's agent",
            )
        })?;
        join.settings.keadm.from = Some(url);
        Ok(())
    }

    fn cancellation_note(&self) -> Option<&'static str> {
        Some(
            "if the job's own command has stopped, any bootstrap token of its lasts up to 15 \
             minutes more; `kubeadm token list` shows them",
        )
    }
}
