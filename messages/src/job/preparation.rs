//! How a bare host is made fit to join, by user-data or over SSH.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::document::{Field, Problem, Read};
use crate::value::{Image, MirrorUrl, ProxyException, Registry, RuntimeEndpoint};

/// How a bare host is made fit to join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Preparation {
    /// Lets the host reboot, if it has to for the memory cgroup.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot: bool,
    /// The proxy for packages, keadm and images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<MirrorUrl>,
    /// What is reached without it, beside the cluster and private addresses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_proxy: Vec<ProxyException>,
    /// For each registry, the URL of its mirror.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registry_mirrors: BTreeMap<Registry, MirrorUrl>,
    /// A mirror of pkgs.k8s.io.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package_mirror: Option<MirrorUrl>,
    /// A mirror of download.docker.com, where the RHEL family gets containerd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub containerd_mirror: Option<MirrorUrl>,
    /// The pause image, in place of containerd's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause_image: Option<Image>,
}

impl Preparation {
    /// The settings that would do nothing, with no installation or with another runtime.
    pub(super) fn unused(&self, installs: bool, runtime: Option<&RuntimeEndpoint>) -> Vec<Problem> {
        let is_containerd = runtime.is_none_or(RuntimeEndpoint::is_containerd);
        let (packages, images) = (
            "nothing is installed; remove it",
            "it is for containerd, not for this runtime",
        );
        let unused = [
            (
                "packageMirror",
                self.package_mirror.is_some() && !installs,
                packages,
            ),
            (
                "containerdMirror",
                self.containerd_mirror.is_some() && !installs,
                packages,
            ),
            (
                "registryMirrors",
                !self.registry_mirrors.is_empty() && !is_containerd,
                images,
            ),
            (
                "pauseImage",
                self.pause_image.is_some() && !is_containerd,
                images,
            ),
        ];
        super::rules::under("preparation", Problem::those_that_hold(unused))
    }
}

impl RuntimeEndpoint {
    /// Whether it is the socket of the system's own containerd.
    pub fn is_containerd(&self) -> bool {
        self.ends_with("/run/containerd/containerd.sock")
    }
}

impl Read for Preparation {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                reboot: fields.or_default("reboot"),
                proxy: fields.optional("proxy"),
                no_proxy: fields.or_default("noProxy"),
                registry_mirrors: fields.or_default("registryMirrors"),
                package_mirror: fields.optional("packageMirror"),
                containerd_mirror: fields.optional("containerdMirror"),
                pause_image: fields.optional("pauseImage"),
            })
        })
    }
}
