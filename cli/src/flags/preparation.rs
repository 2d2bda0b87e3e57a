//! The flags that say how a bare host is prepared for a join.

use muster_messages::job::Preparation;
use muster_messages::value::{Image, MirrorUrl, ProxyException, Registry};

use super::parse::{parse_pair, parse_private};
use crate::error::Result;

/// The flags that say how a bare host is prepared for a join.
#[derive(clap::Args)]
#[command(next_help_heading = "Preparing hosts")]
pub(crate) struct PreparationFlags {
    /// Let a host reboot, if it has to for the memory cgroup
    #[arg(long)]
    reboot: bool,
    /// The proxy for packages, keadm and images
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// What is reached without it, beside the cluster and private addresses
    #[arg(long, value_name = "HOST,...", value_delimiter = ',')]
    no_proxy: Vec<ProxyException>,
    /// A mirror of a container registry; may be repeated
    #[arg(long, value_name = "REGISTRY=URL", value_parser = parse_pair::<Registry, MirrorUrl>)]
    registry_mirror: Vec<(Registry, MirrorUrl)>,
    /// A mirror of pkgs.k8s.io
    #[arg(long, value_name = "URL")]
    package_mirror: Option<MirrorUrl>,
    /// A mirror of download.docker.com, which has the package containerd.io
    #[arg(long, value_name = "URL")]
    containerd_mirror: Option<MirrorUrl>,
    /// The pause image [default: containerd's own]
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
