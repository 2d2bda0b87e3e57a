//! Finds what keeps a task from being offered to agents: an agent that is offline or too old, or a
//! cluster whose UID is not known.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use muster_messages::event::WAITING_FOR;
use muster_messages::job::Feature;
use muster_messages::task::Role;
use muster_messages::value::{ClusterName, SiteName};

use super::job::JobRecord;
use super::task::TaskRecord;

/// What is known of the agents in a job's lane.
#[derive(Clone, Copy)]
pub(crate) struct Availability<'a> {
    /// Returns whether a role has an agent online.
    pub(crate) is_online: &'a dyn Fn(&Role) -> bool,
    pub(crate) outdated: &'a OutdatedAgents,
}

/// For each role that has one, an online agent that lacks a feature that the job requires.
pub(crate) type OutdatedAgents = HashMap<Role, OutdatedAgent>;

/// An agent that must be upgraded before its role can take part in a job.
#[derive(Clone, Debug)]
pub(crate) struct OutdatedAgent {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) version: String,
    pub(crate) lacks: Vec<Feature>,
}

/// Why a task can't be offered. It is displayed as the task's message.
#[derive(Clone, Debug)]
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

/// The obstacles of a job's tasks.
///
/// Tasks that need the same agents share a [`Group`], and each group is looked at once.
pub(super) struct Obstacles<'a> {
    placement_varies: bool,
    by_group: HashMap<Group<'a>, Option<Obstacle>>,
}

/// A set of tasks that need the same agents.
#[derive(PartialEq, Eq, Hash)]
enum Group<'a> {
    Site(&'a SiteName),
    Target(usize),
}

impl<'a> Obstacles<'a> {
    pub(super) fn find(
        job: &JobRecord,
        tasks: &'a [Arc<TaskRecord>],
        agents: Availability<'_>,
    ) -> Self {
        let mut obstacles = Self {
            placement_varies: job.policy().placement_varies,
            by_group: HashMap::new(),
        };
        for task in tasks.iter().filter(|task| !task.status.state.went_well()) {
            let entry = obstacles.by_group.entry(obstacles.group_of(task));
            entry.or_insert_with(|| find_obstacle(job, task, agents));
        }
        obstacles
    }

    pub(super) fn of<'b>(&'b self, task: &'b TaskRecord) -> Option<&'b Obstacle> {
        self.by_group.get(&self.group_of(task))?.as_ref()
    }

    fn group_of<'b>(&self, task: &'b TaskRecord) -> Group<'b> {
        if self.placement_varies {
            Group::Target(task.status.index)
        } else {
            Group::Site(&task.status.site)
        }
    }
}

fn find_obstacle(job: &JobRecord, task: &TaskRecord, agents: Availability<'_>) -> Option<Obstacle> {
    let index = task.status.index;
    let site = &task.status.site;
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
        return Some(Obstacle::Outdated(agent.clone()));
    }

    let unbound = cluster.filter(|cluster| job.uid_of(cluster).is_none());
    unbound.map(Obstacle::Unbound)
}

impl JobRecord {
    /// Returns an outdated agent of a role that takes part in the task of the target at `index`.
    ///
    /// One such agent is enough to hold the task back, since all agents of a role share a queue.
    pub(crate) fn outdated_agent_for<'a>(
        &self,
        index: usize,
        site: &SiteName,
        outdated: &'a OutdatedAgents,
    ) -> Option<&'a OutdatedAgent> {
        let of_cluster = || outdated.get(&Role::Cluster(self.needed_cluster(index)?));
        outdated
            .get(&self.pulling_role(index, site))
            .or_else(of_cluster)
    }

    fn needed_cluster(&self, index: usize) -> Option<ClusterName> {
        self.placement(index)?.cluster
    }
}
