//! The coordinator's own error, and how errors are shown to API clients.

use muster_messages::api::ApiError;
use muster_messages::document::Problem;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::subject::STATE_BUCKET;

/// An operation on NATS or on the store that failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// NATS did not complete the operation. Trying again may help.
    #[error(transparent)]
    Unavailable(#[from] muster_bus::Error),
    /// A stored record can't be decoded. Trying again does not help.
    #[error(transparent)]
    Damaged(Damage),
}

/// A record in the store that can't be read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the record {key} in the store can't be read: {cause}")]
pub(crate) struct Damage {
    pub(crate) key: String,
    pub(crate) cause: String,
}

impl Damage {
    /// Returns the failure of whatever needed the record.
    pub(crate) fn failure(&self) -> Failure {
        let fix = format!(
            "if a newer version of Muster wrote it, upgrade this coordinator; otherwise delete \
             the record with `nats kv del {STATE_BUCKET} {}`",
            self.key
        );
        Failure::new(Code::STORE_DAMAGED, self.to_string(), fix)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        error.failure().into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure()
    }
}

impl Error {
    /// Returns the error with its code, and with what to do about it.
    pub(crate) fn failure(&self) -> Failure {
        match self {
            Self::Unavailable(error) => Failure::new(
                Code::STORE_UNAVAILABLE,
                describe(error),
                "check nats-server, then try again",
            ),
            Self::Damaged(damage) => damage.failure(),
        }
    }
}

/// Returns the `request.invalid` error for a problem with one field or header.
pub(crate) fn invalid(field: &str, message: impl Into<String>) -> ApiError {
    vec![Problem::new(field, message.into())].into()
}
