//! keadm's release archives, each fetched and verified once however many hosts need it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_fetch::{Hasher, SHA256, SHA512};
use muster_messages::cluster_op::Software;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::KeadmVersion;
use tempfile::NamedTempFile;
use tokio::fs;

use super::fetches::Fetches;
use super::keadm_mirror::{archive_name, checksum_name, read_sha512};
use super::paths::persist;
use super::relay;
use super::source::Source;
use crate::runtime::{Claim, run_blocking};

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

/// The releases that an agent has fetched, from any source.
pub(super) struct KeadmCache {
    default_source: Source,
    root: PathBuf,
    fetches: Fetches<Release>,
}

impl KeadmCache {
    pub(super) fn new(default_source: Source, root: PathBuf) -> Self {
        Self {
            default_source,
            root,
            fetches: Fetches::default(),
        }
    }

    /// Returns whether [`Self::get`] has already fetched and verified this release.
    pub(super) fn has(&self, mirror: Option<&str>, version: &KeadmVersion, arch: &str) -> bool {
        let archive = self.fetch_of(mirror, version, arch).archive_path();
        self.fetches.has_fetched(&archive)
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
        let fetch = self.fetch_of(mirror, version, arch);
        let archive = fetch.archive_path();
        self.fetches.get(&archive, |_| true, fetch.run(relay)).await
    }

    fn fetch_of<'a>(
        &self,
        mirror: Option<&str>,
        version: &'a KeadmVersion,
        arch: &'a str,
    ) -> Fetch<'a> {
        let source = self.default_source.unless_given(mirror);
        Fetch {
            directory: source.directory_in(&self.root),
            source,
            version,
            arch,
            name: archive_name(version, arch),
        }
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
                let relayed = self.fetch_through_relay(claim).await;
                relayed.map_err(|relayed| relay::failed_too(&direct.message, relayed))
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
        for (file, path) in [
            (archive, self.archive_path()),
            (checksum, self.checksum_path()),
        ] {
            let persisted = persist(file, path).await;
            persisted.map_err(|error| self.unwritable(&error))?;
        }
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

    /// Copies `VERSION/NAME`, or else `NAME`, to a temporary file in the cache.
    ///
    /// If both fail, the error is that of the first.
    async fn copy_from_source(&self, name: &str) -> Result<NamedTempFile, Failure> {
        let versioned = format!("{}/{name}", self.version);
        match self.source.copy(&versioned, &self.directory).await {
            Ok(file) => Ok(file),
            Err(first) => {
                let second = self.source.copy(name, &self.directory).await;
                second.map_err(|_| self.unavailable(first.cause))
            }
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
