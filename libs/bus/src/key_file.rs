//! Files that hold keys.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A key that can't be read or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The file can't be read or written.
    #[error("could not use the key file {}", .0.display())]
    File(PathBuf, #[source] io::Error),
    /// The input is not this kind of key or message.
    #[error("this is not {0}")]
    Malformed(&'static str),
    /// The message was not signed by the trusted key, or was altered.
    #[error("the signature is not the coordinator's")]
    Signature,
    /// The message was signed by a key whose time is up.
    #[error(
        "the coordinator's key expired at {0}; give it a new one with `muster enroll --coordinator`"
    )]
    Expired(jiff::Timestamp),
    /// The message was not encrypted to this key, or was altered.
    #[error("the message was encrypted to another key")]
    Sealed,
    /// The message is authentic, but this build can't read it.
    #[error(transparent)]
    Decode(#[from] muster_messages::wire::DecodeError),
}

/// Reads a key, first making the file with `generate` if there is none. Of two processes that race, one wins.
pub fn read_or_create<K: std::str::FromStr<Err = KeyError>>(
    path: &Path,
    generate: fn() -> String,
) -> Result<K, KeyError> {
    let in_file = |error| KeyError::File(path.to_owned(), error);
    if !path.exists() {
        match staged(path, generate().as_bytes())
            .map_err(in_file)?
            .persist_noclobber(path)
        {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(in_file(lost.error));
            }
            _ => {}
        }
    }
    let text = std::fs::read_to_string(path).map_err(in_file)?;
    text.parse().map_err(|error| {
        in_file(io::Error::other(format!(
            "{error}; restore it, or delete it for a new one"
        )))
    })
}

/// Replaces a file all at once, with mode 0600.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    staged(path, content)?
        .persist(path)
        .map(drop)
        .map_err(|failed| failed.error)
}

fn staged(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}
