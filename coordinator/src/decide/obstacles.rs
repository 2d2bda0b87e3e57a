//! Finds what keeps a task from being offered to agents: an agent that is offline or too old or has
//! a wrong clock, an API server that is down, or a cluster whose UID is not known.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use muster_messages::call::CLOCK_TOLERANCE;
use muster_messages::event::WAITING_FOR;
use muster_messages::job::{Feature, JobKind};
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
    /// Returns what is wrong around a role's online agents.
    pub(crate) impairments: &'a dyn Fn(&Role) -> Impairments,
}

/// What may keep agents from working, though they are online.
#[derive(Default)]
pub(crate) struct Impairments {
    /// Whether none of a cluster's agents can reach its API server.
    pub(crate) is_api_server_down: bool,
    pub(crate) fastest_wrong_clock: Option<WrongClock>,
}

/// An agent's clock that differs from the coordinator's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WrongClock {
    /// It is negative for a clock that is behind.
    pub(crate) ahead: SignedDuration,
    pub(crate) description: String,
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
    ApiServer(ClusterName),
    Clock(WrongClock),
}

const WAITING_FOR_API_SERVER: &str = "waiting for the API server of cluster ";
const WAITING_FOR_CLOCK: &str = "waiting because ";

/// Returns how to remove the obstacle that a waiting task's message names.
pub(super) fn remedy_for(message: &str) -> &'static str {
    if message.starts_with(WAITING_FOR_API_SERVER) {
        "check the API server (`muster doctor` shows its error)"
    } else if message.starts_with(WAITING_FOR_CLOCK) {
        "correct that clock"
    } else {
        "start that agent (`muster agents` shows which are online)"
    }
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
            Self::ApiServer(cluster) => write!(f, "{WAITING_FOR_API_SERVER}{cluster}"),
            Self::Clock(clock) => write!(f, "{WAITING_FOR_CLOCK}{}", clock.description),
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
    now: Timestamp,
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

    // Such an agent would drop the task as expired. Any other still works, and can run the command
    // that corrects its clock.
    let time_left = job.deadline.duration_since(now).max(SignedDuration::ZERO);
    let clock = (agents.impairments)(&job.required_role(index, site)).fastest_wrong_clock;
    if let Some(clock) = clock.filter(|clock| clock.ahead >= time_left) {
        return Some(Obstacle::Clock(clock));
    }
    find_obstacle_in_cluster(job, cluster?, agents)
}

fn find_obstacle_in_cluster(
    job: &JobRecord,
    cluster: ClusterName,
    agents: Availability<'_>,
) -> Option<Obstacle> {
    if job.uid_of(&cluster).is_none() {
        return Some(Obstacle::Unbound(cluster));
    }
    if !job.waits_out_outages() {
        return None;
    }

    // A managed cluster has an API server of its own, of which heartbeats say nothing.
    let impairments = (agents.impairments)(&Role::Cluster(cluster.clone()));
    if impairments.is_api_server_down && job.job.common().managed.is_none() {
        return Some(Obstacle::ApiServer(cluster));
    }
    let is_too_fast =
        |clock: &WrongClock| clock.ahead.as_secs_f64() > CLOCK_TOLERANCE.duration().as_secs_f64();
    impairments
        .fastest_wrong_clock
        .filter(is_too_fast)
        .map(Obstacle::Clock)
}

impl JobRecord {
    /// Returns whether the job's tasks wait for a cluster that is down, as those do that change nodes.
    ///
    /// Other jobs either help to find the cause, or have a user who waits for their answer.
    pub(super) fn waits_out_outages(&self) -> bool {
        self.policy().takes_node_lease && self.kind() != JobKind::Exec
    }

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
