//! Reads the files that the user names.

pub(crate) mod inventory;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use muster_messages::api::sites::EnrolledSites;
use muster_messages::document;
use muster_messages::job::Job;

use crate::error::{Error, Result, with_file};

/// The size at which a file is refused. It is far more than the largest job or inventory.
const SIZE_LIMIT: u64 = 64 << 20;

/// Returns whether a path is `-`, which stands for standard input.
pub(crate) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Returns whether a file's name starts with a dot.
pub(crate) fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b".")
}

/// Reads a file, or standard input for `-`.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    if is_stdin(path) {
        read_limited(std::io::stdin(), path)
    } else {
        read_limited(File::open(path).map_err(with_file(path))?, path)
    }
}

fn read_limited(source: impl Read, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(SIZE_LIMIT)
        .read_to_end(&mut bytes)
        .map_err(with_file(path))?;

    if bytes.len() as u64 == SIZE_LIMIT {
        return Err(Error::bad_input(format!(
            "{} is too large; a file must be smaller than 64 MiB",
            path.display()
        )));
    }
    Ok(bytes)
}

/// Reads and checks a job file, or standard input for `-`.
pub(crate) fn read_job(path: &Path) -> Result<Job> {
    Job::parse(&read_bytes(path)?).map_err(|problems| Error::in_file(path, problems))
}

/// Reads a deployment's list of sites, or standard input for `-`.
pub(crate) fn read_enrolled_sites(path: &Path) -> Result<EnrolledSites> {
    document::read(&read_bytes(path)?).map_err(|problems| Error::in_file(path, problems))
}

/// Reads a text file in UTF-8, or in UTF-16 with a byte order mark.
///
/// Anything else is refused, because a guess at the encoding would silently change a password or a key.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = read_limited(File::open(path).map_err(with_file(path))?, path)?;
    match document::decode_unicode(&bytes) {
        Ok(text) => Ok(text.into_owned()),
        Err(problem) => Err(Error::unusable_file(path, problem)),
    }
}
