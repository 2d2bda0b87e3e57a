//! Decides whether one more node may be out of service, counting those of all jobs of its cluster.
//!
//! A task takes a permit before it drains its node. The permit outlasts the task until the node is
//! [back in service](super::return_to_service), so a crash can't hide an unavailable node.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU16;
use std::sync::Arc;

use muster_messages::event::TaskState;
use muster_messages::value::{ClusterName, JobId, Managed, NodeName, SiteName};
use serde::{Deserialize, Serialize};

use super::job::JobRecord;
use super::node_lease::{NodeLease, Party};
use super::task::TaskRecord;

/// How many of a cluster's nodes may be out of service, unless a job says.
const DEFAULT_MAX_UNAVAILABLE: usize = 10;

/// The permits of one cluster, oldest first, as they are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Permits(pub(crate) Vec<Permit>);

/// The record of a node that a task has been allowed to take out of service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Permit {
    /// The node lease under which it was granted. The task has the permit while it has that lease.
    pub(crate) lease: NodeLease,
    pub(crate) node: NodeName,
    pub(crate) site: SiteName,
    pub(crate) hosts_agent: bool,
    pub(crate) cluster: ClusterName,
    pub(crate) managed: Option<Managed>,
    pub(crate) cluster_uid: String,
    pub(crate) state: NodeService,
}

/// What is known of a permit's node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeService {
    /// It is being worked on, or has not yet been seen since.
    Out,
    /// Its task has changed it and has stopped, and it is not Ready.
    Stranded,
    /// It is back in service, and no longer counts.
    Returned,
}

impl Permit {
    /// Returns the permit that a task would get, if it has a node and its job has a cluster.
    pub(crate) fn new(party: Party<'_>, hosts_agent: bool) -> Option<Self> {
        let Party { job, task } = party;
        Some(Self {
            lease: party.lease(),
            node: task.status.node.clone()?,
            site: task.status.site.clone(),
            hosts_agent,
            cluster: job.job.cluster(),
            managed: job.job.common().managed.clone(),
            cluster_uid: job.cluster_uid.clone()?,
            state: NodeService::Out,
        })
    }
}

impl Permits {
    /// Adds `wanted` if there is room for it. A task that has begun to change its host always has.
    pub(crate) fn grant(&mut self, party: Party<'_>, wanted: &Permit) {
        if self.0.contains(wanted) {
            return;
        }
        let Party { job, task } = party;
        let has_room = Unavailable::new(job, self).room_for(task, wanted.hosts_agent) == Room::Free;
        if !has_room && !task.turn.has_acted {
            return;
        }

        let is_replaced = |permit: &Permit| permit.lease.is_of(job) && permit.node == wanted.node;
        self.0.retain(|permit| !is_replaced(permit));
        self.0.push(wanted.clone());
    }

    /// Removes the permits of a job's tasks that have succeeded.
    pub(crate) fn release_succeeded(&mut self, job: &JobRecord, tasks: &[Arc<TaskRecord>]) {
        for permit in self.0.clone() {
            let task = tasks.get(permit.lease.holder.target);
            let has_succeeded = task.is_some_and(|task| task.status.state == TaskState::Succeeded);
            if has_succeeded && permit.lease.is_of(job) {
                self.release(&permit);
            }
        }
    }

    /// Removes the permit of a task that has succeeded, and those that earlier tasks left on its node.
    fn release(&mut self, succeeded: &Permit) {
        let Some(position) = self.position_of(succeeded) else {
            return;
        };
        let later = self.0.split_off(position + 1);
        self.0.retain(|permit| permit.node != succeeded.node);
        self.0.extend(later);
    }

    /// Gives a permit a new state, or removes it if that is `None`.
    pub(crate) fn update(&mut self, permit: &Permit, state: Option<NodeService>) {
        match (self.position_of(permit), state) {
            (Some(position), Some(state)) => self.0[position].state = state,
            (Some(position), None) => drop(self.0.remove(position)),
            (None, _) => {}
        }
    }

    fn position_of(&self, permit: &Permit) -> Option<usize> {
        self.0.iter().position(|other| other.lease == permit.lease)
    }
}

/// Whether one more node may be out of service.
#[derive(Debug, PartialEq)]
pub(super) enum Room<'a> {
    Free,
    /// Not until a node that is being worked on is back. It may be one of this other job.
    Taken(Option<&'a JobId>),
    /// Not until one of these nodes, which jobs have left out of service, is repaired.
    Lost(&'a BTreeSet<&'a NodeName>),
}

/// The nodes of a cluster that are out of service, as they limit one job.
pub(super) struct Unavailable<'a> {
    cluster: Group<'a>,
    sites: HashMap<&'a SiteName, Group<'a>>,
    cluster_limit: usize,
    site_limit: usize,
}

/// The nodes of one site, or of the whole cluster, that are out of service.
#[derive(Default)]
struct Group<'a> {
    /// Those that are being worked on.
    busy: BTreeSet<&'a NodeName>,
    stranded: BTreeSet<&'a NodeName>,
    /// Whether the host of one of `busy` runs an agent.
    has_agent_host: bool,
    /// Another job that has one of `busy`.
    other_job: Option<&'a JobId>,
}

impl<'a> Unavailable<'a> {
    pub(super) fn new(job: &JobRecord, permits: &'a Permits) -> Self {
        let limit = |given: Option<NonZeroU16>, default| given.map_or(default, |n| n.get().into());
        let max_unavailable = job.disruption().and_then(|it| it.max_unavailable);
        let mut nodes = Self {
            cluster: Group::default(),
            sites: HashMap::new(),
            cluster_limit: limit(max_unavailable, DEFAULT_MAX_UNAVAILABLE),
            site_limit: limit(job.rollout().site_concurrency, 1),
        };

        for permit in &permits.0 {
            let other_job = (!permit.lease.is_of(job)).then_some(&permit.lease.holder.job);
            for group in nodes.groups_of(&permit.site) {
                match permit.state {
                    NodeService::Out => group.add_busy(&permit.node, permit.hosts_agent, other_job),
                    NodeService::Stranded => group.add_stranded(&permit.node),
                    NodeService::Returned => {}
                }
            }
        }
        nodes
    }

    /// Counts the node of a task that is about to ask for its permit.
    pub(super) fn add(&mut self, task: &'a TaskRecord) {
        if let Some(node) = &task.status.node {
            for group in self.groups_of(&task.status.site) {
                group.add_busy(node, task.turn.hosts_agent, None);
            }
        }
    }

    /// Returns whether a task's node may be taken out of service.
    ///
    /// The host that runs an agent is never out together with another of its site, whose task would
    /// lose that agent.
    pub(super) fn room_for(&self, task: &TaskRecord, hosts_agent: bool) -> Room<'_> {
        let Some(node) = &task.status.node else {
            return Room::Free;
        };
        if let Some(site) = self.sites.get(&task.status.site) {
            let room = site.room_for(node, self.site_limit);
            if room != Room::Free {
                return room;
            }
            let involves_agent = hosts_agent || site.has_agent_host;
            if involves_agent && site.busy.iter().any(|other| *other != node) {
                return Room::Taken(site.other_job);
            }
        }
        self.cluster.room_for(node, self.cluster_limit)
    }

    /// Returns whether a job has left a task's node out of service.
    pub(super) fn is_stranded(&self, task: &TaskRecord) -> bool {
        let node = task.status.node.as_ref();
        node.is_some_and(|node| self.cluster.stranded.contains(node))
    }

    fn groups_of(&mut self, site: &'a SiteName) -> [&mut Group<'a>; 2] {
        [self.sites.entry(site).or_default(), &mut self.cluster]
    }
}

impl<'a> Group<'a> {
    fn add_busy(&mut self, node: &'a NodeName, hosts_agent: bool, other_job: Option<&'a JobId>) {
        self.stranded.remove(node);
        self.busy.insert(node);
        self.has_agent_host |= hosts_agent;
        self.other_job = self.other_job.or(other_job);
    }

    fn add_stranded(&mut self, node: &'a NodeName) {
        if !self.busy.contains(node) {
            self.stranded.insert(node);
        }
    }

    fn room_for(&self, node: &NodeName, limit: usize) -> Room<'_> {
        let is_busy = self.busy.contains(node);
        let busy = self.busy.len() - usize::from(is_busy);

        // Work on a node that is out already makes nothing worse, and may be its repair.
        let is_out = is_busy || self.stranded.contains(node);
        let stranded = if is_out { 0 } else { self.stranded.len() };

        if stranded >= limit {
            Room::Lost(&self.stranded)
        } else if busy + stranded >= limit {
            Room::Taken(self.other_job)
        } else {
            Room::Free
        }
    }
}
