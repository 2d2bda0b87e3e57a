//! Files from head office, which is the cluster's agent, over NATS. A site asks for one piece at a time, and keeps what it has.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use muster_fetch::{Hasher, SHA256};
use muster_messages::call::Report;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::ticket::{Artifact, Piece, Software, Want};

use muster_messages::wire::sha256_hex;
use serde::de::DeserializeOwned;

use super::Depot;
use super::images::file_name;
use super::keadm::checksum_name;
use crate::claim::Claim;

/// A link of 100 kbit/s carries one before its asker gives up.
const PIECE_BYTES: usize = 256 * 1024;

/// Head office may itself be downloading for longer than one question lasts.
pub(super) async fn ask<T: DeserializeOwned>(claim: &Claim, want: Want) -> Result<T, Failure> {
    for _ in 0..10 {
        match claim.ask(want.clone()).await {
            Err(failure) if failure.code == Code::CLUSTER_UNREACHABLE => tracing::info!("{}", failure.message),
            answer => return answer,
        }
    }
    claim.ask(want).await
}

/// Goes on from what an earlier task or run has fetched.
pub(super) async fn fetch(claim: &Claim, software: &Software, artifact: &Artifact, path: &Path) -> Result<(), Failure> {
    let code = if let Software::Images(_) = software { Code::IMAGES_ARCHIVE } else { Code::KEADM_DOWNLOAD };
    let failed = |error: io::Error| {
        Failure::new(
            code.clone(),
            format!("could not keep {}: {error}", artifact.name),
            "check the room in the agent's state folder, and run the job again",
        )
    };
    let partial = path.with_file_name(artifact.sha256.replace(|c: char| !c.is_ascii_hexdigit(), "_"));
    let mut file = File::options().create(true).append(true).open(&partial).map_err(failed)?;
    let mut offset = file.metadata().map_err(failed)?.len();
    let message = format!("fetching {} from head office, from byte {offset}", artifact.name);
    // A claim that is lost ends the procedure by itself.
    let _ = claim.report(Report::Step { step: Step::Upload, message }).await;
    loop {
        let Piece { bytes, total } = ask(claim, Want::Piece(software.clone(), artifact.sha256.clone(), offset)).await?;
        file.write_all(&bytes).map_err(failed)?;
        offset += bytes.len() as u64;
        claim.publish_progress(offset, total).await;
        if bytes.is_empty() || offset >= total {
            return keep_if_whole(&partial, artifact, path).await.map_err(failed);
        }
    }
}

/// Moves a download into place, or deletes it.
pub(super) async fn keep_if_whole(download: &Path, artifact: &Artifact, path: &Path) -> io::Result<()> {
    let file = download.to_owned();
    if tokio::task::spawn_blocking(move || Hasher::of_file(&SHA256, &file)).await?? == artifact.sha256 {
        return std::fs::rename(download, path);
    }
    std::fs::remove_file(download)?;
    Err(io::Error::other(format!("{} does not match its checksum", artifact.name)))
}

impl Depot {
    async fn files(&self, mirror: Option<&str>, software: &Software) -> Result<Vec<(PathBuf, String)>, Failure> {
        match software {
            Software::Images(arch) => {
                Ok(self.images(None, arch).await?.iter().map(|one| (one.path.clone(), one.sha256.clone())).collect())
            }
            Software::Keadm(version, arch) => {
                let arch = ["amd64", "arm64", "arm"]
                    .into_iter()
                    .find(|known| known == arch)
                    .ok_or_else(crate::claim::unsupported)?;
                let release = self.keadm.get(mirror, version, arch, None).await?;
                let checksum = release.archive.with_file_name(checksum_name(&file_name(&release.archive)));
                let of_checksum = sha256_hex(&muster_fetch::read_small(&checksum).unwrap_or_default());
                Ok(vec![(release.archive.clone(), release.archive_sha256.clone()), (checksum, of_checksum)])
            }
        }
    }

    pub(crate) async fn listing(&self, mirror: Option<&str>, software: &Software) -> Result<Vec<Artifact>, Failure> {
        let files = self.files(mirror, software).await?;
        self.offered
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(files.iter().map(|(path, sha256)| (sha256.clone(), path.clone())));
        Ok(files.into_iter().map(|(path, sha256)| Artifact { name: file_name(&path), sha256 }).collect())
    }

    pub(crate) async fn piece(
        &self,
        mirror: Option<&str>,
        software: &Software,
        sha256: &str,
        offset: u64,
    ) -> Result<Piece, Failure> {
        let read = || {
            let path = self.offered.lock().unwrap_or_else(PoisonError::into_inner).get(sha256).cloned()?;
            let (file, mut bytes) = (File::open(path).ok()?, vec![0; PIECE_BYTES]);
            let length = file.read_at(&mut bytes, offset).ok()?;
            bytes.truncate(length);
            Some(Piece { bytes, total: file.metadata().ok()?.len() })
        };
        if let Some(piece) = read() {
            return Ok(piece);
        }
        // The listing may have come from another agent, or from before a restart.
        self.listing(mirror, software).await?;
        read().ok_or_else(|| {
            Failure::new(Code::TRANSFER_LOST, "head office no longer has that file", "run the job again")
        })
    }
}
