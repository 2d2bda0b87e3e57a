//! Muster's use of NATS: the connection, the streams, and the keys that sign and encrypt what crosses them.

mod connection;
mod endpoint;
mod enrolment;
mod events;
mod key_file;
mod queue;
mod samples;
mod sealing;
mod signing;
mod storage;
mod transfers;

pub use connection::Bus;
pub use endpoint::Endpoint;
pub use enrolment::Enrolment;
pub use key_file::{KeyError, read_or_create, write_private};
pub use queue::{Delivery, Puller};
pub use sealing::{SealingKey, seal};
pub use signing::{Signable, Signer, Verifier};
pub use storage::Storage;
pub use transfers::seal_parts;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An operation on NATS that failed.
#[derive(Debug, thiserror::Error)]
#[error("could not {operation}")]
pub struct Error {
    operation: String,
    #[source]
    cause: Cause,
}

/// Names the operation that an error came from.
pub trait During<T> {
    /// `operation` completes "could not …".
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
