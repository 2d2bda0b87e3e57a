//! `muster join`: a `Join` job, from flags.

use std::num::NonZeroU16;

use muster_messages::api::ApiError;
use muster_messages::job::{CgroupDriver, Host, Job, Join, Method};
use muster_messages::value::{
    CredentialName, HostPath, HostPort, ImageRepository, KeadmVersion, LabelKey, LabelValue, Namespace, Period,
    RuntimeEndpoint, SettingKey, SettingValue, SiteName, Taint,
};

use super::submit::{self, RunFlags};
use crate::error::{Result, Status};
use crate::flags::{Common, pair};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The hosts. NAME is the Node's name [default: the host's own, in lower case]
    #[arg(required = true, value_name = "[NAME=][USER@]HOST[:PORT]")]
    hosts: Vec<Host>,
    /// Needed only where the cluster allows both
    #[arg(long, value_name = "keadm|kubeadm")]
    method: Option<Method>,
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
    /// The container runtime's socket [default: the one found on the host]
    #[arg(long, value_name = "SOCKET")]
    runtime_endpoint: Option<RuntimeEndpoint>,
    /// Where hosts first reach the API server, with kubeadm [default: as in cluster-info]
    #[arg(long, value_name = "HOST:PORT")]
    api_server: Option<HostPort>,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    keadm: KeadmFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "keadm")]
struct KeadmFlags {
    /// The KubeEdge release [default: cloudcore's own]
    #[arg(long, value_name = "VERSION")]
    keadm_version: Option<KeadmVersion>,
    /// Where hosts reach cloudcore [default: found in the cluster]
    #[arg(long, value_name = "HOST:PORT")]
    cloudcore: Option<HostPort>,
    /// The port at which cloudcore issues certificates [default: found in the cluster, else 10002]
    #[arg(long, value_name = "PORT")]
    cert_port: Option<NonZeroU16>,
    /// The folder on the host for edgecore's certificate and key
    #[arg(long, value_name = "FOLDER")]
    cert_path: Option<HostPath>,
    /// cloudcore's namespace [default: kubeedge]
    #[arg(long, value_name = "NAME")]
    kubeedge_namespace: Option<Namespace>,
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
    join.hosts = args.hosts;

    let defaults = &mut join.defaults;
    defaults.site = args.site;
    defaults.credential = args.credential;
    defaults.labels = args.labels.into_iter().collect();
    defaults.taints = args.taints;

    let settings = &mut join.settings;
    settings.method = args.method.or(args.run.site.sources.keadm_from.is_some().then_some(Method::Keadm));
    settings.ready_timeout = args.ready_timeout;
    settings.runtime_endpoint = args.runtime_endpoint;
    settings.kubeadm.api_server = args.api_server;

    let (keadm, flags) = (&mut settings.keadm, args.keadm);
    keadm.version = flags.keadm_version;
    keadm.cloudcore = flags.cloudcore;
    keadm.cert_port = flags.cert_port;
    keadm.cert_path = flags.cert_path;
    keadm.namespace = flags.kubeedge_namespace;
    keadm.cgroup_driver = flags.cgroup_driver;
    keadm.image_repository = flags.image_repository;
    keadm.set = flags.set.into_iter().collect();

    let job = Job::Join(join);
    match job.problems() {
        problems if problems.is_empty() => submit::carry_out(job, &args.run, common).await,
        problems => Err(ApiError::from(problems).into()),
    }
}
