//! A site's record together with its agents' heartbeats, which are newer.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::sites::SiteState;
use muster_messages::api::{AgentInfo, AgentStatus};
use muster_messages::task::Role;

use super::record::{SiteAgent, SiteRecord};

/// An agent of a site that this coordinator has heard from since it started.
#[derive(Clone, Debug)]
pub(crate) struct HeardAgent {
    pub(crate) agent: SiteAgent,
    pub(crate) is_online: bool,
    /// Whether it lacks a setting that this build has.
    pub(crate) is_older_build: bool,
}

/// All that a coordinator knows of a site, apart from its nodes.
pub(crate) struct SiteView {
    pub(crate) record: Arc<SiteRecord>,
    pub(crate) heard: Vec<HeardAgent>,
}

/// The credential that a site's agent uses, or will use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Credential {
    Expires(Timestamp),
    Revoked,
    Unknown,
}

impl SiteView {
    pub(crate) fn state(&self) -> SiteState {
        if self.record.is_retired() {
            SiteState::Retired
        } else if self.is_online() {
            SiteState::Online
        } else if self.agent().is_some() {
            SiteState::Offline
        } else {
            SiteState::NeverSeen
        }
    }

    /// Returns whether it is a problem if the site has no agent.
    pub(crate) fn needs_agent(&self) -> bool {
        !self.record.is_retired() && (self.record.needs_agent || !self.heard.is_empty())
    }

    pub(crate) fn online_agents(&self) -> impl Iterator<Item = &HeardAgent> {
        self.heard.iter().filter(|heard| heard.is_online)
    }

    pub(crate) fn is_online(&self) -> bool {
        self.online_agents().next().is_some()
    }

    /// Returns the agent that stands for the site, which is the same at every coordinator.
    ///
    /// That is the online one whose credential expires first, or else the last one that was heard.
    pub(crate) fn agent(&self) -> Option<&SiteAgent> {
        let online = self.online_agents().map(|heard| &heard.agent);
        let most_urgent = online.min_by_key(|agent| {
            let expires = agent.credential_expires.unwrap_or(Timestamp::MAX);
            (expires, &agent.name)
        });
        most_urgent.or_else(|| self.last_heard())
    }

    pub(crate) fn last_seen(&self) -> Option<Timestamp> {
        Some(self.last_heard()?.seen)
    }

    fn last_heard(&self) -> Option<&SiteAgent> {
        let heard = self.heard.iter().map(|heard| &heard.agent);
        let all = heard.chain(&self.record.agent);
        all.min_by_key(|agent| Reverse(agent.seen))
    }

    /// Returns the row for the list of agents that keeps an offline site from vanishing.
    pub(crate) fn offline_agent(&self) -> Option<AgentInfo> {
        if self.state() != SiteState::Offline {
            return None;
        }
        Some(self.offline_row(self.agent()?.clone()))
    }

    /// Returns rows for the stored supervised agents that this coordinator has not heard from.
    pub(crate) fn unheard_agents(&self) -> impl Iterator<Item = AgentInfo> {
        let is_heard = |agent: &SiteAgent| self.heard.iter().any(|it| it.agent.name == agent.name);
        let stored = self.record.supervised.iter();
        stored
            .filter(move |agent| !is_heard(agent))
            .map(|agent| self.offline_row(agent.clone()))
    }

    /// Returns whether a row is of an agent that can't return, and whose site no longer needs it.
    pub(crate) fn is_obsolete(&self, row: &AgentInfo, now: Timestamp) -> bool {
        let has_lapsed = |expires| self.record.has_lapsed(expires, now);
        let stands_for_site = self.agent().is_some_and(|it| it.name == row.status.agent);
        !row.status.online && !stands_for_site && row.credential_expires.is_some_and(has_lapsed)
    }

    fn offline_row(&self, agent: SiteAgent) -> AgentInfo {
        let status = AgentStatus {
            agent: agent.name,
            role: Role::Site(self.record.site.clone()),
            online: false,
            embedded: false,
            last_seen: agent.seen,
            tasks: 0,
            version: agent.version,
            cluster_uid: None,
            sealing_key: agent.sealing_key,
        };
        AgentInfo::new(status, agent.credential_expires, agent.installation)
    }

    /// Returns when the credential of the site's agent expires, if that is known.
    pub(crate) fn credential_expires(&self) -> Option<Timestamp> {
        match self.credential() {
            Credential::Expires(time) => Some(time),
            Credential::Revoked | Credential::Unknown => None,
        }
    }

    /// Works out the credential from what the agent has said, and from what has been issued.
    pub(super) fn credential(&self) -> Credential {
        let announced = self.agent().and_then(|agent| agent.credential_expires);
        let Some(issued) = &self.record.credentials else {
            return announced.map_or(Credential::Unknown, Credential::Expires);
        };
        if let Some(expires) = announced
            && self.is_online()
        {
            return Credential::Expires(expires);
        }

        let issued = &issued.value;
        let Some(&newest) = issued.iter().max() else {
            return if self.is_online() {
                Credential::Unknown
            } else {
                Credential::Revoked
            };
        };
        Credential::Expires(match (announced, self.last_seen()) {
            // A credential that is newer than all in the list has not been registered yet.
            (Some(expires), _) if issued.contains(&expires) || expires > newest => expires,
            // An agent of the first release does not say. It may have the oldest that still worked.
            (None, Some(seen)) => {
                let usable = issued.iter().copied().filter(|expires| *expires >= seen);
                usable.min().unwrap_or(newest)
            }
            _ => newest,
        })
    }
}
