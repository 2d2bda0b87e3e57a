//! The crate's error, with one variant for each thing that a user may have to fix.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::UnknownKey;

/// An SSH operation that failed. No variant holds a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it is")]
pub enum Error {
    #[error("could not reach {place}")]
    Unreachable { place: String, source: io::Error },
    #[error("{address} is outside the allowed address ranges")]
    NotAllowed { address: IpAddr },
    #[error("the SSH handshake with {place} failed")]
    Handshake { place: String, source: russh::Error },
    #[error("the ProxyCommand for {place} failed: {said}")]
    Proxy { place: String, said: String },
    #[error("this host key is not known: {0}")]
    HostKeyUnknown(Box<UnknownKey>),
    #[error(
        "the host key of {place} has changed: it offers {offered}, which is not the one in \
         {expected_by}"
    )]
    HostKeyChanged {
        place: String,
        offered: String,
        expected_by: String,
    },
    #[error("the host key of {place} is revoked in {revoked_by}")]
    HostKeyRevoked { place: String, revoked_by: String },
    #[error("could not access {}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{place}: {problem}")]
    Config { place: String, problem: String },
    #[error("at the jump host {place}")]
    Jump { place: String, source: Arc<Error> },
    #[error("could not read the key {origin}: {reason}")]
    Key { origin: String, reason: String },
    #[error("SSH authentication failed for {user}@{place}; {account}")]
    Denied {
        user: String,
        place: String,
        account: String,
        hung_up: bool,
    },
    #[error("{user} can't become root: {reason}")]
    Sudo { user: String, reason: String },
    #[error("the connection was lost while trying to {operation}")]
    Lost { operation: &'static str },
    #[error("timed out after {}s while trying to {operation}", limit.as_secs())]
    TimedOut {
        operation: &'static str,
        limit: Duration,
    },
    #[error("the account can't run commands: {reason}")]
    NoShell { reason: String },
    #[error("the SSH server refused to allocate a terminal")]
    NoTerminal,
    #[error("could not write {path} on the host: {reason}")]
    Upload { path: String, reason: String },
}

impl Error {
    /// Returns whether the network may be at fault, so that a login that has worked before is
    /// worth another try.
    pub fn is_transient(&self) -> bool {
        use Error::{Denied, Handshake, Lost, Proxy, TimedOut, Unreachable};
        matches!(
            self.cause(),
            Unreachable { .. }
                | Proxy { .. }
                | Handshake { .. }
                | Lost { .. }
                | TimedOut { .. }
                | Denied { hung_up: true, .. }
        )
    }

    /// Returns the underlying error: the one at a jump host, or else this one.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Jump { source, .. } => source.cause(),
            other => other,
        }
    }

    pub(crate) fn file(path: &Path, source: io::Error) -> Self {
        Self::File {
            path: path.to_owned(),
            source,
        }
    }
}

/// Runs `work`, and fails with [`Error::TimedOut`] if it takes longer than `limit`.
pub(crate) async fn with_timeout<T>(
    limit: Duration,
    operation: &'static str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or(Err(Error::TimedOut { operation, limit }))
}
