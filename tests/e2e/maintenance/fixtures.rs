//! Nodes that run an older version of Kubernetes, and a site behind NAT that has them.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::support::{Cluster, Deployment, Host, Muster, Process, Run, Site, lab, mirror, serve};

/// The version of the lab's control planes.
pub(super) const TARGET: &str = "v1.34.3";
pub(super) const OLD_MINOR: &str = "v1.33.4";
pub(super) const OLD_PATCH: &str = "v1.34.0";

/// What the kubelet in the mirror's `kubernetes/crashing` logs before it exits.
pub(super) const CRASH_MESSAGE: &str = "this kubelet always crashes";

/// How a host has installed its kubelet and kubeadm.
#[derive(Clone, Copy)]
pub(super) enum Install {
    /// In `/usr/bin`, where no package owns them.
    Binaries,
    /// As held packages, with an apt source for their minor version.
    Packages,
}

/// Boots a host that has not joined. `more_flags` are further flags of `lab host`.
pub(super) fn boot(name: &str, version: &str, install: Install, more_flags: &[&str]) -> Host {
    let mut flags = vec!["--kubernetes", version];
    if let Install::Packages = install {
        flags.push("--packages");
    }
    flags.extend(more_flags);
    Host::with_flags(name, &flags)
}

/// Returns the flags with which an upgrade gets binaries and packages from the lab's mirror.
pub(super) fn source_flags() -> String {
    flags_for(&format!("{}/kubernetes", mirror()))
}

/// Returns the flags for a mirror with the directories `release` and `packages`.
pub(super) fn flags_for(url: &str) -> String {
    format!("--kubernetes-from {url}/release --package-mirror {url}/packages")
}

/// Returns the version that a Node reports.
pub(super) fn kubelet_version(cluster: &Cluster, node: &str) -> String {
    cluster.kubectl(&format!(
        "get node {node} -o jsonpath={{.status.nodeInfo.kubeletVersion}}"
    ))
}

/// A cluster, a service with its cluster agent, and one site behind NAT that can't reach the mirror.
pub(super) struct Shop {
    /// The name of the site.
    pub(super) name: String,
    pub(super) site: Site,
    /// An admin of the service.
    pub(super) operator: Muster,
    _services: [(Process, Muster); 2],
    pub(super) deployment: Deployment,
    pub(super) cluster: Cluster,
    next_octet: AtomicU8,
}

impl Shop {
    /// Starts everything but the nodes. Each test needs its own `name`.
    pub(super) fn open(name: &str) -> Self {
        let cluster = Cluster::own(name);
        let deployment = Deployment::start();
        let coordinator = deployment.coordinator();
        let cluster_agent = serve(
            &deployment.enroll("--cluster prod"),
            &format!("agent --kubeconfig {}", cluster.kubeconfig),
        );
        let site = Site::start(&deployment, name);
        deployment.wait_for_agents(2);

        Self {
            name: name.to_owned(),
            site,
            operator: deployment.operator(),
            _services: [coordinator, cluster_agent],
            deployment,
            cluster,
            next_octet: AtomicU8::new(10),
        }
    }

    /// Boots a host at the site. `more_flags` are further flags of `lab host`.
    pub(super) fn boot(
        &self,
        name: &str,
        version: &str,
        install: Install,
        more_flags: &[&str],
    ) -> Host {
        let octet = self.next_octet.fetch_add(1, Ordering::Relaxed);
        let place = format!("{}:{octet}", self.name);
        boot(
            name,
            version,
            install,
            &[&["--at", &place], more_flags].concat(),
        )
    }

    /// Boots a host for each name and version, and joins them all.
    pub(super) fn join(&self, nodes: &[(&str, &str, Install)]) -> Vec<Host> {
        let hosts: Vec<_> = nodes
            .iter()
            .map(|&(name, version, install)| self.boot(name, version, install, &[]))
            .collect();

        let arguments: Vec<_> = hosts.iter().map(Host::arg).collect();
        let join = format!("join --site {} {}", self.name, arguments.join(" "));
        self.run(&join).exits(0);
        hosts
    }

    /// Runs `muster` as an admin.
    pub(super) fn run(&self, arguments: &str) -> Run {
        self.operator.run(arguments)
    }

    /// Starts `muster` as an admin.
    pub(super) fn start(&self, arguments: &str) -> Process {
        self.operator.start(arguments)
    }

    /// Cuts the site off, or connects it again. `state` is `down` or `up`.
    pub(super) fn link(&self, state: &str) {
        lab(&["link", &format!("site:{}", self.name), state]);
    }
}
