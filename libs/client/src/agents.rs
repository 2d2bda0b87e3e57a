//! Decides from the list of agents which cluster a job is for, and which keys its secrets need.

use std::collections::BTreeSet;

use muster_messages::api::AgentStatus;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{ClusterName, SiteName};

use crate::client::Client;
use crate::decoded::Decoded;
use crate::error::{Error, Result};

/// The agents that could run a job, online or not.
#[derive(Clone, Debug)]
pub struct Agents {
    agents: Vec<AgentStatus>,
    /// Whether every agent could be decoded.
    is_complete: bool,
}

impl Client {
    /// Returns the service's agents for the shared scope, and embedded agents for any other.
    pub async fn agents_of(&self, scope: &QueueScope) -> Result<Decoded<Agents>> {
        let mut listed = self.agents().await?;
        listed
            .value
            .retain(|agent| agent.embedded != scope.is_shared());

        let is_complete = listed.skipped == 0;
        Ok(listed.map(|agents| Agents {
            agents,
            is_complete,
        }))
    }
}

impl Agents {
    /// Returns the clusters that have an agent.
    pub fn clusters(&self) -> BTreeSet<&ClusterName> {
        self.agents
            .iter()
            .filter_map(|agent| match &agent.role {
                Role::Cluster(name) => Some(name),
                _ => None,
            })
            .collect()
    }

    /// Returns the sites that have an agent.
    pub fn sites(&self) -> BTreeSet<&SiteName> {
        self.agents
            .iter()
            .filter_map(|agent| match &agent.role {
                Role::Site(name) => Some(name),
                _ => None,
            })
            .collect()
    }

    /// Whether some agent of this role is online.
    pub fn is_online(&self, role: &Role) -> bool {
        self.with_role(role).any(|agent| agent.online)
    }

    /// Returns the cluster for a job: the one that is `named`, or else the only one there is.
    ///
    /// `None` stands for the cluster `default`, which is chosen if it has an agent or if no cluster
    /// has one.
    pub fn choose_cluster(&self, named: Option<ClusterName>) -> Result<Option<ClusterName>> {
        let clusters = self.clusters();
        if named.is_some() || clusters.contains(&ClusterName::default()) {
            return Ok(named);
        }
        if !self.is_complete {
            return Err(Error::UnknownClusters);
        }

        let mut candidates: Vec<_> = clusters.into_iter().cloned().collect();
        if candidates.len() > 1 {
            return Err(Error::AmbiguousCluster(candidates));
        }
        Ok(candidates.pop())
    }

    /// Returns the public key to which secrets for this role are encrypted.
    ///
    /// Offline agents count only if none is online.
    pub fn sealing_key(&self, role: &Role) -> Result<&str> {
        let is_online = self.is_online(role);
        let mut keys: BTreeSet<&str> = self
            .with_role(role)
            .filter(|agent| agent.online == is_online)
            .filter_map(|agent| agent.sealing_key.as_deref())
            .collect();

        if keys.len() > 1 {
            return Err(Error::ConflictingSealingKeys(role.clone()));
        }
        keys.pop_first()
            .ok_or_else(|| Error::NoSealingKey(role.clone()))
    }

    pub(crate) fn has_role(&self, role: &Role) -> bool {
        self.with_role(role).next().is_some()
    }

    fn with_role<'a>(&'a self, role: &Role) -> impl Iterator<Item = &'a AgentStatus> {
        self.agents.iter().filter(move |agent| agent.role == *role)
    }
}
