//! `muster join`: a `Join` job, from flags.

use muster_messages::job::{Job, Join, Method};
use muster_messages::value::{
    CredentialName, LabelKey, LabelValue, Period, RuntimeEndpoint, SiteName, Taint,
};

use super::submit::{self, RunFlags};
use crate::error::{Result, Status};
use crate::flags::{
    Common, EntranceFlags, InventoryFlags, KeadmFlags, PreparationFlags, SourceFlags, pair,
};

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
    #[arg(long = "label", value_name = "K=V", value_parser = pair::<LabelKey, LabelValue>)]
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
    entrance: EntranceFlags,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    keadm: KeadmFlags,
    #[command(flatten)]
    preparation: PreparationFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let mut join = Join::default();
    join.hosts = args.inventory.hosts(&args.hosts, args.site.as_ref())?;

    let defaults = &mut join.defaults;
    defaults.reach.site = args.site;
    defaults.reach.credential = args.credential;
    defaults.labels = args.labels.into_iter().collect();
    defaults.taints = args.taints;

    join.settings = args.entrance.into();
    let settings = &mut join.settings;
    settings.method =
        settings
            .method
            .or(args.sources.keadm_from.is_some().then_some(Method::Keadm));
    settings.ready_timeout = args.ready_timeout;
    settings.approve_csrs = args.approve_csrs;
    settings.runtime_endpoint = args.runtime_endpoint;

    (settings.install, settings.recheck) = (args.install, args.recheck);
    settings.preparation = args.preparation.read()?;
    args.keadm.apply_to(&mut settings.keadm);

    submit::carry_out(Job::Join(join), &args.run, &args.sources, common).await
}
