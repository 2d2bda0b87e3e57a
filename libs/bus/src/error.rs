//! The errors of operations on NATS, and of keys.

use std::io;
use std::path::PathBuf;

use async_nats::{ConnectError, ConnectErrorKind};
use jiff::Timestamp;
use muster_messages::wire::DecodeError;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An operation on NATS that failed.
#[derive(Debug, thiserror::Error)]
#[error("could not {operation}")]
pub struct Error {
    operation: String,
    #[source]
    cause: Cause,
}

impl Error {
    /// Returns whether the server refused the connection's credentials, or their absence.
    pub fn is_login_refused(&self) -> bool {
        let cause = self.cause.downcast_ref::<ConnectError>();
        cause.is_some_and(|cause| cause.kind() == ConnectErrorKind::AuthorizationViolation)
    }
}

/// Turns any error into an [`Error`] that names the operation it came from.
pub trait During<T> {
    /// Wraps the error, if there is one. `operation` completes "could not ...".
    fn during(self, operation: impl Into<String>) -> Result<T, Error>;
}

impl<T, E: Into<Cause>> During<T> for Result<T, E> {
    fn during(self, operation: impl Into<String>) -> Result<T, Error> {
        self.map_err(|cause| Error {
            operation: operation.into(),
            cause: cause.into(),
        })
    }
}

/// A key that can't be read, or a message that it can't verify or decrypt.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The file can't be read or written.
    #[error("could not use the key file {}", .0.display())]
    File(PathBuf, #[source] io::Error),
    /// The input is not this kind of key or message.
    #[error("this is not {0}")]
    Malformed(&'static str),
    /// The message was not signed by a trusted key, or was altered.
    #[error("the signature is not the coordinator's")]
    Signature,
    /// The message was signed by a key that expired at this time.
    #[error(
        "the coordinator's key expired at {0}; issue a new one with `muster enroll \
         --coordinator`"
    )]
    Expired(Timestamp),
    /// The message was not encrypted to this key, or was altered.
    #[error("the message was encrypted to another key")]
    Sealed,
    /// The message is authentic, but this build can't read it.
    #[error(transparent)]
    Decode(#[from] DecodeError),
}
