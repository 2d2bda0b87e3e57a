//! Checks how far the ZIP archive of an `.xlsx` or `.ods` file expands.

use std::io::{Cursor, Read};

use zip::ZipArchive;

use crate::error::Error;
use crate::limits::MIB;

pub(crate) type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// The most bytes in all parts of the archive together, after decompression.
const MAX_EXPANDED_BYTES: usize = 128 * MIB;
/// Lower limits for the parts that calamine keeps in memory, by the end of their names. They take
/// many times their size there.
const PART_LIMITS: [(&str, usize); 4] = [
    ("sharedstrings.xml", 32 * MIB),
    ("styles.xml", 8 * MIB),
    ("workbook.xml", 8 * MIB),
    (".rels", 32 * MIB),
];
/// An XML part is refused if a block of this size has no tag. A parser must hold all text between
/// two tags in memory, and Excel allows only 32,767 characters in a cell.
const BLOCK_BYTES: usize = MIB;

/// Opens the archive, and checks that its parts are within the limits.
pub(crate) fn open(bytes: &[u8]) -> Result<Archive<'_>, Error> {
    let mut archive = Archive::new(Cursor::new(bytes)).map_err(Error::unreadable)?;

    let mut total: usize = 0;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(Error::unreadable)?;
        let name = part.name().map_err(Error::unreadable)?.to_lowercase();
        let size = usize::try_from(part.size()).unwrap_or(usize::MAX);

        total = total.saturating_add(size);
        check_declared_size(&name, size, total)?;
        check_content(part, &name, size)?;
    }
    Ok(archive)
}

fn check_declared_size(name: &str, size: usize, total: usize) -> Result<(), Error> {
    if total > MAX_EXPANDED_BYTES {
        let limit = MAX_EXPANDED_BYTES / MIB;
        return Err(Error::TooLarge(format!("expands to more than {limit} MiB")));
    }

    for (suffix, limit) in PART_LIMITS {
        if name.ends_with(suffix) && size > limit {
            let limit = limit / MIB;
            return Err(Error::TooLarge(format!(
                "has a part, {name}, that expands to more than {limit} MiB"
            )));
        }
    }
    Ok(())
}

/// Decompresses a part one block at a time, since the size that it declares may be false.
fn check_content(mut part: impl Read, name: &str, declared_size: usize) -> Result<(), Error> {
    let mut block = Vec::new();
    let mut size = 0;
    loop {
        block.clear();
        let mut next_block = part.by_ref().take(BLOCK_BYTES as u64);
        size += next_block
            .read_to_end(&mut block)
            .map_err(Error::unreadable)?;

        if size > declared_size {
            return Err(Error::unreadable(format!(
                "{name} is larger than it claims to be"
            )));
        }
        if block.len() < BLOCK_BYTES {
            return Ok(());
        }
        if name.ends_with(".xml") && !block.contains(&b'<') {
            let limit = BLOCK_BYTES / MIB;
            return Err(Error::TooLarge(format!(
                "has a single value of more than {limit} MiB"
            )));
        }
    }
}
