//! Reading and writing the files that hold keys.

use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use tempfile::NamedTempFile;

use crate::error::KeyError;

/// Reads a key, after creating its file with the text from `generate` if there is none.
///
/// Two processes that race to create the file both end up with the same key.
pub fn read_or_create<K: FromStr<Err = KeyError>>(
    path: &Path,
    generate: fn() -> String,
) -> Result<K, KeyError> {
    let file_error = |error| KeyError::File(path.to_owned(), error);
    if !path.exists() {
        create_if_absent(path, generate().as_bytes()).map_err(file_error)?;
    }

    let text = std::fs::read_to_string(path).map_err(file_error)?;
    text.parse().map_err(|error| {
        let message = format!("{error}; restore it, or delete it for a new one");
        file_error(io::Error::other(message))
    })
}

/// Creates or replaces a file atomically, with mode 0600.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    write_temporary_beside(path, content)?.persist(path)?;
    Ok(())
}

/// Creates a file atomically, with mode 0600. One that exists is left as it is.
fn create_if_absent(path: &Path, content: &[u8]) -> io::Result<()> {
    match write_temporary_beside(path, content)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

/// Writes and syncs a temporary file in the directory of `path`, so that it can be renamed to that.
fn write_temporary_beside(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let directory = match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };

    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}
