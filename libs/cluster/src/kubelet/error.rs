//! The error of reading a kubelet.

use crate::error::root_cause;

/// The reason why a kubelet gave no summary.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No connection was made, or it broke.
    #[error("{0}")]
    Unreachable(String),
    /// The TLS handshake failed.
    #[error("{0}")]
    Tls(String),
    /// The credentials were refused.
    #[error("{0}")]
    Forbidden(String),
    /// The endpoint needs credentials, and there are none.
    #[error("there is no kubeconfig or service account")]
    NoCredentials,
    /// The answer is an error, or is not a summary.
    #[error("{0}")]
    BadReply(String),
}

impl Error {
    pub(super) fn unreachable(error: impl std::error::Error + 'static) -> Self {
        Self::Unreachable(root_cause(&error))
    }
}
