//! Downloads artifacts, verifies their checksums, and reads files out of archives.

mod archive;
mod checksum;
mod download;
mod hash;

pub use archive::read_member;
pub use checksum::{Checksum, ChecksumFile, read_small};
pub use download::{DownloadError, below, download};
pub use hash::Hasher;
pub use ring::digest::{SHA256, SHA512};
