//! What can go wrong with a cluster.

use std::fmt;

use tower::BoxError;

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
    /// The API server did not answer, or is in trouble. This may pass.
    #[error("could not {operation}")]
    Unavailable {
        /// What was tried.
        operation: String,
        /// Why.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The request, or the server's certificate, is at fault, and would be again.
    #[error("could not {operation}: {reason}")]
    Rejected {
        /// What was tried.
        operation: String,
        /// Why.
        reason: String,
        /// The HTTP status, if there is one.
        status: Option<u16>,
    },
    /// There is no such cluster, kind or collector.
    #[error("{0}")]
    Absent(String),
    /// The cluster's manager does not have it ready.
    #[error("{0}")]
    NotReady(String),
    /// The handle was cancelled or shut down.
    #[error("the handle is shut down")]
    Cancelled,
    /// The cluster's bootstrap set-up is broken.
    #[error("{0}")]
    Bootstrap(String),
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

impl std::error::Error for ConfigCause {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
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

    pub(crate) fn of(operation: impl Into<String>, error: kube::Error) -> Self {
        let operation = operation.into();
        match error {
            kube::Error::Api(status) if [401, 403].contains(&status.code) => Self::Forbidden {
                operation,
                reason: status.message,
            },
            kube::Error::Api(status) if may_pass(&status) => Self::Unavailable {
                operation,
                source: status.message.into(),
            },
            kube::Error::Api(status) => Self::Rejected {
                operation,
                status: Some(status.code),
                reason: status.message,
            },
            other => {
                let reason = in_words(&other);
                // rustls's errors come wrapped in I/O errors, which hide their type.
                let is_tls = ["invalid peer certificate", "corrupt message"]
                    .iter()
                    .any(|words| reason.contains(words));
                if is_tls || !matches!(other, kube::Error::Service(_) | kube::Error::HyperError(_))
                {
                    Self::Rejected {
                        operation,
                        reason,
                        status: None,
                    }
                } else {
                    Self::Unavailable {
                        operation,
                        source: reason.into(),
                    }
                }
            }
        }
    }

    /// Whether another try may do better.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }

    pub(crate) fn chain(&self) -> String {
        chain(self)
    }
}

/// Server-side apply also answers 500 to an object that breaks its schema.
fn may_pass(status: &kube::core::Status) -> bool {
    let outages = [
        "failed calling webhook",
        "conversion webhook",
        "etcdserver",
        "rpc error",
        "deadline exceeded",
    ];
    matches!(status.code, 408 | 429 | 501..)
        || status.code == 500 && outages.iter().any(|words| status.message.contains(words))
}

fn chain(error: &dyn std::error::Error) -> String {
    let causes =
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |line, cause| {
        if line.contains(&cause) {
            line
        } else {
            format!("{line}: {cause}")
        }
    })
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |cause| cause.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// kube's own words for a failed plugin may quote its output, which holds secrets.
pub(crate) fn in_words(error: &kube::Error) -> String {
    use kube::client::AuthError;
    let own = |error: &(dyn std::error::Error + 'static)| match error.downcast_ref()? {
        AuthError::AuthExecRun { out, .. } => {
            Some(format!("its exec plugin failed ({})", out.status))
        }
        AuthError::AuthExecStart(cause) => {
            Some(format!("its exec plugin could not be started: {cause}"))
        }
        AuthError::AuthExecParse(_) => Some("its exec plugin printed no ExecCredential".to_owned()),
        _ => None,
    };
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| {
        cause.source()
    });
    causes.find_map(own).unwrap_or_else(|| chain(error))
}

/// Runs one API request with a deadline, since kube's client has none.
pub(crate) async fn request<T>(
    operation: impl Into<String>,
    work: impl Future<Output = Result<T, kube::Error>>,
) -> Result<T, Error> {
    match tokio::time::timeout(std::time::Duration::from_secs(15), work).await {
        Ok(result) => result.map_err(|error| Error::of(operation, error)),
        Err(_) => Err(Error::Unavailable {
            operation: operation.into(),
            source: "no answer in 15s".into(),
        }),
    }
}

/// Takes what may not be read for absent.
pub(crate) async fn if_permitted<T>(
    read: impl Future<Output = Result<Option<T>, Error>>,
) -> Result<Option<T>, Error> {
    match read.await {
        Err(Error::Forbidden { .. }) => Ok(None),
        other => other,
    }
}
