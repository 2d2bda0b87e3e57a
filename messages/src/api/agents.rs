//! The reply to `agents`, with what the first release did not list.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::reply::AgentStatus;

/// One item of the reply to `agents`. It can also be decoded as an [`AgentStatus`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentInfo {
    /// The agent's name, role and state.
    #[serde(flatten)]
    pub status: AgentStatus,
    /// When its credential expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_expires: Option<Timestamp>,
    /// How many seconds its clock is ahead of the coordinator's, or behind, if that is over 30.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_skew_seconds: Option<i64>,
    /// Its binary and its credential.
    #[serde(flatten)]
    pub installation: Installation,
}

impl AgentInfo {
    /// Adds what an agent has said about its installation to its status.
    pub fn new(
        status: AgentStatus,
        credential_expires: Option<Timestamp>,
        installation: Installation,
    ) -> Self {
        Self {
            status,
            credential_expires,
            clock_skew_seconds: None,
            installation,
        }
    }

    /// Says how wrong the agent's clock is, if it is.
    pub fn describe_clock(&self) -> Option<String> {
        let skew = SignedDuration::from_secs(self.clock_skew_seconds?);
        let direction = if skew.is_positive() {
            "ahead of"
        } else {
            "behind"
        };
        let size = SignedDuration::try_from(skew.unsigned_abs()).ok()?;
        let AgentStatus { agent, role, .. } = &self.status;
        Some(format!(
            "the clock of the agent {agent} of {role} is {size:#} {direction} the coordinator's"
        ))
    }
}

/// What an agent runs with, and how that can be changed. An agent of the first release does not say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Installation {
    /// The ID of the credential that the agent depends on, if Muster has issued it.
    ///
    /// Until a renewal is confirmed, this is the old credential, to which the agent may return.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_id: Option<String>,
    /// The SHA-256 of its binary, if it has a supervisor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary_sha256: Option<String>,
    /// Its CPU architecture, such as `x86_64` or `aarch64`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// How its binary and its credential are replaced.
    pub updates: UpdateMethod,
}

/// How an agent's binary and its credential are replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UpdateMethod {
    /// Over NATS, because the agent runs under `muster supervise`.
    Remote,
    /// With a new container image, or a new Secret.
    Container,
    /// By hand, on the agent's machine.
    #[default]
    #[serde(other)]
    Manual,
}

impl UpdateMethod {
    /// Returns why an agent can't be changed over NATS and what to do instead, or `None` if it can.
    pub fn obstacle(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Remote => None,
            Self::Container => Some((
                "it runs in a container",
                "update its image to upgrade it, and replace its credentials file or Secret with \
                 one from `muster enroll`",
            )),
            Self::Manual => Some((
                "it was not started by `muster supervise` with credentials from `muster enroll`",
                "write a new installer with `muster enroll --inventory`, and run it once on the \
                 agent's machine",
            )),
        }
    }
}
