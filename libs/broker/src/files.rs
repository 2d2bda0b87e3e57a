//! Writes files that only their owner may read.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::error::{Result, with_file};

/// Creates a directory and its missing parents, with mode 0700.
pub(crate) fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(with_file(path))
}

/// Replaces a file atomically, with mode 0600.
pub(crate) fn write_private(path: &Path, text: &str) -> Result<()> {
    muster_bus::write_private(path, text.as_bytes()).map_err(with_file(path))
}
