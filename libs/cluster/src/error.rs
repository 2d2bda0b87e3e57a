//! What can go wrong with a cluster.

/// An operation on a cluster that failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No usable configuration was found.
    #[error("could not load {origin}")]
    Config {
        /// Which configuration.
        origin: String,
        /// Why.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The API server knows who is asking, and says no; or it does not know.
    #[error("not allowed to {operation}: {reason}")]
    Forbidden {
        /// What was tried.
        operation: String,
        /// The server's words.
        reason: String,
    },
    /// The API server did not answer, or answered with another error.
    #[error("could not {operation}")]
    Unavailable {
        /// What was tried.
        operation: String,
        /// Why.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The cluster's bootstrap set-up is broken.
    #[error("{0}")]
    Bootstrap(String),
}

impl Error {
    pub(crate) fn of(operation: impl Into<String>, error: kube::Error) -> Self {
        let operation = operation.into();
        match error {
            kube::Error::Api(status) if [401, 403].contains(&status.code) => {
                Self::Forbidden { operation, reason: status.message }
            }
            kube::Error::Api(status) => Self::Unavailable { operation, source: status.message.into() },
            other => Self::Unavailable { operation, source: other.into() },
        }
    }
}

/// Runs one API request with a deadline, since kube's client has none.
pub(crate) async fn request<T>(
    operation: impl Into<String>,
    work: impl Future<Output = Result<T, kube::Error>>,
) -> Result<T, Error> {
    match tokio::time::timeout(std::time::Duration::from_secs(15), work).await {
        Ok(result) => result.map_err(|error| Error::of(operation, error)),
        Err(_) => Err(Error::Unavailable { operation: operation.into(), source: "no answer in 15s".into() }),
    }
}

/// Takes what may not be read for absent.
pub(crate) async fn if_permitted<T>(read: impl Future<Output = Result<Option<T>, Error>>) -> Result<Option<T>, Error> {
    match read.await {
        Err(Error::Forbidden { .. }) => Ok(None),
        other => other,
    }
}
