//! Makes a bare host fit to join. User-data and a join over SSH run this same script.

use std::collections::BTreeMap;

use crate::first_boot::flag;
use crate::quote::script;

/// The script's exit status when it has to run again after a reboot.
pub const REBOOT_STATUS: u32 = 75;

/// What a host is prepared for, and how it reaches the outside.
#[derive(Clone)]
pub struct Preparation {
    /// What it is to run.
    pub software: Software,
    /// Whether packages are installed, or only configured.
    pub install: bool,
    /// Whether containerd is the node's runtime, and so is Muster's to install and configure.
    pub has_containerd: bool,
    /// Whether that uses the cgroupfs driver in place of systemd's.
    pub uses_cgroupfs: bool,
    /// The proxy for packages, keadm and images.
    pub proxy: Option<String>,
    /// Hosts and ranges that are reached without it, beside the local and private ones.
    pub no_proxy: Vec<String>,
    /// For each registry, the URL of its mirror.
    pub registry_mirrors: BTreeMap<String, String>,
    /// In place of `https://pkgs.k8s.io`.
    pub package_mirror: Option<String>,
    /// In place of `https://download.docker.com`, where the RHEL family gets containerd.
    pub containerd_mirror: Option<String>,
    /// In place of containerd's own.
    pub pause_image: Option<String>,
}

/// A node's own programs.
#[derive(Clone)]
pub enum Software {
    /// The kubelet and kubeadm of this version, such as `1.34.3`.
    Kubelet(String),
    /// What edgecore needs, and keadm unless it comes by other means.
    Edgecore(Option<KeadmDownload>),
}

/// Where a machine gets keadm.
#[derive(Clone)]
pub struct KeadmDownload {
    /// The release, such as `v1.23.1`.
    pub version: String,
    /// By KubeEdge's name for a CPU: the archive's URL and its SHA-512.
    pub archives: BTreeMap<String, (String, String)>,
}

impl Preparation {
    /// A script for `sh`, which may be run any number of times.
    pub fn script(&self) -> String {
        const LOCAL: &str = "localhost,127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,::1,fc00::/7,.svc,.cluster.local";
        let no_proxy = self
            .no_proxy
            .iter()
            .fold(LOCAL.to_owned(), |list, more| format!("{list},{more}"));
        let mirrors: Vec<_> = self
            .registry_mirrors
            .iter()
            .map(|(registry, url)| format!("{registry} {url}"))
            .collect();
        let common = script(
            include_str!("../scripts/prepare.sh"),
            &[
                ("install", flag(self.install)),
                ("has_containerd", flag(self.has_containerd)),
                (
                    "systemd_cgroup",
                    if self.uses_cgroupfs { "false" } else { "true" },
                ),
                ("proxy", self.proxy.as_deref().unwrap_or_default()),
                ("direct", &no_proxy),
                ("mirrors", &mirrors.join("\n")),
                (
                    "containerd_mirror",
                    self.containerd_mirror
                        .as_deref()
                        .unwrap_or("https://download.docker.com"),
                ),
                (
                    "pause_image",
                    self.pause_image.as_deref().unwrap_or_default(),
                ),
                ("reboot_status", &REBOOT_STATUS.to_string()),
            ],
        );
        common + &self.own_part()
    }

    fn own_part(&self) -> String {
        match &self.software {
            Software::Kubelet(version) => {
                let mirror = self
                    .package_mirror
                    .as_deref()
                    .unwrap_or("https://pkgs.k8s.io");
                script(
                    part(include_str!("../scripts/prepare_kubelet.sh")),
                    &[("version", version), ("package_mirror", mirror)],
                )
            }
            Software::Edgecore(download) => {
                let archives = download.iter().flat_map(|download| &download.archives);
                let archives: Vec<_> = archives
                    .map(|(cpu, (url, sha512))| format!("{cpu} {url} {sha512}"))
                    .collect();
                let version = download.as_ref().map_or("", |download| &download.version);
                script(
                    part(include_str!("../scripts/prepare_edgecore.sh")),
                    &[("version", version), ("archives", &archives.join("\n"))],
                )
            }
        }
    }
}

/// Without the first line, which tells ShellCheck what a part is when it stands alone.
fn part(body: &str) -> &str {
    body.split_once('\n').map_or(body, |(_, rest)| rest)
}
