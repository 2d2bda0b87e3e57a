//! The coordinator's own error, and how errors are shown to API clients.

use muster_messages::api::ApiError;
use muster_messages::document::Problem;
use muster_messages::failure::{Code, describe};

/// An operation on NATS or on the store that failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// NATS did not carry out the operation. Trying again may help.
    #[error(transparent)]
    Unavailable(#[from] muster_bus::Error),
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let message = format!("{}; check nats-server, then try again", describe(&error));
        Self::new(Code::STORE_UNAVAILABLE, message)
    }
}

/// Returns the `request.invalid` error for a problem with one field or header.
pub(crate) fn invalid(field: &str, message: impl Into<String>) -> ApiError {
    vec![Problem::new(field, message.into())].into()
}
