//! Keeps known_hosts files in memory until they change, so that a fleet's file is read once.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::file::ParsedFile;
use crate::text;

/// A file that is newer than this is not kept: a further write could leave it with the same times.
const MIN_AGE: Duration = Duration::from_millis(50);
const MAX_FILES: usize = 64;

static FILES: Mutex<BTreeMap<PathBuf, (Version, Arc<ParsedFile>)>> = Mutex::new(BTreeMap::new());

/// What changes when a file is written or replaced.
#[derive(PartialEq)]
struct Version {
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

/// Returns a file as it is now.
pub(super) fn read(path: &Path) -> io::Result<Arc<ParsedFile>> {
    let metadata = path.metadata()?;
    let version = Version {
        inode: metadata.ino(),
        length: metadata.len(),
        changed: (metadata.ctime(), metadata.ctime_nsec()),
    };
    if let Some((known, file)) = FILES.lock().get(path)
        && *known == version
    {
        return Ok(file.clone());
    }

    let is_new = metadata
        .modified()?
        .elapsed()
        .is_ok_and(|age| age < MIN_AGE);
    let file = Arc::new(ParsedFile::new(&text::read_file(path)?));
    if !is_new {
        let mut files = FILES.lock();
        if files.len() >= MAX_FILES {
            files.clear();
        }
        files.insert(path.to_owned(), (version, file.clone()));
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_once_and_again_after_a_change_that_keeps_its_length() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let write = |text| {
            std::fs::write(&file, text).unwrap();
            std::thread::sleep(MIN_AGE);
            read(file.path()).unwrap()
        };

        let first = write("a");
        assert!(Arc::ptr_eq(&first, &read(file.path()).unwrap()));
        assert!(!Arc::ptr_eq(&first, &write("b")));
    }
}
