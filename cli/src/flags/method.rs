//! The flags that choose the join method, and configure its endpoint.

use std::num::NonZeroU16;

use muster_messages::job::{CgroupDriver, JoinSettings, Keadm, Method};
use muster_messages::value::{
    HostPath, HostPort, ImageRepository, KeadmVersion, Namespace, SettingKey, SettingValue,
};

use super::parse::parse_pair;

/// The flags that choose the join method, and say where hosts reach the cluster.
#[derive(clap::Args)]
#[command(next_help_heading = "Join method")]
pub(crate) struct MethodFlags {
    /// Join with kubeadm, or with keadm for KubeEdge [default: detected]
    #[arg(long, value_name = "keadm|kubeadm")]
    method: Option<Method>,
    /// For kubeadm: API server address that hosts connect to first [default: from the cluster-info ConfigMap]
    #[arg(long, value_name = "HOST:PORT")]
    api_server: Option<HostPort>,
    /// For keadm: KubeEdge version to install [default: the same as cloudcore]
    #[arg(long, value_name = "VERSION")]
    keadm_version: Option<KeadmVersion>,
    /// For keadm: address at which hosts reach cloudcore [default: read from the cluster]
    #[arg(long, value_name = "HOST:PORT")]
    cloudcore: Option<HostPort>,
    /// For keadm: port on which cloudcore issues certificates [default: read from the cluster, or else 10002]
    #[arg(long, value_name = "PORT")]
    cert_port: Option<NonZeroU16>,
    /// For keadm: namespace that cloudcore runs in [default: kubeedge]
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
#[command(next_help_heading = "KubeEdge")]
pub(crate) struct KeadmFlags {
    /// Directory on the host for edgecore's certificate and key
    #[arg(long, value_name = "DIR")]
    cert_path: Option<HostPath>,
    /// Cgroup driver for edgecore: systemd or cgroupfs [default: the container runtime's]
    #[arg(long, value_name = "DRIVER")]
    cgroup_driver: Option<CgroupDriver>,
    /// Repository from which hosts pull KubeEdge's images
    #[arg(long, value_name = "NAME")]
    image_repository: Option<ImageRepository>,
    /// Do not pull or start the MQTT broker, which keadm v1.15 and older start by default
    #[arg(long)]
    no_mqtt: bool,
    /// Set a value in edgecore.yaml (repeatable)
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
