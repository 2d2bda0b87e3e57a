//! Copies the store and the audit log to a file and back, while coordinators keep running.

mod file;
mod restore;

use std::io::{self, Write};

use jiff::Timestamp;
use muster_bus::{Bus, Storage};
use muster_messages::api::audit::{AuditEntry, AuditRequest};
use muster_messages::failure::Failure;
use serde::Serialize;

pub use self::file::StoreKind;
use self::file::{Item, Writer};
pub use self::restore::{Restored, backup_source, restore};
use crate::audit::AuditLog;
use crate::error::Error;
use crate::lifetime::Lifetime;
use crate::store::{Kv, Restorer};

/// Why a backup could not be made or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    /// The file can't be written or read, or is not a whole backup.
    #[error(transparent)]
    File(#[from] io::Error),
    /// The store has nothing that is worth saving, as when it has just been lost.
    #[error("the store has no jobs, no host records and no audit log")]
    Empty,
    /// NATS has failed.
    #[error("{}", .0.message)]
    Store(Failure),
}

impl From<Error> for BackupError {
    fn from(error: Error) -> Self {
        Self::Store(error.failure())
    }
}

/// What a backup holds.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Saved {
    /// The number of the store's records.
    pub records: usize,
    /// The number of the audit log's records.
    pub audit_records: usize,
}

/// Writes a backup of the store as it is at one moment. The writes to `file` block.
///
/// `has_audit_log` is false for the first release's credentials, which do not allow that log.
pub async fn backup(
    bus: &Bus,
    file: impl Write,
    source: StoreKind,
    has_audit_log: bool,
) -> Result<Saved, BackupError> {
    let kv = Kv::open(bus, Storage::default())
        .await
        .map_err(Error::from)?;
    let mut writer = Writer::new(file, Timestamp::now(), source)?;
    let mut saved = Saved::default();

    let mut written = Ok(());
    let mut has_history = false;
    let write_record = |key: &str, value: &[u8]| {
        has_history |= Restorer::is_history(key);
        saved.records += usize::from(!value.is_empty());
        if written.is_ok() {
            written = writer.write(&Item::record(key, value));
        }
    };
    kv.dump(write_record).await?;
    written?;

    let write_entry = |entry| {
        saved.audit_records += 1;
        writer.write(&Item::Audit(Box::new(entry)))
    };
    if has_audit_log {
        read_audit_log(&audit_log(bus), write_entry).await?;
    }

    if !has_history && saved.audit_records == 0 {
        return Err(BackupError::Empty);
    }
    writer.finish()?;
    Ok(saved)
}

fn audit_log(bus: &Bus) -> AuditLog {
    AuditLog::new(bus.clone(), Storage::default(), Lifetime::default())
}

/// Passes each record of the audit log to `visit`.
async fn read_audit_log(
    log: &AuditLog,
    mut visit: impl FnMut(AuditEntry) -> io::Result<()>,
) -> Result<(), BackupError> {
    let mut request = AuditRequest::default();
    loop {
        let page = log.page(&request, Some).await.map_err(BackupError::Store)?;
        page.items.into_iter().try_for_each(&mut visit)?;

        match page.next {
            Some(next) => request.from = next,
            None => return Ok(()),
        }
    }
}
