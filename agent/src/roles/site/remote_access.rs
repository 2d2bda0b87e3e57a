//! The ways of reaching a host that a site's agent can be told to refuse.

use std::fmt;

use muster_messages::failure::{Code, Failure};

/// A way for a user to do anything on a site's hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RemoteAccess {
    /// `muster exec`, and any other `Exec` job.
    Exec,
    /// `muster ssh` and `muster proxy`.
    Ssh,
}

impl RemoteAccess {
    /// Returns the failure with which the agent of this name refuses it.
    pub(super) fn refusal(self, agent: &str) -> Failure {
        Failure::new(
            Code::SITE_DENIED,
            format!("the site's agent {agent} was started with `--deny {self}`"),
            format!("to allow it, restart that agent without {self} in --deny or MUSTER_DENY"),
        )
    }
}

impl fmt::Display for RemoteAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exec => "exec",
            Self::Ssh => "ssh",
        })
    }
}
