//! What the preparation script would do on a host, as `inspect.sh` reports it.

use muster_render::{Preparation, Software};

use crate::host::Reply;

/// What the preparation would find and change.
#[derive(Debug, Default)]
pub(super) struct Forecast {
    /// `apt` or `dnf`, if the host has either.
    pub(super) manager: Option<String>,
    /// The name of the operating system.
    pub(super) system: String,
    /// Whether `/usr` is read-only, as on image-based systems.
    pub(super) is_read_only: bool,
    pub(super) lacks_certificates: bool,
    /// The packages that dpkg has left half installed.
    pub(super) unfinished: Vec<String>,
    /// The packages to install, apart from Kubernetes and containerd.
    pub(super) packages: Vec<String>,
    pub(super) installs_kubelet: bool,
    pub(super) holds_kubelet: bool,
    /// Whether Muster installed the kubelet that the host has now.
    pub(super) has_own_kubelet: bool,
    pub(super) installs_containerd: bool,
    /// The programs that the host has and that the new packages have too.
    pub(super) programs: Vec<Program>,
    /// The plugins in `/opt/cni/bin` that the package kubernetes-cni would write over.
    pub(super) plugins: Vec<String>,
    pub(super) created_files: Vec<String>,
    pub(super) replaced_files: Vec<String>,
    pub(super) reboots: bool,
    /// Whether the memory cgroup is off, and the script can't turn it on.
    pub(super) lacks_memory_cgroup: bool,
    pub(super) containerd: Containerd,
    /// The services to enable that are masked.
    pub(super) masked: Vec<String>,
    /// The programs to enable that are installed without their systemd unit.
    pub(super) without_unit: Vec<String>,
    pub(super) enforces_selinux: bool,
    pub(super) has_firewalld: bool,
    pub(super) has_ufw: bool,
    /// `None` unless it was asked for, and the host has a package manager.
    pub(super) simulation: Option<Simulation>,
}

/// A program that is already installed.
#[derive(Debug)]
pub(super) struct Program {
    pub(super) name: String,
    pub(super) path: String,
    /// Its version without a `v`, or empty if it does not tell.
    pub(super) version: String,
}

/// The containerd that a host already has.
#[derive(Debug, Default)]
pub(super) struct Containerd {
    /// Why it can't read its configuration.
    pub(super) error: Option<String>,
    pub(super) restarts: bool,
    /// Whether its configuration has `registry.mirrors`, which rules out `hosts.toml` files.
    pub(super) has_inline_mirrors: bool,
    /// The containers that would be running during its restart, as `NAMESPACE/ID`.
    pub(super) containers: Vec<String>,
}

/// The result of installing the packages in a simulation.
#[derive(Debug, Default)]
pub(super) struct Simulation {
    pub(super) status: u32,
    pub(super) output: Vec<String>,
    /// The packages that apt chose, as `NAME=VERSION`.
    pub(super) chosen: Vec<String>,
    /// The chosen containerd, if it is too old.
    pub(super) unsuitable: Option<String>,
    /// The URL of a package or a key that its server does not have.
    pub(super) absent: Option<String>,
}

impl Forecast {
    pub(super) fn read(reply: &Reply) -> Self {
        let optional = |key| reply.get(key).map(str::to_owned);
        let packages = reply.all("packages").flat_map(str::split_whitespace);
        let status = reply.get("status").and_then(|status| status.parse().ok());

        Self {
            manager: optional("manager"),
            system: reply.text("system"),
            is_read_only: reply.has("read_only"),
            lacks_certificates: reply.has("lacks_certificates"),
            unfinished: reply.list("unfinished"),
            packages: packages.map(str::to_owned).collect(),
            installs_kubelet: reply.has("installs_kubelet"),
            holds_kubelet: reply.has("holds"),
            has_own_kubelet: reply.has("own_kubelet"),
            installs_containerd: reply.has("installs_containerd"),
            programs: reply.all("program").filter_map(Program::parse).collect(),
            plugins: reply.list("plugin"),
            created_files: reply.list("creates"),
            replaced_files: reply.list("replaces"),
            reboots: reply.has("reboots"),
            lacks_memory_cgroup: reply.has("lacks_memory_cgroup"),
            containerd: Containerd {
                error: optional("containerd_error"),
                restarts: reply.has("restarts_containerd"),
                has_inline_mirrors: reply.has("inline_mirrors"),
                containers: reply.list("container"),
            },
            masked: reply.list("masked"),
            without_unit: reply.list("lacks_unit"),
            enforces_selinux: reply.has("selinux"),
            has_firewalld: reply.has("firewalld"),
            has_ufw: reply.has("ufw"),
            simulation: status.map(|status| Simulation {
                status,
                output: reply.list("output"),
                chosen: reply.list("chosen"),
                unsuitable: optional("unsuitable"),
                absent: optional("absent"),
            }),
        }
    }

    /// Returns those of the programs whose version is not the one to install.
    pub(super) fn other_versions(&self, preparation: &Preparation) -> Vec<&Program> {
        let is_wanted = |program: &Program| match &preparation.software {
            Software::Kubelet(version) => program.version == *version,
            Software::Edgecore(_) => false,
        };
        self.programs
            .iter()
            .filter(|found| !is_wanted(found))
            .collect()
    }

    /// Returns whether any package is to be installed.
    pub(super) fn needs_packages(&self) -> bool {
        self.installs_kubelet || self.installs_containerd || !self.packages.is_empty()
    }
}

impl Program {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ').map(str::to_owned);
        Some(Self {
            name: words.next()?,
            path: words.next()?,
            version: words.next().unwrap_or_default(),
        })
    }

    /// Returns whether a package replaces it. Any other stays, and comes first in the `PATH`.
    pub(super) fn is_in_package_directory(&self) -> bool {
        let directory = self.path.rsplit_once('/').map(|(directory, _)| directory);
        matches!(directory, Some("/usr/bin" | "/bin" | "/usr/sbin" | "/sbin"))
    }
}
