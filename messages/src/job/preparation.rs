//! The settings for installing and configuring what a bare host needs to join.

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
    /// Returns a problem for each setting that does nothing when no package is installed.
    pub(super) fn problems_without_install(&self) -> Vec<Problem> {
        let fix = "this applies only when packages are installed; remove it";
        let mut problems = Vec::new();
        if self.package_mirror.is_some() {
            problems.push(Problem::new("preparation.packageMirror", fix));
        }
        if self.containerd_mirror.is_some() {
            problems.push(Problem::new("preparation.containerdMirror", fix));
        }
        problems
    }

    /// Returns a problem for each setting that does nothing with this container runtime.
    pub(super) fn problems_with_runtime(&self, runtime: Option<&RuntimeEndpoint>) -> Vec<Problem> {
        let mut problems = Vec::new();
        if runtime.is_none_or(RuntimeEndpoint::is_containerd) {
            return problems;
        }

        let reason = "this applies only to containerd, and the job uses another runtime";
        if !self.registry_mirrors.is_empty() {
            problems.push(Problem::new("preparation.registryMirrors", reason));
        }
        if self.pause_image.is_some() {
            problems.push(Problem::new("preparation.pauseImage", reason));
        }
        problems
    }
}

impl RuntimeEndpoint {
    /// Returns whether this is the socket of the system's own containerd.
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
