//! Reading one file out of a tar archive.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The most that is copied of one file. No program in a release comes near it.
const MAX_FILE_BYTES: u64 = 2 << 30;

/// The most that is unpacked of one archive. No archive of images comes near it.
const MAX_UNPACKED_BYTES: u64 = 16 << 30;

/// Copies a file from a .tar or .tar.gz to `sink`, and returns its path in the archive.
///
/// It takes the first regular file whose path ends with `name`. It blocks.
pub fn read_member(archive: &Path, name: &str, sink: &mut impl Write) -> io::Result<PathBuf> {
    let unpacked = open_unpacked(archive)?.take(MAX_UNPACKED_BYTES);
    let mut archive = tar::Archive::new(unpacked);

    // Without `raw`, a long name is read into memory, however long it is.
    for entry in archive.entries()?.raw(true) {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        if entry.header().entry_type().is_file() && path.ends_with(name) {
            io::copy(&mut entry.take(MAX_FILE_BYTES), sink)?;
            return Ok(path);
        }
    }
    Err(io::Error::other(format!("it does not contain {name}")))
}

/// Opens a file, and decompresses it if it starts as gzip does.
fn open_unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Ok(Box::new(MultiGzDecoder::new(file)))
    } else {
        Ok(Box::new(file))
    }
}
