//! Reading and writing the files that hold keys.

use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use muster_messages::document::decode_unicode;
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

    let text = read_text(path).map_err(file_error)?;
    text.parse().map_err(|error| {
        let message =
            format!("{error}; restore it from a backup, or move it away to generate a new one");
        file_error(io::Error::other(message))
    })
}

/// Reads a file in UTF-8, or in UTF-16 with a byte order mark, as a Windows shell saves one.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = std::fs::read(path)?;
    match decode_unicode(&bytes) {
        Ok(text) => Ok(text.into_owned()),
        Err(problem) => Err(io::Error::new(io::ErrorKind::InvalidData, problem)),
    }
}

/// Creates or replaces a file atomically, with mode 0600.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    write_temporary_beside(path, content)?.persist(path)?;
    sync_directory_of(path)
}

/// Creates a file atomically, with mode 0600. One that exists is left as it is.
fn create_if_absent(path: &Path, content: &[u8]) -> io::Result<()> {
    match write_temporary_beside(path, content)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        // Another process that has just created the file may not have synced it yet.
        _ => sync_directory_of(path),
    }
}

/// Writes and syncs a temporary file in the directory of `path`, so that it can be renamed to that.
fn write_temporary_beside(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(directory_of(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Makes a rename to `path` survive a power cut.
fn sync_directory_of(path: &Path) -> io::Result<()> {
    std::fs::File::open(directory_of(path))?.sync_all()
}

fn directory_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::failure::describe;

    use super::*;
    use crate::sealing::SealingKey;

    fn read_key(bytes: &[u8]) -> Result<SealingKey, KeyError> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("agent.key");
        write_private(&path, bytes).unwrap();
        read_or_create(&path, SealingKey::generate)
    }

    #[test]
    fn a_key_that_was_saved_with_a_byte_order_mark_is_read() {
        let text = SealingKey::generate();
        let expected = read_key(text.as_bytes()).unwrap().public();

        let marked = format!("\u{feff}{text}\r\n");
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [marked.into_bytes(), utf16] {
            assert_eq!(read_key(&bytes).unwrap().public(), expected);
        }
    }

    #[test]
    fn a_file_that_is_not_text_is_refused_with_its_name_and_the_fix() {
        let message = describe(&read_key(b"caf\xe9").err().unwrap());

        assert!(message.contains("agent.key"), "{message}");
        assert!(message.ends_with("as UTF-8"), "{message}");
    }
}
