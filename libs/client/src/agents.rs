//! Decides from the list of agents which cluster a job is for, and which keys its secrets need.

use std::collections::BTreeSet;

use muster_bus::SealingKey;
use muster_messages::access::Scope;
use muster_messages::api::{AgentStatus, RoleKey};
use muster_messages::job::Job;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{ClusterName, SiteName};

use crate::client::Client;
use crate::decoded::Decoded;
use crate::error::{Error, Result};

/// The agents that could run a job, online or not.
#[derive(Clone, Debug)]
pub struct Agents {
    /// Sorted by role.
    agents: Vec<AgentStatus>,
    /// Whether every agent could be decoded.
    is_complete: bool,
    /// The user's scope. The agents outside it are not listed.
    pub(crate) user_scope: Scope,
    /// A public key whose private key nobody has.
    unusable_key: String,
}

impl Client {
    /// Returns the service's agents for the shared scope, and embedded agents for any other.
    pub async fn agents_of(&self, scope: &QueueScope) -> Result<Decoded<Agents>> {
        let mut listed = self.agents().await?;
        listed
            .value
            .retain(|agent| agent.embedded != scope.is_shared());
        listed.value.sort_by(|one, other| one.role.cmp(&other.role));

        let is_complete = listed.skipped == 0;
        let user_scope = self.user().map_or(Scope::UNLIMITED, |it| it.scope.clone());
        Ok(listed.map(|agents| Agents {
            agents,
            is_complete,
            user_scope,
            unusable_key: SealingKey::ephemeral().public(),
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

    /// Returns the site of each site agent that is online.
    pub fn online_sites(&self) -> impl Iterator<Item = &SiteName> {
        self.agents.iter().filter_map(|agent| match &agent.role {
            Role::Site(name) if agent.online => Some(name),
            _ => None,
        })
    }

    /// Whether this role is in the user's scope, so that its agents would be listed.
    pub fn is_visible(&self, role: &Role) -> bool {
        self.user_scope.has_agents_of(role)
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
    /// Offline agents count only if none is online. For a role outside the user's scope, it returns a
    /// key that nobody can decrypt with. The job can then be sent to the coordinator, whose refusal
    /// names the missing right, and is audited.
    pub fn sealing_key(&self, role: &Role) -> Result<&str> {
        if !self.is_visible(role) {
            return Ok(&self.unusable_key);
        }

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

    /// Encrypts the job's settings that may be secret to the agents that need them.
    ///
    /// `last_known_keys` comes from [`Client::keys`], and serves the sites that have no agent here.
    pub fn seal_settings(&self, job: &mut Job, last_known_keys: &[RoleKey]) -> Result<()> {
        job.seal_secret_settings(|role, secrets| {
            let key = match self.current_or_last_key(role, last_known_keys) {
                // That error's advice is about SSH credentials.
                Err(Error::UnknownSite(role)) => Err(Error::NoSealingKey(role)),
                other => other,
            }?;
            Ok(muster_bus::seal(key, secrets)?)
        })
    }

    /// Returns the key of a role's agents, or for a site that has none here, the last that it had.
    pub(crate) fn current_or_last_key<'a>(
        &'a self,
        role: &Role,
        last_known_keys: &'a [RoleKey],
    ) -> Result<&'a str> {
        let is_listed = self.with_role(role).next().is_some();
        if !matches!(role, Role::Site(_)) || is_listed || !self.is_visible(role) {
            return self.sealing_key(role);
        }

        match last_known_keys.iter().rfind(|known| known.role == *role) {
            Some(known) => Ok(&known.key),
            None => Err(Error::UnknownSite(role.clone())),
        }
    }

    fn with_role<'a>(&'a self, role: &Role) -> impl Iterator<Item = &'a AgentStatus> {
        let first = self.agents.partition_point(|agent| agent.role < *role);
        let rest = self.agents[first..].iter();
        rest.take_while(move |agent| agent.role == *role)
    }
}
