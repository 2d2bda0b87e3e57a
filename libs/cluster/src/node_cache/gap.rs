//! The reasons why a watch has no data to show.

use kube::runtime::watcher;

use crate::error::root_cause;

/// The reason why the cache can't be read at present.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Gap {
    /// It is being listed, and nothing has gone wrong.
    #[error("the cache is still loading")]
    Listing,
    /// The API server does not answer.
    #[error("{0}")]
    Outage(String),
    /// The API server does not let this client watch Nodes.
    #[error("{0}")]
    Forbidden(String),
}

impl Gap {
    pub(crate) fn from_watch_error(error: &watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};

        let status = match error {
            InitialListFailed(kube::Error::Api(status))
            | WatchStartFailed(kube::Error::Api(status))
            | WatchFailed(kube::Error::Api(status))
            | WatchError(status) => status,
            other => return Self::Outage(root_cause(other)),
        };
        match status.code {
            403 => Self::Forbidden(status.message.clone()),
            // The resource version has expired.
            410 => Self::Listing,
            _ => Self::Outage(status.message.clone()),
        }
    }
}
