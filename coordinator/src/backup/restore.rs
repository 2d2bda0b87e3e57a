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
use muster_messages::api::audit::AuditEntry;
use muster_messages::value::JobId;
use muster_messages::wire;
use serde::Serialize;

use super::file::{Item, Reader, decode_value};
use super::{BackupError, audit_log, read_audit_log};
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

/// Restores the backup at `path`. Nothing is written unless all of it can be read. The reads block.
pub async fn restore(bus: &Bus, path: &Path) -> Result<Restored, BackupError> {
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

    Ok(Restored {
        created,
        records: restorer.added(),
        audit_records: if index.has_audit_log {
            restore_audit_log(bus, open()?).await?
        } else {
            0
        },
        interrupted_jobs,
    })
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
async fn restore_audit_log(bus: &Bus, reader: Reader<File>) -> Result<usize, BackupError> {
    let log = audit_log(bus);
    let hash = |entry: &AuditEntry| wire::sha256_hex(&wire::json(entry));

    let mut present = HashSet::new();
    let note = |entry| {
        present.insert(hash(&entry));
        Ok(())
    };
    read_audit_log(&log, note).await?;

    let mut added = 0;
    for item in reader {
        if let Item::Audit(entry) = item?
            && !present.contains(&hash(&entry))
        {
            log.append(&entry).await.map_err(BackupError::Store)?;
            added += 1;
        }
    }
    Ok(added)
}
