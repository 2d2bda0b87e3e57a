//! keadm's release archives, each fetched and verified once however many hosts need it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_fetch::{Hasher, SHA256, SHA512};
use muster_messages::cluster_op::Software;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::KeadmVersion;
use muster_messages::wire::sha256_hex;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::fs;

use super::keadm_mirror::{self, archive_name, checksum_name, read_sha512};
use super::paths::exists;
use super::relay;
use super::source::Source;
use crate::runtime::{Claim, run_blocking};

/// How long a failure is reused, so that the hosts that waited for a fetch do not each repeat it.
const FAILURE_TTL: Duration = Duration::from_secs(1);

/// A verified archive of keadm in the cache.
pub(crate) struct Release {
    pub(crate) archive: PathBuf,
    /// The archive's size in bytes.
    pub(crate) size: u64,
    pub(crate) archive_sha256: String,
    /// keadm's path inside the archive.
    pub(crate) member: String,
    /// The SHA-256 of keadm itself.
    pub(crate) sha256: String,
}

/// The result of the last fetch of one archive.
#[derive(Default)]
enum LastFetch {
    #[default]
    Never,
    Succeeded(Arc<Release>),
    Failed {
        at: Instant,
        failure: Failure,
    },
}

/// The releases that an agent has fetched, from any source.
pub(super) struct KeadmCache {
    default_source: Source,
    root: PathBuf,
    /// By the archive's path. Each inner lock is held while that archive is fetched.
    fetches: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<LastFetch>>>>,
}

impl KeadmCache {
    pub(super) fn new(default_source: Source, root: PathBuf) -> Self {
        Self {
            default_source,
            root,
            fetches: Mutex::default(),
        }
    }

    /// Returns a release from the cache, or fetches it from `mirror` or the default source.
    ///
    /// If that fails and there is a `relay` claim, the cluster agent is asked for the release.
    pub(super) async fn get(
        &self,
        mirror: Option<&str>,
        version: &KeadmVersion,
        arch: &str,
        relay: Option<&Claim>,
    ) -> Result<Arc<Release>, Failure> {
        let source = match mirror {
            Some(url) => Source::Url(url.to_owned()),
            None => self.default_source.clone(),
        };
        let fetch = Fetch {
            directory: self.directory_for(&source),
            source,
            version,
            arch,
            name: archive_name(version, arch),
        };

        let entry = self.entry(fetch.archive_path());
        let mut last = entry.lock().await;
        match &*last {
            LastFetch::Succeeded(release) if exists(&release.archive).await => {
                return Ok(release.clone());
            }
            LastFetch::Failed { at, failure } if at.elapsed() < FAILURE_TTL => {
                return Err(failure.clone());
            }
            _ => {}
        }

        let result = fetch.run(relay).await.map(Arc::new);
        *last = match result.clone() {
            Ok(release) => LastFetch::Succeeded(release),
            Err(failure) => LastFetch::Failed {
                at: Instant::now(),
                failure,
            },
        };
        result
    }

    /// Returns a source's own directory, so that one job's mirror can't supply another job's keadm.
    fn directory_for(&self, source: &Source) -> PathBuf {
        let location = match source {
            Source::Url(url) => url.as_bytes(),
            Source::Folder(path) => path.as_os_str().as_encoded_bytes(),
        };
        self.root.join(&sha256_hex(location)[..16])
    }

    fn entry(&self, archive: PathBuf) -> Arc<tokio::sync::Mutex<LastFetch>> {
        self.fetches.lock().entry(archive).or_default().clone()
    }
}

/// One fetch of an archive and its checksum file.
struct Fetch<'a> {
    source: Source,
    version: &'a KeadmVersion,
    arch: &'a str,
    /// The archive's file name.
    name: String,
    /// Where in the cache the two files go.
    directory: PathBuf,
}

impl Fetch<'_> {
    fn archive_path(&self) -> PathBuf {
        self.directory.join(&self.name)
    }

    fn checksum_path(&self) -> PathBuf {
        self.directory.join(checksum_name(&self.name))
    }

    /// Fetches from the source, or through the cluster agent if the source is unavailable.
    async fn run(&self, relay: Option<&Claim>) -> Result<Release, Failure> {
        match (self.fetch_from_source().await, relay) {
            (Err(direct), Some(claim)) if direct.code == Code::KEADM_DOWNLOAD => {
                self.fetch_through_relay(claim).await.map_err(|relayed| {
                    let message = format!(
                        "{}; the download through the cluster agent failed too: {}",
                        direct.message, relayed.message
                    );
                    Failure::new(relayed.code, message, relayed.fix)
                })
            }
            (result, _) => result,
        }
    }

    async fn fetch_from_source(&self) -> Result<Release, Failure> {
        // A published release never changes, but a directory may have since the agent last ran.
        if matches!(self.source, Source::Url(_))
            && let Ok(release) = self.verify_cached().await
        {
            return Ok(release);
        }

        let created = fs::create_dir_all(&self.directory).await;
        created.map_err(|error| self.unwritable(&error))?;
        let checksum = self.copy_from_source(&checksum_name(&self.name)).await?;
        let archive = self.copy_from_source(&self.name).await?;

        let mut release = self.verify(archive.path(), checksum.path()).await?;
        release.archive = self.archive_path();
        self.persist(archive, self.archive_path()).await?;
        self.persist(checksum, self.checksum_path()).await?;
        Ok(release)
    }

    async fn fetch_through_relay(&self, claim: &Claim) -> Result<Release, Failure> {
        let software = Software::Keadm(self.version.clone(), self.arch.to_owned());
        let artifacts = relay::list(claim, &software).await?;

        // The cluster agent lists the archive first, and then its checksum file.
        let paths = [self.archive_path(), self.checksum_path()];
        for (artifact, path) in artifacts.iter().zip(&paths) {
            relay::fetch(claim, &software, artifact, path).await?;
        }
        self.verify_cached().await
    }

    /// Copies one file of the release to a temporary file in the cache.
    async fn copy_from_source(&self, name: &str) -> Result<NamedTempFile, Failure> {
        match &self.source {
            Source::Url(mirror) => {
                match keadm_mirror::download(mirror, self.version, name, &self.directory).await {
                    Ok(download) => Ok(download.file),
                    Err(error) => Err(self.unavailable(describe(&error))),
                }
            }
            Source::Folder(source) => {
                let mut path = source.join(&**self.version).join(name);
                if !exists(&path).await {
                    path = source.join(name);
                }
                copy_to_temp_file(&path, &self.directory)
                    .await
                    .map_err(|error| {
                        self.unavailable(format!("could not read {}: {error}", path.display()))
                    })
            }
        }
    }

    async fn persist(&self, file: NamedTempFile, path: PathBuf) -> Result<(), Failure> {
        match run_blocking(move || file.persist(path)).await {
            Ok(_) => Ok(()),
            Err(failed) => Err(self.unwritable(&failed.error)),
        }
    }

    async fn verify_cached(&self) -> Result<Release, Failure> {
        self.verify(&self.archive_path(), &self.checksum_path())
            .await
    }

    async fn verify(&self, archive: &Path, checksum_file: &Path) -> Result<Release, Failure> {
        let archive = archive.to_owned();
        let checksum_file = checksum_file.to_owned();

        let release = run_blocking(move || read_release(archive, &checksum_file)).await;
        release.map_err(|cause| {
            Failure::new(
                Code::KEADM_CHECKSUM,
                format!("{} can't be used: {cause}", self.name),
                "replace the archive and its checksum file with the originals from the KubeEdge \
                 release",
            )
        })
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        self.unavailable(format!(
            "could not write to {}: {error}",
            self.directory.display()
        ))
    }

    fn unavailable(&self, cause: String) -> Failure {
        let fix = format!(
            "check the version, or set --keadm-from to a directory or URL that has {} and its \
             checksum file",
            self.name
        );
        Failure::new(Code::KEADM_DOWNLOAD, cause, fix)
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

/// Verifies an archive against its checksum file, and finds keadm in it. It blocks.
fn read_release(archive: PathBuf, checksum_file: &Path) -> io::Result<Release> {
    if Hasher::of_file(&SHA512, &archive)? != read_sha512(checksum_file)? {
        return Err(io::Error::other(
            "its SHA-512 does not match its checksum file",
        ));
    }

    let mut keadm = Hasher::new(&SHA256);
    let member = muster_fetch::read_member(&archive, "keadm/keadm", &mut keadm)?;
    Ok(Release {
        size: archive.metadata()?.len(),
        archive_sha256: Hasher::of_file(&SHA256, &archive)?,
        archive,
        member: member.to_string_lossy().into_owned(),
        sha256: keadm.hex(),
    })
}
