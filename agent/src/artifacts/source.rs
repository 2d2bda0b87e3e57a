//! Where an agent gets software, and how it copies a file from there.

use std::io;
use std::path::{Path, PathBuf};

use muster_messages::failure::describe;
use muster_messages::wire::sha256_hex;
use tempfile::NamedTempFile;

use crate::runtime::run_blocking;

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

/// Why a file could not be copied from a source.
pub(super) struct CopyError {
    pub(super) cause: String,
    /// Whether the source has said that it lacks the file. Otherwise it may be out of reach.
    pub(super) is_not_found: bool,
}

impl Source {
    /// Returns the job's `mirror` as a source, or this one if the job has none.
    pub(super) fn unless_given(&self, mirror: Option<&str>) -> Self {
        mirror.map_or_else(|| self.clone(), |url| Self::Url(url.to_owned()))
    }

    /// Returns this source's directory in a cache, so that one job's mirror can't supply another job.
    pub(super) fn directory_in(&self, cache: &Path) -> PathBuf {
        let location = match self {
            Self::Url(url) => url.as_bytes(),
            Self::Folder(path) => path.as_os_str().as_encoded_bytes(),
        };
        cache.join(&sha256_hex(location)[..16])
    }

    /// Copies the file at `path` below this source to a temporary file in `directory`.
    pub(super) async fn copy(
        &self,
        path: &str,
        directory: &Path,
    ) -> Result<NamedTempFile, CopyError> {
        match self {
            Self::Url(base) => {
                let url = muster_fetch::below(base, path);
                let downloaded = muster_fetch::download(&url, directory).await;
                downloaded.map_err(|error| CopyError {
                    cause: describe(&error),
                    is_not_found: error.is_not_found(),
                })
            }
            Self::Folder(base) => {
                let path = base.join(path);
                let copied = copy_to_temp_file(&path, directory).await;
                copied.map_err(|error| CopyError {
                    cause: format!("could not read {}: {error}", path.display()),
                    is_not_found: error.kind() == io::ErrorKind::NotFound,
                })
            }
        }
    }
}

async fn copy_to_temp_file(path: &Path, directory: &Path) -> io::Result<NamedTempFile> {
    let path = path.to_owned();
    let directory = directory.to_owned();

    run_blocking(move || {
        let copy = NamedTempFile::new_in(directory)?;
        std::fs::copy(path, copy.path())?;
        Ok(copy)
    })
    .await
}
