//! The replies to `output` and `sealkey`, with which a client reads a command's output and keeps
//! the command off the wire.

use serde::{Deserialize, Serialize};

/// A header on `output` with a public key. The reply's items are then encrypted to that key.
pub const RECIPIENT_HEADER: &str = "Muster-Recipient";

/// The reply to `sealkey`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SealKey {
    /// The coordinator's public key, to which a client encrypts an `Exec` job's command.
    pub key: String,
}

/// The reply to `output`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutputPage {
    /// The next pieces of the hosts' output, oldest first.
    pub items: Vec<OutputChunk>,
    /// The items, encrypted, if the request has [`RECIPIENT_HEADER`]. `items` is then empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
    /// The `from` that gives the output after this.
    pub next: u64,
    /// Whether the job has ended and no output is left.
    pub ended: bool,
}

/// The next piece of one host's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OutputChunk {
    /// The target's name, or else its address.
    pub target: String,
    /// The target's position in the job, from 0.
    pub index: usize,
    /// A number that grows when a user retries the task. The output then starts again.
    pub run: u32,
    /// The next text of the command's standard output.
    pub stdout: String,
    /// The next text of its standard error.
    pub stderr: String,
    /// Its exit status, in the last piece.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<u32>,
    /// Whether output past the job's limit was dropped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}
