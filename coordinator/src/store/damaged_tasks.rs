//! Keeps a copy of each task record that could not be read and was replaced.
//!
//! Other unreadable records stay in place. A task's can't, since its job would never end.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::damage::MAX_REPORTED;
use super::kv::Kv;
use crate::error::{Damage, Error};

/// Leaves room in the copy's message for its other fields.
const MAX_COPIED_BYTES: usize = 512 * 1024;

#[derive(Serialize, Deserialize)]
struct SavedRecord {
    cause: String,
    bytes: ByteBuf,
}

/// Returns the key of the copy of a task's record, or the pattern for a pattern of tasks.
pub(super) fn key(task_key: &str) -> String {
    format!("damaged.{task_key}")
}

pub(super) async fn save_copy(kv: &Kv, damage: &Damage, bytes: &[u8]) -> Result<(), Error> {
    let copy = |_: Option<&SavedRecord>| {
        Some(SavedRecord {
            cause: damage.cause.clone(),
            bytes: ByteBuf::from(&bytes[..bytes.len().min(MAX_COPIED_BYTES)]),
        })
    };
    kv.modify(&key(&damage.key), copy).await?;
    Ok(())
}

/// Returns the keys of the first copies.
pub(super) async fn list(kv: &Kv) -> Result<Vec<String>, Error> {
    let entries = kv.entries(&key("task.*.*")).await?.into_iter();
    Ok(entries.take(MAX_REPORTED).map(|entry| entry.key).collect())
}
