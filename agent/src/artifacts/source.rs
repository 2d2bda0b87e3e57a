//! The settings that say where an agent gets software.

use std::path::PathBuf;

/// A place that has artifacts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// A mirror on a web server.
    Url(String),
    /// A directory on the agent's machine.
    Folder(PathBuf),
}

/// Where an agent gets software for its own hosts, and as the cluster agent for other sites' hosts.
#[derive(Default)]
pub struct Sources {
    /// keadm's release archives and their checksum files, at `VERSION/FILE` or `FILE`.
    ///
    /// The default is KubeEdge's releases on GitHub.
    pub keadm: Option<Source>,
    /// Image archives for hosts to import.
    pub images: Option<Source>,
    /// The directory in which downloads are kept.
    pub cache: PathBuf,
}
