//! The reply to `sites`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::value::{SiteName, TimeZone, Window, choice};

choice!(
    /// Whether a site is in use, and whether its agent is connected.
    #[non_exhaustive]
    SiteState, "a site's state" {
        /// No agent of the site has ever connected.
        NeverSeen = "never-seen",
        /// An agent of the site is connected.
        Online = "online",
        /// An agent of the site has connected before, and none is connected now.
        Offline = "offline",
        /// The site has been closed, whether or not an agent is connected.
        Retired = "retired",
    }
);

/// One item of the reply to `sites`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SiteStatus {
    /// The site's name.
    pub site: SiteName,
    /// Its state.
    pub state: SiteState,
    /// How many nodes it should have, in all clusters. That includes hosts that are yet to join.
    pub nodes: usize,
    /// How many of them are known to be Ready.
    pub ready: usize,
    /// How many of them are in a cluster that could not be asked.
    pub unknown: usize,
    /// The name of its agent, or of the last one that was online.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// That agent's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
    /// When one of its agents last sent a heartbeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Timestamp>,
    /// The versions that its Nodes report.
    pub kubelet_versions: Vec<String>,
    /// The ID of the credential that its agent uses, or last used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_id: Option<String>,
    /// When its agent's credential expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_expires: Option<Timestamp>,
    /// The time zone of its window.
    pub time_zone: TimeZone,
    /// Its maintenance window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// When it was retired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retired_at: Option<Timestamp>,
    /// Why it needs attention. It is empty for a healthy site, and for a retired one.
    pub problems: Vec<SiteProblem>,
}

impl SiteStatus {
    /// Returns the status of a site that has no nodes, no agent and no problems.
    pub fn new(site: SiteName, state: SiteState) -> Self {
        Self {
            site,
            state,
            nodes: 0,
            ready: 0,
            unknown: 0,
            agent: None,
            agent_version: None,
            last_seen: None,
            kubelet_versions: Vec::new(),
            credential_id: None,
            credential_expires: None,
            time_zone: TimeZone::default(),
            window: None,
            retired_at: None,
            problems: Vec::new(),
        }
    }
}

/// One reason why a site needs attention.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SiteProblem {
    /// The reason, for programs.
    pub reason: ProblemReason,
    /// The reason, for people.
    pub message: String,
    /// The first [`SiteProblem::MOST_NODES`] of the nodes that it is about.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}

impl SiteProblem {
    /// The most nodes that a problem names.
    pub const MOST_NODES: usize = 100;

    /// Returns a problem that names no nodes.
    pub fn new(reason: ProblemReason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            nodes: Vec::new(),
        }
    }
}

/// The stable name of a [`SiteProblem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ProblemReason {
    /// The site needs an agent, and none has ever connected.
    NeverSeen,
    /// No agent of the site is connected.
    Offline,
    /// An agent is another version than the coordinator, or an older build.
    AgentVersion,
    /// The agent's credential expires soon.
    CredentialExpiring,
    /// The agent's credential has expired.
    CredentialExpired,
    /// All of the site's credentials have been revoked.
    CredentialRevoked,
    /// Some Nodes are not Ready.
    NodesNotReady,
    /// Some hosts have joined, and their Nodes no longer exist.
    NodesMissing,
    /// Some hosts are expected, and have not joined.
    HostsNotJoined,
    /// Some nodes are in a cluster that could not be asked.
    NodesUnknown,
    /// A reason that a later release has added.
    #[serde(other)]
    Other,
}
