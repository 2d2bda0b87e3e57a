//! `muster backup` and `muster restore`: copy the store to a file, and back.

use std::path::{Path, PathBuf};

use muster_bus::Bus;
use muster_coordinator::{BackupError, Restored};
use muster_messages::subject::AUDIT;
use tempfile::NamedTempFile;

use crate::display::{self, Format};
use crate::error::{Error, Result, Status, with_file};
use crate::flags::GlobalFlags;
use crate::service;

const JOBS_NAMED: usize = 10;

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// File to write
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// File from `muster backup`
    file: PathBuf,
}

pub(crate) async fn backup(args: &BackupArgs, global: &GlobalFlags) -> Result<Status> {
    let path = &args.file;
    if path.exists() && !(args.force && path.is_file()) {
        let cause = "it exists; choose another name, or pass --force to replace a file";
        return Err(Error::unusable_file(path, cause));
    }
    let directory = path.parent().filter(|it| !it.as_os_str().is_empty());
    let file =
        NamedTempFile::new_in(directory.unwrap_or(Path::new("."))).map_err(with_file(path))?;

    let has_audit_log = global.nats.enrollment()?.is_none() || global.nats.lists_subject(AUDIT);
    let write = async |bus: &Bus| {
        let result = muster_coordinator::backup(bus, file.as_file(), has_audit_log).await;
        result.map_err(|error| convert(error, path))
    };
    let saved = service::with_store(global, write).await?;
    file.as_file().sync_all().map_err(with_file(path))?;
    file.persist(path)
        .map_err(|failure| with_file(path)(failure.error))?;

    match global.output {
        Format::Table => display::result(&format!(
            "saved {} and {} to {}",
            display::count(saved.records, "record"),
            display::count(saved.audit_records, "audit record"),
            path.display()
        )),
        format => display::document(format, &saved),
    }
    Ok(Status::Success)
}

pub(crate) async fn restore(args: &RestoreArgs, global: &GlobalFlags) -> Result<Status> {
    let path = &args.file;
    if !path.metadata().map_err(with_file(path))?.is_file() {
        return Err(Error::unusable_file(
            path,
            "it is not a regular file; copy the backup to one",
        ));
    }
    let read = async |bus: &Bus| {
        let result = muster_coordinator::restore(bus, path).await;
        result.map_err(|error| convert(error, path))
    };
    let restored = service::with_store(global, read).await?;

    match global.output {
        Format::Table => describe(&restored),
        format => display::document(format, &restored),
    }
    Ok(Status::Success)
}

fn describe(restored: &Restored) {
    display::result(&format!(
        "restored {} and {} that were missing, from the backup of {:.0}",
        display::count(restored.records, "record"),
        display::count(restored.audit_records, "audit record"),
        restored.created
    ));
    if !restored.interrupted_jobs.is_empty() {
        display::note(&format!(
            "note: these jobs were running then, and do not continue: {}; `muster jobs JOB` \
             shows which of their targets to check",
            display::first_few(&restored.interrupted_jobs, JOBS_NAMED)
        ));
    }
}

fn convert(error: BackupError, path: &Path) -> Error {
    match error {
        BackupError::Store(failure) => failure.into(),
        other => Error::unusable_file(path, other),
    }
}
