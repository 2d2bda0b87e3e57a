//! A site's side of the relay: fetches artifacts from the cluster agent, over NATS.
//!
//! The site requests them in pieces, and resumes from the bytes that it already has.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use muster_fetch::{Hasher, SHA256};
use muster_messages::cluster_op::{Artifact, ClusterOp, Freshness, Piece, Software, SourceFile};
use muster_messages::failure::{Code, Failure};
use serde::de::DeserializeOwned;
use tokio::fs;

use super::pieces::Pieces;
use crate::runtime::{Claim, run_blocking};

/// How many times a request that got no answer is repeated.
///
/// The cluster agent may itself be downloading for longer than one request lasts.
const MAX_RETRIES: usize = 10;

/// Returns the artifacts that the cluster agent has of some software.
pub(super) async fn list(claim: &Claim, software: &Software) -> Result<Vec<Artifact>, Failure> {
    request(claim, ClusterOp::Listing(software.clone())).await
}

/// Returns the cluster agent's copy of a file from the job's source.
pub(super) async fn find(
    claim: &Claim,
    file: &SourceFile,
    freshness: &Freshness,
) -> Result<Artifact, Failure> {
    let op = ClusterOp::FindFile {
        file: file.clone(),
        freshness: freshness.clone(),
    };
    request(claim, op).await
}

/// What an artifact is a part of. It says how to ask for the artifact's pieces.
pub(super) trait Relayed: Sync {
    /// Returns the request for the piece at `offset`.
    fn piece(&self, sha256: String, offset: u64) -> ClusterOp;

    /// Returns the code with which a download fails.
    fn failure_code(&self) -> Code;
}

impl Relayed for Software {
    fn piece(&self, sha256: String, offset: u64) -> ClusterOp {
        ClusterOp::Piece(self.clone(), sha256, offset)
    }

    fn failure_code(&self) -> Code {
        match self {
            Self::Images(_) => Code::IMAGES_ARCHIVE,
            Self::Keadm(..) => Code::KEADM_DOWNLOAD,
        }
    }
}

impl Relayed for SourceFile {
    fn piece(&self, sha256: String, offset: u64) -> ClusterOp {
        ClusterOp::ReadFile {
            file: self.clone(),
            sha256,
            offset,
        }
    }

    fn failure_code(&self) -> Code {
        Code::KUBERNETES_DOWNLOAD
    }
}

/// Fetches an artifact to `path`, continuing from where an earlier task or process stopped.
pub(super) async fn fetch(
    claim: &Claim,
    software: &impl Relayed,
    artifact: &Artifact,
    path: &Path,
) -> Result<(), Failure> {
    let failed = |error| not_stored(software.failure_code(), artifact, &error);
    let partial_path = path.with_file_name(partial_name(artifact));
    let mut partial = PartialFile::open(&partial_path).await.map_err(failed)?;

    let name = &artifact.name;
    let message = format!(
        "downloading {name} through the cluster agent, from byte {}",
        partial.length
    );
    // If the claim is lost, the procedure is dropped anyway.
    let _ = claim.step(claim.transfer_step(), message).await;

    let request_piece = |offset| request(claim, software.piece(artifact.sha256.clone(), offset));
    let mut pieces = Pieces::new(partial.length, request_piece);
    while let Some(Piece { bytes, total }) = pieces.next().await? {
        partial.append(bytes).await.map_err(failed)?;
        claim.publish_progress(partial.length, total).await;
    }
    verify_and_move(&partial_path, artifact, path)
        .await
        .map_err(failed)
}

/// Returns the name of the file that holds an artifact while it is being fetched.
pub(super) fn partial_name(artifact: &Artifact) -> String {
    // The cluster agent supplies the digest, so it is made safe for a path.
    artifact
        .sha256
        .replace(|c: char| !c.is_ascii_hexdigit(), "_")
}

/// Moves a download to `path` if it matches the artifact's checksum, and deletes it if not.
pub(super) async fn verify_and_move(
    download: &Path,
    artifact: &Artifact,
    path: &Path,
) -> io::Result<()> {
    let file = download.to_owned();
    let sha256 = run_blocking(move || Hasher::of_file(&SHA256, &file)).await?;
    if sha256 == artifact.sha256 {
        return fs::rename(download, path).await;
    }

    fs::remove_file(download).await?;
    let name = &artifact.name;
    Err(io::Error::other(format!(
        "{name} does not match its checksum"
    )))
}

async fn request<T: DeserializeOwned>(claim: &Claim, op: ClusterOp) -> Result<T, Failure> {
    // Each request has waited long enough before it fails, so there is no pause between them.
    let immediately = ConstantBuilder::new()
        .with_delay(Duration::ZERO)
        .with_max_times(MAX_RETRIES);

    let send = || claim.request(op.clone());
    send.retry(immediately)
        .when(|failure| failure.code == Code::CLUSTER_UNREACHABLE)
        .notify(|failure, _| tracing::info!("{}", failure.message))
        .await
}

/// Adds why the `direct` download failed to the failure of the one through the cluster agent.
pub(super) fn failed_too(direct: &str, relayed: Failure) -> Failure {
    let message = format!(
        "{direct}; the download through the cluster agent failed too: {}",
        relayed.message
    );
    Failure::new(relayed.code, message, relayed.fix)
}

fn not_stored(code: Code, artifact: &Artifact, error: &io::Error) -> Failure {
    Failure::new(
        code,
        format!("could not save {}: {error}", artifact.name),
        "check the free space in the agent's state directory, and run the job again",
    )
}

/// The part of an artifact that has arrived so far.
struct PartialFile {
    file: Arc<File>,
    length: u64,
}

impl PartialFile {
    /// Opens the file with the bytes that it has, or creates it.
    async fn open(path: &Path) -> io::Result<Self> {
        let file = fs::File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .await?;

        Ok(Self {
            length: file.metadata().await?.len(),
            file: Arc::new(file.into_std().await),
        })
    }

    /// Writes bytes at the end.
    ///
    /// The write names its offset, because it goes on if its task is dropped. It could otherwise
    /// land after the bytes of the task that resumes the file.
    async fn append(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let file = self.file.clone();
        let offset = self.length;
        let end = offset + bytes.len() as u64;

        run_blocking(move || file.write_all_at(&bytes, offset)).await?;
        self.length = end;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::artifacts::testing::run_off_thread;

    #[test]
    fn a_partial_file_is_resumed_without_blocking() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("partial");
        std::fs::write(&path, "abc").unwrap();

        let mut partial = run_off_thread(PartialFile::open(&path)).unwrap();
        assert_eq!(partial.length, 3);
        run_off_thread(partial.append(b"def".to_vec())).unwrap();

        assert_eq!(partial.length, 6);
        assert_eq!(std::fs::read(&path).unwrap(), b"abcdef");
    }

    #[test]
    fn a_late_write_of_a_dropped_task_does_not_damage_the_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("partial");
        let mut dropped = run_off_thread(PartialFile::open(&path)).unwrap();
        let mut resumed = run_off_thread(PartialFile::open(&path)).unwrap();

        run_off_thread(resumed.append(b"abc".to_vec())).unwrap();
        run_off_thread(dropped.append(b"abc".to_vec())).unwrap();

        assert_eq!(std::fs::read(&path).unwrap(), b"abc");
    }
}
