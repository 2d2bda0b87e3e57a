//! keadm's release archives, each fetched and verified once however many hosts ask.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use std::time::{Duration, Instant};

use muster_fetch::{Hasher, SHA256, SHA512};
use muster_messages::cluster_op::{Artifact, ClusterOp, Software};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::KeadmVersion;
use muster_messages::wire::sha256_hex;
use tempfile::NamedTempFile;

use super::keadm_mirror::{self, archive_name, checksum_name, expected_sha512};
use super::{Source, relay};
use crate::runtime::Claim;

/// The hosts that waited for a fetch share its failure, instead of each trying in turn.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);

/// A verified archive in the cache.
pub(crate) struct Release {
    pub(crate) archive: PathBuf,
    pub(crate) size: u64,
    pub(crate) archive_sha256: String,
    /// keadm's path inside the archive.
    pub(crate) member: String,
    /// Of keadm itself.
    pub(crate) sha256: String,
}

type Fetched = Option<(Instant, Result<Arc<Release>, Failure>)>;

pub(crate) struct KeadmCache {
    default_source: Source,
    folder: PathBuf,
    fetches: Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<Fetched>>>>,
}

impl KeadmCache {
    pub(crate) fn new(default_source: Source, folder: PathBuf) -> Self {
        Self {
            default_source,
            folder,
            fetches: Mutex::default(),
        }
    }

    /// With a `relay`, what can't be downloaded is asked of head office under that claim.
    pub(crate) async fn get(
        &self,
        mirror: Option<&str>,
        version: &KeadmVersion,
        arch: &str,
        relay: Option<&Claim>,
    ) -> Result<Arc<Release>, Failure> {
        let source = mirror.map_or_else(
            || self.default_source.clone(),
            |url| Source::Url(url.to_owned()),
        );
        let origin = match &source {
            Source::Url(url) => url.as_bytes(),
            Source::Folder(path) => path.as_os_str().as_encoded_bytes(),
        };
        // Each source has its own folder, so that one job's mirror can't supply another job's keadm.
        let folder = self.folder.join("keadm").join(&sha256_hex(origin)[..16]);
        let fetch = Fetch {
            source,
            version,
            name: archive_name(version, arch),
            folder,
        };

        let key = fetch.folder.join(&fetch.name);
        let cell = self.fetches.lock().entry(key).or_default().clone();
        let mut fetched = cell.lock().await;
        match &*fetched {
            Some((_, Ok(release))) if release.archive.exists() => Ok(release.clone()),
            Some((at, Err(failure))) if at.elapsed() < FAILURE_MEMORY => Err(failure.clone()),
            _ => {
                let result = match (fetch.run().await, relay) {
                    (Err(own), Some(claim)) if own.code == Code::KEADM_DOWNLOAD => {
                        fetch.relayed(claim, arch).await.map_err(|other| {
                            Failure::new(
                                other.code,
                                format!("{}; and from head office: {}", own.message, other.message),
                                other.fix,
                            )
                        })
                    }
                    (result, _) => result,
                };
                let result = result.map(Arc::new);
                fetched.insert((Instant::now(), result)).1.clone()
            }
        }
    }
}

struct Fetch<'a> {
    source: Source,
    version: &'a KeadmVersion,
    name: String,
    folder: PathBuf,
}

impl Fetch<'_> {
    async fn run(&self) -> Result<Release, Failure> {
        let (checksum_name, archive) = (checksum_name(&self.name), self.folder.join(&self.name));
        let checksum = self.folder.join(&checksum_name);
        // A published release never changes, but a folder's may have since the agent last ran.
        if matches!(self.source, Source::Url(_))
            && let Ok(release) = verify(archive.clone(), checksum.clone()).await
        {
            return Ok(release);
        }
        let not_cached = |error: io::Error| {
            self.unavailable(format!(
                "could not write to {}: {error}",
                self.folder.display()
            ))
        };
        std::fs::create_dir_all(&self.folder).map_err(not_cached)?;
        let (new_checksum, new_archive) = (
            self.copy(&checksum_name).await?,
            self.copy(&self.name).await?,
        );
        let release = verify(new_archive.path().into(), new_checksum.path().into())
            .await
            .map_err(|cause| self.unusable(&cause))?;
        new_archive
            .persist(&archive)
            .and_then(|_| new_checksum.persist(checksum))
            .map_err(|failed| not_cached(failed.error))?;
        Ok(Release { archive, ..release })
    }

    async fn relayed(&self, claim: &Claim, arch: &str) -> Result<Release, Failure> {
        let software = Software::Keadm(self.version.clone(), arch.to_owned());
        let offered: Vec<Artifact> =
            relay::ask(claim, ClusterOp::Listing(software.clone())).await?;
        let [archive, checksum] =
            [self.name.clone(), checksum_name(&self.name)].map(|name| self.folder.join(name));
        for (artifact, path) in offered.iter().zip([&archive, &checksum]) {
            relay::fetch(claim, &software, artifact, path).await?;
        }
        verify(archive, checksum)
            .await
            .map_err(|cause| self.unusable(&cause))
    }

    fn unusable(&self, cause: &io::Error) -> Failure {
        let fix = "replace the archive and its checksum file with those of KubeEdge's release";
        Failure::new(
            Code::KEADM_CHECKSUM,
            format!("{} can't be used: {cause}", self.name),
            fix,
        )
    }

    async fn copy(&self, name: &str) -> Result<NamedTempFile, Failure> {
        match &self.source {
            Source::Url(base) => {
                let found = keadm_mirror::download(base, self.version, name, &self.folder).await;
                found
                    .map(|(file, _)| file)
                    .map_err(|error| self.unavailable(describe(&error)))
            }
            Source::Folder(base) => {
                let path = Some(base.join(&**self.version).join(name))
                    .filter(|path| path.exists())
                    .unwrap_or(base.join(name));
                let copied = async {
                    let file = NamedTempFile::new_in(&self.folder)?;
                    tokio::fs::copy(&path, file.path()).await.map(|_| file)
                };
                copied.await.map_err(|error| {
                    self.unavailable(format!("could not read {}: {error}", path.display()))
                })
            }
        }
    }

    fn unavailable(&self, cause: String) -> Failure {
        let fix = format!(
            "check the version, or give --keadm-from a folder or URL that has {} and its checksum file",
            self.name
        );
        Failure::new(Code::KEADM_DOWNLOAD, cause, fix)
    }
}

async fn verify(archive: PathBuf, checksum: PathBuf) -> io::Result<Release> {
    tokio::task::spawn_blocking(move || {
        if Hasher::of_file(&SHA512, &archive)? != expected_sha512(&checksum)? {
            return Err(io::Error::other(
                "its SHA-512 is not the one in its checksum file",
            ));
        }
        let archive_sha256 = Hasher::of_file(&SHA256, &archive)?;
        let mut keadm = Hasher::new(&SHA256);
        let member = muster_fetch::read_member(&archive, "keadm/keadm", &mut keadm)?
            .to_string_lossy()
            .into_owned();
        Ok(Release {
            size: archive.metadata()?.len(),
            archive,
            archive_sha256,
            member,
            sha256: keadm.hex(),
        })
    })
    .await?
}
