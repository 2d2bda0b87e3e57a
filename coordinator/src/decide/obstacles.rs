//! Finds what keeps a task from being offered to agents: an agent that is offline or too old, or a
//! cluster whose UID is not known.

use std::fmt;

use muster_messages::event::WAITING_FOR;
use muster_messages::job::Feature;
use muster_messages::task::Role;
use muster_messages::value::{ClusterName, SiteName};

use super::job::JobRecord;

/// What is known of the agents in a job's lane.
#[derive(Clone, Copy)]
pub(crate) struct Availability<'a> {
    /// Returns whether a role has an agent online.
    pub(crate) is_online: &'a dyn Fn(&Role) -> bool,
    /// Returns an online agent of a role that lacks a feature that the job requires.
    pub(crate) outdated: &'a dyn Fn(&Role) -> Option<OutdatedAgent>,
}

/// An agent that must be upgraded before its role can take part in a job.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OutdatedAgent {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) version: String,
    pub(crate) lacks: Vec<Feature>,
}

/// Why a task can't be offered. It is displayed as the task's message.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Obstacle {
    Offline(Role),
    Outdated(OutdatedAgent),
    Unbound(ClusterName),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offline(role) => write!(f, "{WAITING_FOR}{role}"),
            Self::Outdated(OutdatedAgent {
                name,
                role,
                version,
                lacks,
            }) => {
                let lacks: Vec<_> = lacks.iter().map(Feature::to_string).collect();
                write!(
                    f,
                    "waiting for an upgrade of the agent {name} of {role}: version {version} does \
                     not support {}",
                    lacks.join(", ")
                )
            }
            Self::Unbound(cluster) => write!(
                f,
                "waiting for all agents of cluster {cluster} to report the same cluster UID"
            ),
        }
    }
}

/// Returns what keeps the target at `index` from starting.
pub(super) fn find_obstacle(
    job: &JobRecord,
    index: usize,
    site: &SiteName,
    agents: Availability<'_>,
) -> Option<Obstacle> {
    let cluster = job.needed_cluster(index);

    let cluster_role = cluster.clone().map(Role::Cluster);
    for role in cluster_role
        .into_iter()
        .chain([job.required_role(index, site)])
    {
        if !(agents.is_online)(&role) {
            return Some(Obstacle::Offline(role));
        }
    }
    if let Some(agent) = job.outdated_agent_for(index, site, agents.outdated) {
        return Some(Obstacle::Outdated(agent));
    }

    let unbound = cluster.filter(|cluster| job.uid_of(cluster).is_none());
    unbound.map(Obstacle::Unbound)
}

impl JobRecord {
    /// Returns an outdated agent of a role that takes part in the task of the target at `index`.
    ///
    /// One such agent is enough to hold the task back, since all agents of a role share a queue.
    pub(crate) fn outdated_agent_for(
        &self,
        index: usize,
        site: &SiteName,
        outdated: &dyn Fn(&Role) -> Option<OutdatedAgent>,
    ) -> Option<OutdatedAgent> {
        let of_cluster = || outdated(&Role::Cluster(self.needed_cluster(index)?));
        outdated(&self.pulling_role(index, site)).or_else(of_cluster)
    }

    fn needed_cluster(&self, index: usize) -> Option<ClusterName> {
        self.placement(index)?.cluster
    }
}
