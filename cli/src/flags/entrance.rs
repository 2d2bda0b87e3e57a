//! The flags that say where and how hosts enter the cluster.

use std::num::NonZeroU16;

use muster_messages::job::{JoinSettings, Method};
use muster_messages::value::{HostPort, KeadmVersion, Namespace};

#[derive(clap::Args)]
#[command(next_help_heading = "Entering the cluster")]
pub(crate) struct EntranceFlags {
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

impl From<EntranceFlags> for JoinSettings {
    fn from(flags: EntranceFlags) -> Self {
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
