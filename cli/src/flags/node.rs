//! The flags that configure a new node's kubelet.

use muster_messages::job::HostSettings;
use muster_messages::value::{KubeadmCheck, KubeletFlag, KubeletValue, NodeIp};

use super::parse::parse_pair;
use crate::error::{Error, Result};

/// The flags that are passed on to the kubelet and to kubeadm.
#[derive(clap::Args)]
#[command(next_help_heading = "Kubelet")]
pub(crate) struct NodeFlags {
    /// IP address of the Node, for a single host. Use IPV4,IPV6 for dual stack
    #[arg(long, value_name = "IP")]
    node_ip: Option<NodeIp>,
    /// Extra kubelet flag, such as cloud-provider=external (repeatable)
    #[arg(
        long = "kubelet-arg",
        value_name = "K=V",
        allow_hyphen_values = true,
        value_parser = parse_pair::<KubeletFlag, KubeletValue>
    )]
    kubelet_args: Vec<(KubeletFlag, KubeletValue)>,
    /// kubeadm preflight check whose errors to ignore, or "all" (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore_preflight_errors: Vec<KubeadmCheck>,
}

impl NodeFlags {
    /// Returns settings that hold only these flags' values.
    pub(crate) fn into_settings(self) -> Result<HostSettings> {
        let mut settings = HostSettings::default();
        settings.node_ip = self.node_ip;
        settings.ignore_preflight_errors = self.ignore_preflight_errors;

        for (flag, value) in self.kubelet_args {
            if settings.kubelet_args.insert(flag.clone(), value).is_some() {
                return Err(Error::bad_input(format!(
                    "--kubelet-arg has {flag} twice; pass it once, and separate the items of \
                     a list with commas"
                )));
            }
        }
        Ok(settings)
    }
}
