//! Small helpers for the files in a source or in the cache.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::runtime::run_blocking;

/// Returns the sorted paths in a directory. One that can't be read counts as empty.
pub(super) async fn entries(directory: &Path) -> Vec<PathBuf> {
    let directory = directory.to_owned();
    run_blocking(move || {
        let Ok(entries) = directory.read_dir() else {
            return Vec::new();
        };
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths
    })
    .await
}

/// Returns whether a path is known to exist.
pub(super) async fn exists(path: &Path) -> bool {
    tokio::fs::try_exists(path).await.unwrap_or(false)
}

/// Returns the last component of a path, as text.
pub(super) fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Gives a temporary file its final path.
pub(super) async fn persist(file: NamedTempFile, path: PathBuf) -> io::Result<()> {
    run_blocking(move || file.persist(path)).await?;
    Ok(())
}
