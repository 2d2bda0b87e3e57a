//! Nodes that run an older version of Kubernetes, and a site behind NAT that has them.

use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::support::{
    Cluster, Deployment, Host, Muster, Process, Run, Site, lab, lab_file, mirror, serve, wait_for,
};

/// The version of the lab's control planes.
pub(crate) const TARGET: &str = "v1.34.3";
pub(crate) const OLD_MINOR: &str = "v1.33.4";
pub(crate) const OLD_PATCH: &str = "v1.34.0";

/// What the kubelet in the mirror's `kubernetes/crashing` logs before it exits.
pub(crate) const CRASH_MESSAGE: &str = "this kubelet always crashes";

/// How a host has installed its kubelet and kubeadm.
#[derive(Clone, Copy)]
pub(crate) enum Install {
    /// In `/usr/bin`, where no package owns them.
    Binaries,
    /// As held packages, with an apt source for their minor version.
    Packages,
}

/// Boots a host that has not joined. `more_flags` are further flags of `lab host`.
pub(crate) fn boot(name: &str, version: &str, install: Install, more_flags: &[&str]) -> Host {
    let mut flags = vec!["--kubernetes", version];
    if let Install::Packages = install {
        flags.push("--packages");
    }
    flags.extend(more_flags);
    Host::with_flags(name, &flags)
}

/// Returns the flags with which an upgrade gets binaries and packages from the lab's mirror.
pub(crate) fn source_flags() -> String {
    flags_for(&format!("{}/kubernetes", mirror()))
}

/// Returns the flags for a mirror with the directories `release` and `packages`.
pub(crate) fn flags_for(url: &str) -> String {
    format!("--kubernetes-from {url}/release --package-mirror {url}/packages")
}

/// A copy of the mirror on a port that sites can reach. In a debug build, a download through the
/// cluster agent would take longer than the rest of a test.
pub(crate) struct OpenMirror {
    pub(crate) url: String,
    _server: Process,
}

impl OpenMirror {
    pub(crate) fn start() -> Self {
        mirror();
        let mut python = Command::new("python3");
        python.args(["-um", "http.server", "--bind", "10.77.0.1", "0"]);
        let server = Process::start(python.current_dir(lab_file("mirror")));

        let url = wait_for("the server listens", || {
            let log = server.stdout();
            Some(log.split_once('(')?.1.split_once("/)")?.0.to_owned())
        });
        Self {
            url: format!("{url}/kubernetes"),
            _server: server,
        }
    }
}

/// Returns the version that a Node reports.
pub(crate) fn kubelet_version(cluster: &Cluster, node: &str) -> String {
    cluster.kubectl(&format!(
        "get node {node} -o jsonpath={{.status.nodeInfo.kubeletVersion}}"
    ))
}

/// A cluster, a service with its cluster agent, and one site behind NAT that can't reach the mirror.
pub(crate) struct Shop {
    /// The name of the site.
    pub(crate) name: String,
    pub(crate) site: Site,
    /// An admin of the service.
    pub(crate) operator: Muster,
    _services: [(Process, Muster); 2],
    pub(crate) deployment: Deployment,
    pub(crate) cluster: Cluster,
    next_octet: AtomicU8,
}

impl Shop {
    /// Starts everything but the nodes. Each test needs its own `name`.
    pub(crate) fn open(name: &str) -> Self {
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
    pub(crate) fn boot(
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
    pub(crate) fn join(&self, nodes: &[(&str, &str, Install)]) -> Vec<Host> {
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
    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.operator.run(arguments)
    }

    /// Starts `muster` as an admin.
    pub(crate) fn start(&self, arguments: &str) -> Process {
        self.operator.start(arguments)
    }

    /// Cuts the site off, or connects it again. `state` is `down` or `up`.
    pub(crate) fn link(&self, state: &str) {
        lab(&["link", &format!("site:{}", self.name), state]);
    }
}
