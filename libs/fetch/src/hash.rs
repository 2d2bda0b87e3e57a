//! Hashing streams and files.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use ring::digest::{Algorithm, Context};

const READ_BUFFER_BYTES: usize = 64 * 1024;

/// A writer that hashes all that is written to it.
pub struct Hasher(Context);

impl Hasher {
    /// Starts a hash with [`SHA256`](crate::SHA256) or [`SHA512`](crate::SHA512).
    pub fn new(algorithm: &'static Algorithm) -> Self {
        Self(Context::new(algorithm))
    }

    /// Returns the digest of a file, in lowercase hex. It blocks.
    pub fn of_file(algorithm: &'static Algorithm, path: &Path) -> io::Result<String> {
        let mut file = BufReader::with_capacity(READ_BUFFER_BYTES, File::open(path)?);
        let mut hasher = Self::new(algorithm);
        io::copy(&mut file, &mut hasher)?;
        Ok(hasher.hex())
    }

    /// Returns the digest of what was written, in lowercase hex.
    pub fn hex(self) -> String {
        hex::encode(self.0.finish())
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
