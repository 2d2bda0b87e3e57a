//! The flags that configure a new node's kubelet.

use muster_messages::job::HostSettings;
use muster_messages::value::{KubeadmCheck, KubeletFlag, KubeletValue, NodeIp};

use super::parse::parse_pair;
use crate::error::{Error, Result};

/// The flags that are passed on to the kubelet and to kubeadm.
#[derive(clap::Args)]
#[command(next_help_heading = "The kubelet")]
pub(crate) struct NodeFlags {
    /// The Node's address, for a single host; IPV4,IPV6 for dual stack
    #[arg(long, value_name = "IP")]
    node_ip: Option<NodeIp>,
    /// A flag for the kubelet, as in cloud-provider=external; may be repeated
    #[arg(
        long = "kubelet-arg",
        value_name = "K=V",
        allow_hyphen_values = true,
        value_parser = parse_pair::<KubeletFlag, KubeletValue>
    )]
    kubelet_args: Vec<(KubeletFlag, KubeletValue)>,
    /// One of kubeadm's checks that may fail, or all; may be repeated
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
                    "--kubelet-arg has {flag} twice; give it once, with commas between the items \
                     of a list"
                )));
            }
        }
        Ok(settings)
    }
}
