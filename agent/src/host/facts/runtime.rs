//! A host's container runtimes and CNI configuration, as `runtime.sh` reports them.

use std::fmt;

use muster_messages::job::CgroupDriver;

use crate::host::script::Reply;

/// A container runtime that has a socket on the host.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Runtime {
    pub(crate) kind: RuntimeKind,
    /// The socket's path.
    pub(crate) socket: String,
    /// The cgroup driver in its configuration. `None` if the runtime did not say.
    pub(crate) cgroup_driver: Option<CgroupDriver>,
    /// The state of containerd's CRI plugin. `None` for other runtimes, and without `ctr`.
    pub(crate) cri_status: Option<CriStatus>,
    /// Whether its configuration has changed since it started. Only containerd's is checked.
    pub(crate) needs_restart: bool,
    /// The program that it starts containers with, if that is missing. Only containerd's is checked.
    pub(crate) missing_program: Option<String>,
    /// The image that every pod needs, if it has yet to be pulled. Only containerd's is checked.
    pub(crate) missing_sandbox_image: Option<String>,
}

/// The container runtimes that Muster recognizes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RuntimeKind {
    Crio,
    CriDockerd,
    Containerd,
    /// Docker's own socket, which does not speak CRI.
    Docker,
}

/// The state of containerd's CRI plugin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CriStatus {
    Running,
    Disabled,
    /// The plugin is enabled but did not start.
    Failed,
    /// containerd itself does not answer.
    Unresponsive,
}

/// The CNI configuration that the node's runtime would use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cni {
    /// The path of the configuration file, if there is one.
    pub(crate) file: Option<String>,
    /// The content of that file.
    pub(crate) config: String,
    /// Where the runtime looks for plugins.
    pub(crate) directories: Vec<String>,
    /// The plugins in those directories.
    pub(crate) plugins: Vec<String>,
}

impl Runtime {
    /// Returns whether a CRI endpoint, such as `unix:///run/crio/crio.sock`, is this runtime's.
    pub(crate) fn listens_at(&self, endpoint: &str) -> bool {
        // /var/run is a link to /run.
        endpoint.ends_with(self.socket.trim_start_matches("/var"))
    }

    /// Describes a runtime with nothing known to be wrong.
    pub(crate) fn new(kind: RuntimeKind, socket: &str, driver: Option<CgroupDriver>) -> Self {
        Self {
            kind,
            socket: socket.to_owned(),
            cgroup_driver: driver,
            cri_status: None,
            needs_restart: false,
            missing_program: None,
            missing_sandbox_image: None,
        }
    }

    /// Returns whether this is Docker's own socket, which a kubelet can't use.
    pub(crate) fn is_docker(&self) -> bool {
        self.kind == RuntimeKind::Docker
    }

    /// Returns the cgroup driver that it runs with, or `None` if that can't be told.
    pub(crate) fn active_cgroup_driver(&self) -> Option<CgroupDriver> {
        if self.needs_restart {
            return None;
        }
        self.cgroup_driver
    }

    pub(super) fn read_all(reply: &Reply) -> Vec<Self> {
        let mut runtimes: Vec<_> = reply.all("runtime").filter_map(Self::parse).collect();
        for runtime in &mut runtimes {
            if runtime.kind == RuntimeKind::Containerd {
                runtime.cri_status = reply.get("containerd_cri").map(CriStatus::parse);
                runtime.needs_restart = reply.has("containerd_stale");
                runtime.missing_program = reply.get("containerd_lacks").map(str::to_owned);
                runtime.missing_sandbox_image =
                    reply.get("missing_sandbox_image").map(str::to_owned);
            }
        }
        runtimes
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let kind = RuntimeKind::parse(words.next()?)?;
        let socket = words.next()?;
        let driver = words.next().and_then(|driver| driver.parse().ok());
        Some(Self::new(kind, socket, driver))
    }
}

impl RuntimeKind {
    /// Returns the runtime's name, as scripts and messages write it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Crio => "crio",
            Self::CriDockerd => "cri-dockerd",
            Self::Containerd => "containerd",
            Self::Docker => "docker",
        }
    }

    /// Returns the name of the runtime's systemd service.
    pub(crate) fn unit(self) -> &'static str {
        match self {
            Self::CriDockerd => "cri-docker",
            _ => self.name(),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        [Self::Crio, Self::CriDockerd, Self::Containerd, Self::Docker]
            .into_iter()
            .find(|kind| kind.name() == name)
    }
}

impl fmt::Display for RuntimeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl CriStatus {
    /// Parses the STATUS column of `ctr plugins ls`, or one of the script's own two words.
    fn parse(status: &str) -> Self {
        match status {
            "ok" => Self::Running,
            "disabled" => Self::Disabled,
            "unresponsive" => Self::Unresponsive,
            _ => Self::Failed,
        }
    }
}

impl Cni {
    pub(super) fn read(reply: &Reply) -> Self {
        Self {
            file: reply.get("cni_file").map(str::to_owned),
            config: reply.list("cni_config").join("\n"),
            directories: reply.list("cni_directory"),
            plugins: reply.list("cni_plugin"),
        }
    }
}
