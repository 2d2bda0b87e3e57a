//! Files from head office, which is the cluster's agent, over NATS. A site asks for one piece at a time, and keeps what it has.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use muster_fetch::{Hasher, SHA256};
use muster_messages::call::Report;
use muster_messages::cluster_op::{Artifact, ClusterOp, Piece, Software};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use serde::de::DeserializeOwned;

use crate::runtime::Claim;

/// Head office may itself be downloading for longer than one question lasts.
pub(super) async fn ask<T: DeserializeOwned>(claim: &Claim, want: ClusterOp) -> Result<T, Failure> {
    for _ in 0..10 {
        match claim.request(want.clone()).await {
            Err(failure) if failure.code == Code::CLUSTER_UNREACHABLE => {
                tracing::info!("{}", failure.message)
            }
            answer => return answer,
        }
    }
    claim.request(want).await
}

/// Goes on from what an earlier task or run has fetched.
pub(super) async fn fetch(
    claim: &Claim,
    software: &Software,
    artifact: &Artifact,
    path: &Path,
) -> Result<(), Failure> {
    let code = if let Software::Images(_) = software {
        Code::IMAGES_ARCHIVE
    } else {
        Code::KEADM_DOWNLOAD
    };
    let failed = |error: io::Error| {
        Failure::new(
            code.clone(),
            format!("could not keep {}: {error}", artifact.name),
            "check the room in the agent's state folder, and run the job again",
        )
    };
    let partial = path.with_file_name(
        artifact
            .sha256
            .replace(|c: char| !c.is_ascii_hexdigit(), "_"),
    );
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(&partial)
        .map_err(failed)?;
    let mut offset = file.metadata().map_err(failed)?.len();
    let message = format!(
        "fetching {} from head office, from byte {offset}",
        artifact.name
    );
    // A claim that is lost ends the procedure by itself.
    let _ = claim
        .report(Report::Step {
            step: Step::Upload,
            message,
        })
        .await;
    loop {
        let Piece { bytes, total } = ask(
            claim,
            ClusterOp::Piece(software.clone(), artifact.sha256.clone(), offset),
        )
        .await?;
        file.write_all(&bytes).map_err(failed)?;
        offset += bytes.len() as u64;
        claim.publish_progress(offset, total).await;
        if bytes.is_empty() || offset >= total {
            return keep_if_whole(&partial, artifact, path)
                .await
                .map_err(failed);
        }
    }
}

/// Moves a download into place, or deletes it.
pub(super) async fn keep_if_whole(
    download: &Path,
    artifact: &Artifact,
    path: &Path,
) -> io::Result<()> {
    let file = download.to_owned();
    if tokio::task::spawn_blocking(move || Hasher::of_file(&SHA256, &file)).await??
        == artifact.sha256
    {
        return std::fs::rename(download, path);
    }
    std::fs::remove_file(download)?;
    Err(io::Error::other(format!(
        "{} does not match its checksum",
        artifact.name
    )))
}
