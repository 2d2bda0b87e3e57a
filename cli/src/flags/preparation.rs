//! The flags that say how a bare host is prepared for a join.

use muster_messages::job::Preparation;
use muster_messages::value::{Image, MirrorUrl, ProxyException, Registry};

use super::parse::{parse_pair, parse_private};
use crate::error::Result;

/// The flags that say how a bare host is prepared for a join.
#[derive(clap::Args)]
#[command(next_help_heading = "Installation")]
pub(crate) struct PreparationFlags {
    /// Allow a host to reboot if that is needed to enable the memory cgroup
    #[arg(long)]
    reboot: bool,
    /// HTTP proxy through which hosts download packages, keadm and images
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// Hosts to reach without the proxy, in addition to the cluster and private addresses
    #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
    no_proxy: Vec<ProxyException>,
    /// Mirror for a container registry, such as docker.io=https://mirror.example.com (repeatable)
    #[arg(long, value_name = "REGISTRY=URL", value_parser = parse_pair::<Registry, MirrorUrl>)]
    registry_mirror: Vec<(Registry, MirrorUrl)>,
    /// Mirror of pkgs.k8s.io, for the Kubernetes packages
    #[arg(long, value_name = "URL")]
    package_mirror: Option<MirrorUrl>,
    /// Mirror of download.docker.com, for the containerd.io package
    #[arg(long, value_name = "URL")]
    containerd_mirror: Option<MirrorUrl>,
    /// Pause (sandbox) image for containerd [default: containerd's own]
    #[arg(long, value_name = "IMAGE")]
    pause_image: Option<Image>,
}

impl PreparationFlags {
    pub(crate) fn into_preparation(self) -> Result<Preparation> {
        let mut preparation = Preparation::default();
        preparation.reboot = self.reboot;
        preparation.proxy = parse_private(self.proxy)?;
        preparation.no_proxy = self.no_proxy;
        preparation.registry_mirrors = self.registry_mirror.into_iter().collect();
        preparation.package_mirror = self.package_mirror;
        preparation.containerd_mirror = self.containerd_mirror;
        preparation.pause_image = self.pause_image;
        Ok(preparation)
    }
}
