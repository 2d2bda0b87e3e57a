//! A host key that the user has yet to decide about.

use std::fmt;
use std::path::PathBuf;

use russh::keys::HashAlg;
use russh::keys::ssh_key::public::KeyData;

/// A host key that is neither pinned nor in known_hosts. It displays as the host's name and the
/// key's fingerprint.
#[derive(Clone, Debug)]
pub struct UnknownKey {
    /// The name under which known_hosts would list the host.
    pub(crate) name: String,
    pub(crate) key: KeyData,
    /// The known_hosts file to add the key to, if the user has one.
    pub(crate) file: Option<PathBuf>,
    /// Whether the name is hashed in that file.
    pub(crate) hashes_name: bool,
}

impl fmt::Display for UnknownKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, describe(&self.key))
    }
}

/// Formats a key as its algorithm and its fingerprint.
pub(crate) fn describe(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}
