//! Reads a file that the user names.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result, with_file};

/// Far more than the largest job or inventory.
const LARGEST_FILE: u64 = 64 << 20;

/// `-` is standard input.
pub(crate) fn read_bytes(file: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(file).map_err(with_file(file))?),
    };
    let mut bytes = Vec::new();
    if source
        .take(LARGEST_FILE)
        .read_to_end(&mut bytes)
        .map_err(with_file(file))? as u64
        == LARGEST_FILE
    {
        return Err(Error::bad_input(format!(
            "{} is 64 MiB or more, too large to read",
            file.display()
        )));
    }
    Ok(bytes)
}
