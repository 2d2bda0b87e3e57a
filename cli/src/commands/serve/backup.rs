//! `muster backup` and `muster restore`: copy the store to a file, and back.

use std::path::{Path, PathBuf};

use muster_bus::Bus;
use muster_coordinator::{BackupError, Restored, StoreKind};
use muster_messages::subject::AUDIT;
use tempfile::NamedTempFile;

use crate::display::{self, Format};
use crate::error::{Error, Result, Status, with_file};
use crate::flags::GlobalFlags;
use crate::{input, service};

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
    /// Restore a service's backup into a state directory, or the other way around
    #[arg(long)]
    force: bool,
}

pub(crate) async fn backup(args: &BackupArgs, global: &GlobalFlags) -> Result<Status> {
    let path = &args.file;
    if path.is_dir() || input::is_stdin(path) {
        return Err(Error::unusable_file(
            path,
            "it is not a file; give the name of a file to write",
        ));
    }
    if path.exists() && !(args.force && path.is_file()) {
        let cause = "it exists; choose another name, or pass --force to replace a file";
        return Err(Error::unusable_file(path, cause));
    }
    let directory = path.parent().filter(|it| !it.as_os_str().is_empty());
    let directory = directory.unwrap_or(Path::new("."));
    directory.metadata().map_err(with_file(directory))?;
    let file = NamedTempFile::new_in(directory).map_err(with_file(path))?;

    let source = store_kind(global)?;
    let has_audit_log = global.nats.enrollment()?.is_none() || global.nats.lists_subject(AUDIT);
    let write = async |bus: &Bus| {
        let result = muster_coordinator::backup(bus, file.as_file(), source, has_audit_log).await;
        result.map_err(|error| convert(error, path))
    };
    let saved = service::with_store(global, write).await?;
    file.as_file().sync_all().map_err(with_file(path))?;
    file.persist(path)
        .map_err(|failure| with_file(path)(failure.error))?;
    let synced = std::fs::File::open(directory).and_then(|it| it.sync_all());
    synced.map_err(with_file(directory))?;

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
    if !args.force {
        require_same_kind_of_store(path, global)?;
    }

    let read = async |bus: &Bus| {
        let result = muster_coordinator::restore(bus, path, &service::author()).await;
        result.map_err(|error| convert(error, path))
    };
    let restored = service::with_store(global, read).await?;

    match global.output {
        Format::Table => describe(&restored),
        format => display::document(format, &restored),
    }
    Ok(Status::Success)
}

fn store_kind(global: &GlobalFlags) -> Result<StoreKind> {
    Ok(if global.is_embedded()? {
        StoreKind::Embedded
    } else {
        StoreKind::Service
    })
}

/// Refuses the likely mistake on a new hub, which has no context yet: restoring into its state directory.
fn require_same_kind_of_store(path: &Path, global: &GlobalFlags) -> Result<()> {
    let source = muster_coordinator::backup_source(path).map_err(|error| convert(error, path))?;
    let cause = match (source, store_kind(global)?) {
        (Some(StoreKind::Service), StoreKind::Embedded) => {
            "it is a service's backup, and no service is selected; pass --creds with \
             coordinator/coordinator.creds in the deployment directory, or --force to restore it \
             into this machine's state directory"
        }
        (Some(StoreKind::Embedded), StoreKind::Service) => {
            "it is a state directory's backup, and a service is selected; pass --use-context \
             embedded, or --force to add it to the service's store"
        }
        _ => return Ok(()),
    };
    Err(Error::unusable_file(path, cause))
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
        BackupError::Empty => Error::bad_input(format!(
            "{error}, so nothing was written; check that --creds or --state-dir selects the right store"
        )),
        other => Error::unusable_file(path, other),
    }
}
