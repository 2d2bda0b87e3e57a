//! Builds the script that prepares a bare host for a join.
//!
//! User-data and a join over SSH run this same script.

use std::collections::BTreeMap;

use crate::script::Script;

/// The script's exit status when it has to run again after a reboot.
pub const REBOOT_STATUS: u32 = 75;

const DEFAULT_PACKAGE_MIRROR: &str = "https://pkgs.k8s.io";
const DEFAULT_CONTAINERD_MIRROR: &str = "https://download.docker.com";
/// The oldest containerd that a kubelet can start with, from each minor version of Kubernetes on.
///
/// 1.26 needs version 1 of the CRI, and 1.38 is due to need the CRI call `RuntimeConfig`.
const OLDEST_CONTAINERD: [(u32, &str); 2] = [(38, "2"), (26, "1.6")];
/// The local, private and in-cluster destinations, which never go through a proxy.
const ALWAYS_DIRECT: [&str; 10] = [
    "localhost",
    "127.0.0.0/8",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "::1",
    "fc00::/7",
    ".svc",
    ".cluster.local",
];

/// What to install and configure on a host, and where to download it.
#[derive(Clone)]
pub struct Preparation {
    /// The node software that the host will run.
    pub software: Software,
    /// Whether to install missing packages. Otherwise those that are present are only configured.
    pub install: bool,
    /// Whether the node's runtime is containerd, which is then installed and configured.
    pub has_containerd: bool,
    /// Whether containerd uses the cgroupfs driver instead of systemd's.
    pub uses_cgroupfs: bool,
    /// The URL of the proxy for packages, keadm and images.
    pub proxy: Option<String>,
    /// Hosts and ranges to reach without the proxy, besides the local and private ones.
    pub no_proxy: Vec<String>,
    /// The URL of each registry's mirror, by the registry's host.
    pub registry_mirrors: BTreeMap<String, String>,
    /// A mirror of `https://pkgs.k8s.io`.
    pub package_mirror: Option<String>,
    /// A mirror of `https://download.docker.com`, which has the package `containerd.io`.
    pub containerd_mirror: Option<String>,
    /// The sandbox image to use instead of containerd's default.
    pub pause_image: Option<String>,
}

/// The programs that make a host a node.
#[derive(Clone)]
pub enum Software {
    /// The kubelet and kubeadm of this version, such as `1.34.3`.
    Kubelet(String),
    /// What edgecore needs, and keadm too unless it reaches the host in another way.
    Edgecore(Option<KeadmDownload>),
}

/// How the kubelet and kubeadm get to a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KubeletOrigin {
    /// The script installs their packages.
    Packages,
    /// They are on the host as plain binaries before the script runs, and it adds the service.
    Uploaded,
}

/// Where a machine downloads keadm.
#[derive(Clone)]
pub struct KeadmDownload {
    /// The KubeEdge release, such as `v1.23.1`.
    pub version: String,
    /// The URL and the SHA-512 of each archive, by KubeEdge's name for its CPU architecture.
    pub archives: BTreeMap<String, (String, String)>,
}

impl Preparation {
    /// Returns a script for `sh` that may be run any number of times.
    pub fn script(&self) -> String {
        self.script_with(KubeletOrigin::Packages)
    }

    /// Returns the script without its last step, so that it only defines its functions.
    ///
    /// A preflight calls some of them to see what the script would do.
    pub fn functions(&self) -> String {
        self.functions_with(KubeletOrigin::Packages)
    }

    /// Returns [`Self::script`] for a kubelet that gets to the host in this way.
    pub fn script_with(&self, origin: KubeletOrigin) -> String {
        self.functions_with(origin) + "prepare\n"
    }

    /// Returns [`Self::functions`] for a kubelet that gets to the host in this way.
    pub fn functions_with(&self, origin: KubeletOrigin) -> String {
        let script = self.common_script();
        let script = match &self.software {
            Software::Kubelet(version) => self
                .for_kubelet(script, version)
                .set_flag("packages", origin == KubeletOrigin::Packages)
                .set_flag("binaries", origin == KubeletOrigin::Uploaded),
            Software::Edgecore(download) => for_edgecore(script, download.as_ref()),
        };
        script.build()
    }

    fn common_script(&self) -> Script {
        let mut direct = ALWAYS_DIRECT.to_vec();
        direct.extend(self.no_proxy.iter().map(String::as_str));
        let mirrors: Vec<String> = self
            .registry_mirrors
            .iter()
            .map(|(registry, url)| format!("{registry} {url}"))
            .collect();
        let containerd_mirror = self
            .containerd_mirror
            .as_deref()
            .unwrap_or(DEFAULT_CONTAINERD_MIRROR);

        Script::new(include_str!("../scripts/prepare.sh"))
            .followed_by(include_str!("../scripts/prepare_packages.sh"))
            .followed_by(include_str!("../scripts/prepare_containerd.sh"))
            .set_flag("install", self.install)
            .set_flag("has_containerd", self.has_containerd)
            .set("oldest", self.oldest_containerd())
            .set("systemd_cgroup", &(!self.uses_cgroupfs).to_string())
            .set_optional("proxy", self.proxy.as_deref())
            .set("direct", &direct.join(","))
            .set("mirrors", &mirrors.join("\n"))
            .set("containerd_mirror", containerd_mirror)
            .set_flag("prefers_docker", self.containerd_mirror.is_some())
            .set_optional("pause_image", self.pause_image.as_deref())
            .set("reboot_status", &REBOOT_STATUS.to_string())
    }

    fn for_kubelet(&self, script: Script, version: &str) -> Script {
        let mirror = self.package_mirror.as_deref();
        script
            .followed_by(include_str!("../scripts/prepare_kubelet.sh"))
            .set("version", version)
            .set("package_mirror", mirror.unwrap_or(DEFAULT_PACKAGE_MIRROR))
    }

    /// Returns the oldest containerd with which the node can start, or `0` if any will do.
    fn oldest_containerd(&self) -> &'static str {
        let minor = match &self.software {
            Software::Kubelet(version) => version.split('.').nth(1),
            Software::Edgecore(_) => None,
        };
        let minor = minor.and_then(|minor| minor.parse().ok()).unwrap_or(0);

        let needed = OLDEST_CONTAINERD.iter().find(|(since, _)| minor >= *since);
        needed.map_or("0", |(_, oldest)| oldest)
    }
}

fn for_edgecore(script: Script, download: Option<&KeadmDownload>) -> Script {
    let script = script.followed_by(include_str!("../scripts/prepare_edgecore.sh"));
    let Some(download) = download else {
        return script.set("archives", "");
    };

    let archives: Vec<String> = download
        .archives
        .iter()
        .map(|(cpu, (url, sha512))| format!("{cpu} {url} {sha512}"))
        .collect();
    script
        .set("version", &download.version)
        .set("archives", &archives.join("\n"))
}
