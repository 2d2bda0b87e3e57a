//! What can go wrong, by what the user has to do about it.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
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
    #[error("no SSH handshake with {place}")]
    Handshake { place: String, source: russh::Error },
    #[error("the ProxyCommand for {place} failed: {said}")]
    Proxy { place: String, said: String },
    #[error("this host key is not known: {0}")]
    HostKeyUnknown(Box<UnknownKey>),
    #[error(
        "the host key of {place} has changed: it offers {offered}, which is not the one in {expected_by}"
    )]
    HostKeyChanged {
        place: String,
        offered: String,
        expected_by: String,
    },
    #[error("the host key of {place} is revoked in {revoked_by}")]
    HostKeyRevoked { place: String, revoked_by: String },
    #[error("could not use {}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{place}: {problem}")]
    Config { place: String, problem: String },
    #[error("at the jump host {place}")]
    Jump { place: String, source: Arc<Error> },
    #[error("could not read the key {origin}: {reason}")]
    Key { origin: String, reason: String },
    #[error("{user}@{place} refused the login; {account}")]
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
    #[error("no answer for {}s while trying to {operation}", limit.as_secs())]
    TimedOut {
        operation: &'static str,
        limit: Duration,
    },
    #[error("the account can't run commands: {reason}")]
    NoShell { reason: String },
    #[error("could not write {path} on the host: {reason}")]
    Upload { path: String, reason: String },
}

impl Error {
    /// Whether the link may be at fault, so that a login which has worked before is worth another try.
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

    /// The error itself, or the one at the jump host that it came from.
    pub fn cause(&self) -> &Self {
        if let Self::Jump { source, .. } = self {
            source.cause()
        } else {
            self
        }
    }
}

/// Puts a deadline on `work`.
pub(crate) async fn within<T>(
    limit: Duration,
    operation: &'static str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or(Err(Error::TimedOut { operation, limit }))
}
