//! What the root key signs for an agent: its next binary, and its next credentials.
//!
//! These formats are frozen, like [`AgentOrder`](crate::job::AgentOrder).

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sealed::Secret;

/// The root key's statement that agents may run a binary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BinaryManifest {
    /// The binary's SHA-256, in hex.
    pub sha256: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its CPU architecture, as [`std::env::consts::ARCH`] names it.
    pub arch: String,
    /// When it was signed. An agent refuses a signature that is older than the last one it has
    /// accepted, so that nobody can bring back an earlier binary without the root key.
    pub signed: Timestamp,
}

impl BinaryManifest {
    /// Describes a binary that is signed at the time `signed`.
    pub fn new(sha256: String, size: u64, arch: String, signed: Timestamp) -> Self {
        Self {
            sha256,
            size,
            arch,
            signed,
        }
    }
}

/// An agent's next credentials. They are signed by the root key, and then encrypted to the agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Renewal {
    /// The content of the credentials file.
    pub credentials: Secret,
    /// A private key that the agent offers to hosts before its other keys.
    pub ssh_key: Option<Secret>,
}

impl Renewal {
    /// Combines new credentials with a new SSH key, if there is one.
    pub fn new(credentials: Secret, ssh_key: Option<Secret>) -> Self {
        Self {
            credentials,
            ssh_key,
        }
    }
}
