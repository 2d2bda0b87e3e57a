//! The flags that choose the join method, and configure its endpoint.

use std::num::NonZeroU16;

use muster_messages::job::{CgroupDriver, JoinSettings, Keadm, Method};
use muster_messages::value::{
    HostPath, HostPort, ImageRepository, KeadmVersion, Namespace, SettingKey, SettingValue,
};

use super::parse::parse_pair;

/// The flags that choose the join method, and say where hosts reach the cluster.
#[derive(clap::Args)]
#[command(next_help_heading = "Entering the cluster")]
pub(crate) struct MethodFlags {
    /// Needed only where the cluster allows both
    #[arg(long, value_name = "keadm|kubeadm")]
    method: Option<Method>,
    /// Where hosts first reach the API server, with kubeadm [default: as in cluster-info]
    #[arg(long, value_name = "HOST:PORT")]
    api_server: Option<HostPort>,
    /// The KubeEdge release [default: cloudcore's own]
    #[arg(long, value_name = "VERSION")]
    keadm_version: Option<KeadmVersion>,
    /// Where hosts reach cloudcore [default: found in the cluster]
    #[arg(long, value_name = "HOST:PORT")]
    cloudcore: Option<HostPort>,
    /// The port at which cloudcore issues certificates [default: found in the cluster, else 10002]
    #[arg(long, value_name = "PORT")]
    cert_port: Option<NonZeroU16>,
    /// cloudcore's namespace [default: kubeedge]
    #[arg(long, value_name = "NAME")]
    kubeedge_namespace: Option<Namespace>,
}

impl From<MethodFlags> for JoinSettings {
    fn from(flags: MethodFlags) -> Self {
        let mut settings = Self::default();
        settings.method = flags.method;
        settings.kubeadm.api_server = flags.api_server;
        settings.keadm.version = flags.keadm_version;
        settings.keadm.cloudcore = flags.cloudcore;
        settings.keadm.cert_port = flags.cert_port;
        settings.keadm.namespace = flags.kubeedge_namespace;
        settings
    }
}

/// The flags that are passed on to `keadm join`.
#[derive(clap::Args)]
#[command(next_help_heading = "keadm")]
pub(crate) struct KeadmFlags {
    /// The folder on the host for edgecore's certificate and key
    #[arg(long, value_name = "FOLDER")]
    cert_path: Option<HostPath>,
    /// [default: the container runtime's]
    #[arg(long, value_name = "systemd|cgroupfs")]
    cgroup_driver: Option<CgroupDriver>,
    /// Where hosts pull KubeEdge's images from
    #[arg(long, value_name = "REPOSITORY")]
    image_repository: Option<ImageRepository>,
    /// Neither pull nor start the MQTT broker, as keadm up to v1.15 does by default
    #[arg(long)]
    no_mqtt: bool,
    /// A value for edgecore.yaml; may be repeated
    #[arg(long, value_name = "PATH=VALUE", value_parser = parse_pair::<SettingKey, SettingValue>)]
    set: Vec<(SettingKey, SettingValue)>,
}

impl KeadmFlags {
    pub(crate) fn write_into(self, keadm: &mut Keadm) {
        keadm.cert_path = self.cert_path;
        keadm.cgroup_driver = self.cgroup_driver;
        keadm.image_repository = self.image_repository;
        keadm.no_mqtt = self.no_mqtt;
        keadm.set = self.set.into_iter().collect();
    }
}
