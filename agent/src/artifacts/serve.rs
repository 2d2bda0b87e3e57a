//! The cluster agent's side of the relay: lists its artifacts to sites, and sends them in pieces.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use muster_messages::cluster_op::{Artifact, Freshness, Piece, Software, SourceFile};
use muster_messages::failure::{Code, Failure};
use muster_messages::value::KeadmVersion;
use muster_messages::wire::sha256_hex;

use super::keadm_mirror::{ARCHITECTURES, checksum_name};
use super::paths::file_name;
use super::{ArtifactStore, JobSources};
use crate::runtime::{run_blocking, unsupported};

/// The size of a piece. A link of 100 kbit/s carries one before the request times out.
const PIECE_BYTES: usize = 256 * 1024;

/// A file that a site may fetch.
struct Offer {
    path: PathBuf,
    sha256: String,
}

impl ArtifactStore {
    /// Fetches some software if need be, and returns its artifacts. Sites may then request them.
    pub(crate) async fn listing(
        &self,
        mirror: Option<&str>,
        software: &Software,
    ) -> Result<Vec<Artifact>, Failure> {
        let offers = match software {
            Software::Images(arch) => self.image_offers(arch).await?,
            Software::Keadm(version, arch) => self.keadm_offers(mirror, version, arch).await?,
        };

        let mut offered = self.offered.lock();
        let mut artifacts = Vec::new();
        for Offer { path, sha256 } in offers {
            artifacts.push(Artifact {
                name: file_name(&path),
                sha256: sha256.clone(),
            });
            offered.insert(sha256, path);
        }
        Ok(artifacts)
    }

    /// Returns the piece at `offset` of the artifact that has this SHA-256.
    pub(crate) async fn piece(
        &self,
        mirror: Option<&str>,
        software: &Software,
        sha256: &str,
        offset: u64,
    ) -> Result<Piece, Failure> {
        if let Some(piece) = self.read_offered(sha256, offset).await {
            return Ok(piece);
        }

        // The site may have its listing from another agent, or from before a restart.
        self.listing(mirror, software).await?;
        self.read_offered(sha256, offset).await.ok_or_else(lost)
    }

    /// Fetches a file from the job's source if need be, and returns it as an artifact.
    pub(crate) async fn find_file(
        &self,
        sources: JobSources<'_>,
        file: &SourceFile,
        freshness: &Freshness,
    ) -> Result<Artifact, Failure> {
        let cached = self.kubernetes.get(sources, file, freshness, None).await?;
        Ok(Artifact {
            name: file_name(&cached.path),
            sha256: cached.sha256.clone(),
        })
    }

    /// Returns the piece at `offset` of a file from the job's source, which must have this SHA-256.
    pub(crate) async fn read_file(
        &self,
        sources: JobSources<'_>,
        file: &SourceFile,
        sha256: String,
        offset: u64,
    ) -> Result<Piece, Failure> {
        let freshness = Freshness::Sha256(sha256);
        let cached = self.kubernetes.get(sources, file, &freshness, None).await?;

        let piece = run_blocking(move || read_piece(&cached.path, offset));
        piece.await.map_err(|_| lost())
    }

    async fn read_offered(&self, sha256: &str, offset: u64) -> Option<Piece> {
        let path = self.offered.lock().get(sha256).cloned()?;
        run_blocking(move || read_piece(&path, offset)).await.ok()
    }

    async fn image_offers(&self, arch: &str) -> Result<Vec<Offer>, Failure> {
        let archives = self.images(None, arch).await?;
        let offers = archives.iter().map(|archive| Offer {
            path: archive.path.clone(),
            sha256: archive.sha256.clone(),
        });
        Ok(offers.collect())
    }

    /// Returns a release's archive, followed by its checksum file.
    async fn keadm_offers(
        &self,
        mirror: Option<&str>,
        version: &KeadmVersion,
        arch: &str,
    ) -> Result<Vec<Offer>, Failure> {
        // The site supplies `arch`, which becomes part of a path and of a URL.
        if !ARCHITECTURES.contains(&arch) {
            return Err(unsupported());
        }
        let release = self.keadm.get(mirror, version, arch, None).await?;
        let archive = Offer {
            path: release.archive.clone(),
            sha256: release.archive_sha256.clone(),
        };

        let path = archive
            .path
            .with_file_name(checksum_name(&file_name(&archive.path)));
        let checksum_file = run_blocking(move || {
            let content = muster_fetch::read_small(&path).unwrap_or_default();
            let sha256 = sha256_hex(&content);
            Offer { path, sha256 }
        });
        Ok(vec![archive, checksum_file.await])
    }
}

fn lost() -> Failure {
    Failure::new(
        Code::TRANSFER_LOST,
        "the cluster agent no longer has that file",
        "run the job again",
    )
}

/// Reads the piece of a file that starts at `offset`. It blocks.
fn read_piece(path: &Path, offset: u64) -> io::Result<Piece> {
    let file = File::open(path)?;
    let mut bytes = vec![0; PIECE_BYTES];
    let length = file.read_at(&mut bytes, offset)?;
    bytes.truncate(length);

    let total = file.metadata()?.len();
    Ok(Piece { bytes, total })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifacts::Sources;
    use crate::artifacts::testing::run_off_thread;

    #[test]
    fn a_piece_is_read_without_blocking() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; PIECE_BYTES + 3]).unwrap();
        let store = ArtifactStore::new(Sources::default(), None, false);
        store
            .offered
            .lock()
            .insert("digest".to_owned(), file.path().to_owned());

        let software = Software::Images("arm64".to_owned());
        let piece_at = |offset| run_off_thread(store.piece(None, &software, "digest", offset));

        let first = piece_at(0).unwrap();
        assert_eq!(first.bytes.len(), PIECE_BYTES);
        assert_eq!(first.total, PIECE_BYTES as u64 + 3);
        assert_eq!(piece_at(PIECE_BYTES as u64).unwrap().bytes, [7; 3]);
    }
}
