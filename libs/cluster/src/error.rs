//! The error of an operation on a cluster.

use std::error::Error as StdError;
use std::fmt;

use tower::BoxError;

/// An operation on a cluster that failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No usable configuration was found. [`Error::config_origin`] tells which kind it was.
    #[error("could not load {origin}")]
    Config {
        /// The configuration's name, for people to read.
        origin: String,
        /// What is wrong with it.
        source: Box<dyn StdError + Send + Sync>,
    },
    /// The API server did not accept the credentials (401), or did not allow the request (403).
    #[error("not allowed to {operation}: {reason}")]
    Forbidden {
        /// The operation that was tried.
        operation: String,
        /// The API server's message.
        reason: String,
    },
    /// The API server did not answer, or has an outage. A retry may succeed.
    #[error("could not {operation}")]
    Unavailable {
        /// The operation that was tried.
        operation: String,
        /// The underlying error.
        source: Box<dyn StdError + Send + Sync>,
    },
    /// The request or the server's certificate is invalid. A retry would fail the same way.
    #[error("could not {operation}: {reason}")]
    Rejected {
        /// The operation that was tried.
        operation: String,
        /// The message of the API server or of the TLS library.
        reason: String,
        /// The HTTP status, if the server answered.
        status: Option<u16>,
    },
    /// There is no such cluster, kind or collector.
    #[error("{0}")]
    Absent(String),
    /// The cluster is not ready, according to itself or to the cluster that manages it.
    #[error("{0}")]
    NotReady(String),
    /// The handle was canceled or shut down.
    #[error("the cluster client was shut down")]
    Cancelled,
    /// The cluster's setup for bootstrap tokens is broken.
    #[error("{0}")]
    Bootstrap(String),
}

impl Error {
    /// Makes an [`Error::Config`]. `name` completes "could not load ...".
    pub(crate) fn config(
        origin: ConfigOrigin,
        name: impl Into<String>,
        cause: impl Into<BoxError>,
    ) -> Self {
        let cause = cause.into();
        Self::Config {
            origin: name.into(),
            source: Box::new(ConfigCause { origin, cause }),
        }
    }

    /// Returns the kind of configuration that could not be loaded, or `None` for any other error.
    pub fn config_origin(&self) -> Option<ConfigOrigin> {
        let Self::Config { source, .. } = self else {
            return None;
        };
        let cause = source.downcast_ref::<ConfigCause>()?;
        Some(cause.origin)
    }

    /// Returns whether a retry may succeed.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }
}

/// The kind of configuration that an [`Error::Config`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigOrigin {
    /// A kubeconfig file on this machine, or the pod's service account.
    Kubeconfig,
    /// The token, client certificate or exec plugin that a configuration names.
    Credentials,
    /// The file of CAs that kubelets' certificates are checked against.
    KubeletCa,
    /// A Secret in the cluster, such as the kubeconfig of a workload cluster.
    Secret,
    /// The Cluster object of a Karmada member.
    Member,
}

/// The `source` of an [`Error::Config`]. It reads as its cause does, and carries the
/// [`ConfigOrigin`], for which the released variant has no field.
#[derive(Debug)]
struct ConfigCause {
    origin: ConfigOrigin,
    cause: BoxError,
}

impl fmt::Display for ConfigCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl StdError for ConfigCause {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.source()
    }
}

/// Iterates over an error and its causes, outermost first.
pub(crate) fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Formats an error and its causes as one line. A cause that is already quoted is left out.
pub(crate) fn describe(error: &(dyn StdError + 'static)) -> String {
    let mut line = error.to_string();
    for cause in chain(error).skip(1) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// Returns the message of the innermost cause.
pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    chain(error).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_error_keeps_its_origin_whatever_its_words() {
        let error = Error::config(ConfigOrigin::KubeletCa, "the kubeconfig", "it is empty");

        assert_eq!(error.config_origin(), Some(ConfigOrigin::KubeletCa));
        assert_eq!(
            describe(&error),
            "could not load the kubeconfig: it is empty"
        );
        assert_eq!(Error::Cancelled.config_origin(), None);
    }
}
