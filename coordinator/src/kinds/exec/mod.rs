//! `Exec`: keeps commands and their output encrypted in the store.
//!
//! Every key is derived from the coordinator's signing key, so none is stored, and a job can be
//! accepted for a site whose agent has never been seen.
//!
//! | Data | Encrypted to | Decrypted by |
//! |---|---|---|
//! | A command that a client sends | The coordinator's key | The coordinator, at admission |
//! | A stored command | That command's own key | The agent, which gets the key with its claim |
//! | Output | The coordinator's key | The coordinator, for the request `output` |

mod commands;
mod outputs;

pub(crate) use self::commands::CommandSealer;
pub(crate) use self::outputs::CommandOutputs;

use muster_bus::{SealingKey, Signer};

/// Returns the key to which clients encrypt commands, and agents encrypt output.
fn coordinator_key(signer: &Signer) -> SealingKey {
    signer.derive_key(b"muster exec\0")
}
