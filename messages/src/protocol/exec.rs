//! What passes between the coordinator and the agent that runs a user's command.
//!
//! Both messages are encrypted: one to the holder of the claim, and the other to the coordinator.

use serde::{Deserialize, Serialize};

use super::sealed::Secret;

/// What the holder of an `Exec` task's claim needs, beyond the task itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExecAccess {
    /// The private key that decrypts the task's command.
    pub command_key: Secret,
    /// The public key to which each [`OutputPart`] is encrypted.
    pub output_key: String,
    /// How much output an earlier attempt has stored, if one may have started the command.
    ///
    /// This attempt must then not start it.
    pub earlier: Option<OutputProgress>,
}

impl ExecAccess {
    /// Puts the keys and the progress of earlier attempts together.
    pub fn new(command_key: Secret, output_key: String, earlier: Option<OutputProgress>) -> Self {
        Self {
            command_key,
            output_key,
            earlier,
        }
    }
}

/// The next piece of a command's output. The attempts of a task number their parts as one series.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutputPart {
    /// The next text of its standard output.
    pub stdout: String,
    /// The next text of its standard error.
    pub stderr: String,
    /// How much is stored, with this part.
    pub progress: OutputProgress,
}

impl OutputPart {
    /// The most bytes of text in one part.
    pub const MAX_BYTES: usize = 128 * 1024;
    /// The most parts of one command.
    pub const MAX_COUNT: u64 = 4096;
}

/// How much of a command's output is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutputProgress {
    /// The number of parts.
    pub parts: u64,
    /// The bytes of standard output in them.
    pub stdout_bytes: usize,
    /// The bytes of standard error in them.
    pub stderr_bytes: usize,
    /// Whether output was dropped, past the job's limit or for lack of room on the host.
    pub is_truncated: bool,
    /// The command's exit status, once it has ended.
    pub exit_status: Option<u32>,
    /// Whether it ended because it reached its time limit.
    pub is_timed_out: bool,
}
