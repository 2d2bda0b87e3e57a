//! Adds to the store what it lacks of a backup.
//!
//! No record is replaced by an older one, and a job that was running comes back as one that has ended.
//! So a restore starts no work, is safe beside running coordinators, and can be repeated.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_bus::{Bus, Storage};
use muster_messages::api::audit::{AuditEntry, AuditOutcome};
use muster_messages::failure::Code;
use muster_messages::value::JobId;
use muster_messages::wire;
use serde::Serialize;

use super::file::{Item, Reader, StoreKind, decode_value};
use super::{BackupError, audit_log, read_audit_log};
use crate::audit::new_entry;
use crate::error::Error;
use crate::store::{Kv, MAX_IN_FLIGHT, Restorer};

/// What a restore has added.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Restored {
    /// When the backup was made.
    pub created: Timestamp,
    /// The number of records that the store lacked.
    pub records: usize,
    /// The same for the audit log.
    pub audit_records: usize,
    /// The jobs that were running then. Their unfinished tasks have ended as unknown.
    pub interrupted_jobs: Vec<JobId>,
}

/// Returns whose store the backup at `path` is of, if it says.
pub fn backup_source(path: &Path) -> Result<Option<StoreKind>, BackupError> {
    Ok(Reader::new(File::open(path)?)?.source)
}

/// Restores the backup at `path`. Nothing is written unless all of it can be read. The reads block.
///
/// The audit log names `user` for it, as unverified.
pub async fn restore(bus: &Bus, path: &Path, user: &str) -> Result<Restored, BackupError> {
    let open = || Reader::new(File::open(path)?);
    let reader = open()?;
    let created = reader.created;
    let index = Index::of(reader)?;

    let kv = Kv::open(bus, Storage::default())
        .await
        .map_err(Error::from)?;
    let restorer = &Restorer::new(kv, index.jobs, created).await?;

    let is_last = |position, key: &str| index.last_positions.get(key) == Some(&position);
    let add = |(position, item)| async move {
        match item? {
            Item::Record { key, value } if is_last(position, &key) => {
                Ok(restorer.add(&key, decode_value(&value)?).await?)
            }
            _ => Ok::<_, BackupError>(()),
        }
    };
    let additions = stream::iter(open()?.enumerate()).map(add);
    additions
        .buffer_unordered(MAX_IN_FLIGHT)
        .try_collect::<()>()
        .await?;
    let interrupted_jobs = restorer.add_jobs().await?;

    let mut restored = Restored {
        created,
        records: restorer.added(),
        audit_records: 0,
        interrupted_jobs,
    };
    if index.has_audit_log {
        restored.audit_records =
            restore_audit_log(bus, open()?, &restored.interrupted_jobs).await?;
        audit_restore(bus, &restored, user).await?;
    }
    Ok(restored)
}

async fn audit_restore(bus: &Bus, restored: &Restored, user: &str) -> Result<(), BackupError> {
    let mut entry = new_entry("restore").by(None, Some(user));
    entry.outcome = AuditOutcome::Succeeded;
    entry.detail = Some(format!(
        "records from the backup of {:.0}: {}",
        restored.created, restored.records
    ));
    audit_log(bus)
        .append(&entry)
        .await
        .map_err(BackupError::Store)
}

/// What has to be known of the whole file before any of it is restored.
#[derive(Default)]
struct Index {
    /// The position of each key's last value.
    last_positions: HashMap<String, usize>,
    /// The encoded records of the jobs.
    jobs: HashMap<JobId, Vec<u8>>,
    has_audit_log: bool,
}

impl Index {
    fn of(reader: Reader<File>) -> io::Result<Self> {
        let mut index = Self::default();
        for (position, item) in reader.enumerate() {
            let Item::Record { key, value } = item? else {
                index.has_audit_log = true;
                continue;
            };
            let value = decode_value(&value)?;
            index
                .jobs
                .extend(Restorer::job_in(&key).map(|id| (id, value)));
            index.last_positions.insert(key, position);
        }
        Ok(index)
    }
}

/// Appends the records that the audit log lacks, and returns their number.
///
/// It also records that the `interrupted` jobs have ended.
async fn restore_audit_log(
    bus: &Bus,
    reader: Reader<File>,
    interrupted: &[JobId],
) -> Result<usize, BackupError> {
    let log = audit_log(bus);
    let hash = |entry: &AuditEntry| wire::sha256_hex(&wire::json(entry));

    let mut present = HashSet::new();
    let note = |entry| {
        present.insert(hash(&entry));
        Ok(())
    };
    read_audit_log(&log, note).await?;

    let mut added = 0;
    let mut unended = HashSet::<&JobId>::from_iter(interrupted);
    for item in reader {
        let Item::Audit(mut entry) = item? else {
            continue;
        };
        if !present.contains(&hash(&entry)) {
            log.append(&entry).await.map_err(BackupError::Store)?;
            added += 1;
        }

        // A job's first entry is its submission.
        if entry.job.as_ref().is_some_and(|job| unended.remove(job)) {
            entry.outcome = AuditOutcome::Failed;
            entry.code = Some(Code::STORE_RESTORED);
            log.append(&entry).await.map_err(BackupError::Store)?;
        }
    }
    Ok(added)
}
