//! Downloads a binary through the coordinator, and resumes where an earlier attempt has stopped.

use std::fmt::Display;
use std::io;
use std::path::Path;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::task::Role;
use muster_messages::transfer::{PART_BYTES, PartId, decompress_part};
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;

use super::choice::SignedBinary;
use crate::runtime::Abort;
use crate::runtime::transfer::fetch_part;
use crate::self_update::SelfUpdate;

const PART_LENGTH: u64 = PART_BYTES as u64;

/// Makes sure that the supervisor's directory has the binary, and that it matches its signature.
pub(super) async fn ensure(update: &SelfUpdate<'_>, binary: &SignedBinary) -> Result<(), Abort> {
    let sha256 = binary.manifest.sha256.clone();
    let is_present = update.on_disk(move |directory| Ok(directory.has_binary(&sha256)));
    if is_present.await? {
        return Ok(());
    }

    // A power cut can damage what an earlier attempt has written, so a second try starts anew.
    if download(update, binary).await? || download(update, binary).await? {
        return Ok(());
    }
    Err(Failure::new(
        Code::AGENT_SIGNATURE,
        "the uploaded binary is not the one that its signature is for",
        "sign the binary again with `muster agents sign FILE`, and run `muster agents upgrade` again",
    )
    .into())
}

/// Fetches the parts that are missing. Returns whether the result has the right hash.
async fn download(update: &SelfUpdate<'_>, binary: &SignedBinary) -> Result<bool, Abort> {
    let sha256 = binary.manifest.sha256.clone();
    let current = update.supervision.setup.clone();
    let begin = update.on_disk(move |directory| directory.begin_download(&sha256, &current));
    let path = begin.await?;

    let fetched = fetch_missing(update, binary, &path).await;
    // The agent's machine may be a node, whose kubelet evicts pods while the disk is full.
    if matches!(&fetched, Err(Abort::Failed(failure)) if failure.code == Code::AGENT_STORAGE) {
        let _ = fs::remove_file(&path).await;
    }
    fetched?;

    let sha256 = binary.manifest.sha256.clone();
    let finish = update.on_disk(move |directory| directory.finish_download(&sha256));
    Ok(finish.await?)
}

async fn fetch_missing(
    update: &SelfUpdate<'_>,
    binary: &SignedBinary,
    path: &Path,
) -> Result<(), Abort> {
    let claim = update.claim;
    let size = binary.manifest.size;
    let storage_failure = |error| update.storage_failure(&error);
    let (mut file, first_part) = open_after_last_part(path).await.map_err(storage_failure)?;

    let message = match first_part {
        0 => "downloading the binary".to_owned(),
        _ => format!("resuming the download at byte {}", first_part * PART_LENGTH),
    };
    claim.step(Step::Download, message).await?;

    for part in first_part..size.div_ceil(PART_LENGTH) {
        let transfer = binary.transfer.clone();
        let fetched = fetch_part(claim, PartId { transfer, part }).await?;
        let compressed = fetched.ok_or_else(|| lost("it has expired"))?;
        let bytes = decompress_part(&compressed).map_err(lost)?;
        append(&mut file, &bytes).await.map_err(storage_failure)?;

        // NATS allows only sites to publish progress.
        if matches!(claim.task.queue.role, Role::Site(_)) {
            let position = size.min((part + 1) * PART_LENGTH);
            claim.publish_progress(position, size).await;
        }
    }
    Ok(())
}

/// Opens a download to append to its last whole part, and returns how many parts it has.
async fn open_after_last_part(path: &Path) -> io::Result<(File, u64)> {
    let file = File::options().create(true).append(true).open(path).await?;
    let parts = file.metadata().await?.len() / PART_LENGTH;
    file.set_len(parts * PART_LENGTH).await?;
    Ok((file, parts))
}

async fn append(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes).await?;
    file.flush().await
}

fn lost(cause: impl Display) -> Failure {
    Failure::new(
        Code::TRANSFER_LOST,
        format!("the uploaded binary can't be read: {cause}"),
        "run `muster agents upgrade` again",
    )
}
