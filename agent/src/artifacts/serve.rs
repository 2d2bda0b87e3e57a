//! Head office's side of the relay.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use muster_messages::cluster_op::{Artifact, Piece, Software};
use muster_messages::failure::{Code, Failure};
use muster_messages::wire::sha256_hex;

use super::ArtifactStore;
use super::image_directory::file_name;
use super::keadm_mirror::{CPUS, checksum_name};

/// A link of 100 kbit/s carries one before its asker gives up.
const PIECE_BYTES: usize = 256 * 1024;

impl ArtifactStore {
    async fn files(
        &self,
        mirror: Option<&str>,
        software: &Software,
    ) -> Result<Vec<(PathBuf, String)>, Failure> {
        match software {
            Software::Images(arch) => Ok(self
                .images(None, arch)
                .await?
                .iter()
                .map(|one| (one.path.clone(), one.sha256.clone()))
                .collect()),
            Software::Keadm(version, arch) => {
                let arch = CPUS
                    .into_iter()
                    .find(|known| known == arch)
                    .ok_or_else(crate::runtime::unsupported)?;
                let release = self.keadm.get(mirror, version, arch, None).await?;
                let checksum = release
                    .archive
                    .with_file_name(checksum_name(&file_name(&release.archive)));
                let of_checksum =
                    sha256_hex(&muster_fetch::read_small(&checksum).unwrap_or_default());
                Ok(vec![
                    (release.archive.clone(), release.archive_sha256.clone()),
                    (checksum, of_checksum),
                ])
            }
        }
    }

    pub(crate) async fn listing(
        &self,
        mirror: Option<&str>,
        software: &Software,
    ) -> Result<Vec<Artifact>, Failure> {
        let files = self.files(mirror, software).await?;
        self.offered.lock().extend(
            files
                .iter()
                .map(|(path, sha256)| (sha256.clone(), path.clone())),
        );
        Ok(files
            .into_iter()
            .map(|(path, sha256)| Artifact {
                name: file_name(&path),
                sha256,
            })
            .collect())
    }

    pub(crate) async fn piece(
        &self,
        mirror: Option<&str>,
        software: &Software,
        sha256: &str,
        offset: u64,
    ) -> Result<Piece, Failure> {
        let read = || {
            let path = self.offered.lock().get(sha256).cloned()?;
            let (file, mut bytes) = (File::open(path).ok()?, vec![0; PIECE_BYTES]);
            let length = file.read_at(&mut bytes, offset).ok()?;
            bytes.truncate(length);
            Some(Piece {
                bytes,
                total: file.metadata().ok()?.len(),
            })
        };
        if let Some(piece) = read() {
            return Ok(piece);
        }
        // The listing may have come from another agent, or from before a restart.
        self.listing(mirror, software).await?;
        read().ok_or_else(|| {
            Failure::new(
                Code::TRANSFER_LOST,
                "head office no longer has that file",
                "run the job again",
            )
        })
    }
}
