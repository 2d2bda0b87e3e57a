//! `muster join`: a `Join` job, from flags.

use muster_messages::job::{CgroupDriver, Job, Join, Method};
use muster_messages::value::{
    CredentialName, HostPath, ImageRepository, LabelKey, LabelValue, Period, RuntimeEndpoint, SettingKey, SettingValue,
    SiteName, Taint,
};

use super::submit::{self, RunFlags};
use crate::error::{Result, Status};
use crate::flags::{self, Common, EntranceFlags, SourceFlags, pair};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The hosts. NAME is the Node's name [default: the host's own, in lower case]
    #[arg(required = true, value_name = "[NAME=][USER@]HOST[:PORT]")]
    hosts: Vec<String>,
    /// A label for the Nodes; may be repeated
    #[arg(long = "label", value_name = "K=V", value_parser = pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// A taint for the Nodes, with kubeadm; may be repeated
    #[arg(long = "taint", value_name = "K=V:EFFECT")]
    taints: Vec<Taint>,
    /// The site whose agents reach the hosts [default: named after the cluster]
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
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    entrance: EntranceFlags,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    keadm: KeadmFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "keadm")]
struct KeadmFlags {
    /// The folder on the host for edgecore's certificate and key
    #[arg(long, value_name = "FOLDER")]
    cert_path: Option<HostPath>,
    /// [default: the container runtime's]
    #[arg(long, value_name = "systemd|cgroupfs")]
    cgroup_driver: Option<CgroupDriver>,
    /// Where hosts pull KubeEdge's images from
    #[arg(long, value_name = "REPOSITORY")]
    image_repository: Option<ImageRepository>,
    /// A value for edgecore.yaml; may be repeated
    #[arg(long, value_name = "PATH=VALUE", value_parser = pair::<SettingKey, SettingValue>)]
    set: Vec<(SettingKey, SettingValue)>,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let mut join = Join::default();
    join.hosts = flags::targets(&args.hosts)?;

    let defaults = &mut join.defaults;
    defaults.reach.site = args.site;
    defaults.reach.credential = args.credential;
    defaults.labels = args.labels.into_iter().collect();
    defaults.taints = args.taints;

    join.settings = args.entrance.into();
    let settings = &mut join.settings;
    settings.method = settings.method.or(args.sources.keadm_from.is_some().then_some(Method::Keadm));
    settings.ready_timeout = args.ready_timeout;
    settings.approve_csrs = args.approve_csrs;
    settings.runtime_endpoint = args.runtime_endpoint;

    let (keadm, flags) = (&mut settings.keadm, args.keadm);
    keadm.cert_path = flags.cert_path;
    keadm.cgroup_driver = flags.cgroup_driver;
    keadm.image_repository = flags.image_repository;
    keadm.set = flags.set.into_iter().collect();

    submit::carry_out(Job::Join(join), &args.run, &args.sources, common).await
}
