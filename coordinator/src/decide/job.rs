//! A job as it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::JobSummary;
use muster_messages::event::{JobState, TaskState};
use muster_messages::host::{HostRecord, Machine, Route};
use muster_messages::job::{Job, Means, Reach, Target};
use muster_messages::task::{Lane, Queue, Role, TaskId};
use muster_messages::value::{ClusterName, JobId, Managed, NodeName, SiteName};
use serde::{Deserialize, Serialize};

use super::TaskRecord;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobRecord {
    pub(crate) id: JobId,
    pub(crate) job: Job,
    pub(crate) lane: Lane,
    pub(crate) created: Timestamp,
    pub(crate) deadline: Timestamp,
    /// The cluster that the job is pinned to; `None` until one of its agents has been heard from.
    pub(crate) cluster_uid: Option<String>,
    /// The same for the further clusters of an Apply.
    other_uids: BTreeMap<ClusterName, String>,
    /// The sites that host records named for the job's nodes when it was accepted.
    pub(crate) recorded_sites: BTreeMap<NodeName, SiteName>,
    pub(crate) cancelled: bool,
    /// Set once every task has ended and every event is published.
    pub(crate) outcome: Option<JobSummary>,
}

impl JobRecord {
    pub(crate) fn new(id: JobId, job: Job, lane: Lane, now: Timestamp) -> Self {
        let (deadline, cluster_uid) = (job.timeout().after(now), job.common().cluster_uid.clone());
        let (other_uids, recorded_sites) = Default::default();
        Self {
            id,
            job,
            lane,
            created: now,
            deadline,
            cluster_uid,
            other_uids,
            recorded_sites,
            cancelled: false,
            outcome: None,
        }
    }

    pub(crate) fn targets(&self) -> Vec<Target> {
        self.job.targets_with(&self.recorded_sites)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.job.common().dry_run
    }

    pub(crate) fn uid_of(&self, cluster: &ClusterName) -> Option<&String> {
        if *cluster == self.job.cluster() { self.cluster_uid.as_ref() } else { self.other_uids.get(cluster) }
    }

    pub(crate) fn unpinned(&self) -> Vec<ClusterName> {
        let all = if let Job::Apply(apply) = &self.job { apply.agents() } else { [self.job.cluster()].into() };
        all.into_iter().filter(|cluster| self.uid_of(cluster).is_none()).collect()
    }

    pub(crate) fn pin(&mut self, cluster: &ClusterName, uid: &str) {
        if *cluster == self.job.cluster() {
            self.cluster_uid.get_or_insert_with(|| uid.to_owned());
        } else {
            self.other_uids.entry(cluster.clone()).or_insert_with(|| uid.to_owned());
        }
    }

    /// The cluster whose agents a task needs, and the one that they reach through it. Logs over SSH need none.
    pub(crate) fn destination(&self, index: usize) -> Option<(ClusterName, Option<Managed>)> {
        match &self.job {
            Job::Apply(apply) => apply.destinations().into_iter().nth(index),
            Job::Logs(logs) if logs.sources.get(index)?.means == Means::Ssh => None,
            job => Some((job.cluster(), job.common().managed.clone())),
        }
    }

    /// Without whom the tasks of a site's targets can't go on. A monitor only lacks its probes.
    pub(crate) fn worker(&self, index: usize, site: &SiteName) -> Role {
        if let Job::Monitor(_) = self.job { Role::Cluster(self.job.cluster()) } else { self.caller_role(index, site) }
    }

    /// Who claims or probes a site's targets. A dead host may have taken its site's agent with it.
    pub(crate) fn caller_role(&self, index: usize, site: &SiteName) -> Role {
        let is_for_sites = match &self.job {
            Job::Leave(leave) => !leave.settings.unreachable,
            job => matches!(job, Job::Join(_) | Job::Monitor(_)),
        };
        let destination = self.destination(index).filter(|_| !is_for_sites);
        destination.map_or_else(|| Role::Site(site.clone()), |(cluster, _)| Role::Cluster(cluster))
    }

    pub(crate) fn summarize(&self, tasks: &[Arc<TaskRecord>]) -> JobSummary {
        let mut counts = BTreeMap::new();
        for task in tasks {
            *counts.entry(task.status.state).or_default() += 1;
        }
        let state = match () {
            () if !counts.keys().all(|state| state.has_ended()) => JobState::Running,
            () if self.cancelled && counts.contains_key(&TaskState::Cancelled) => JobState::Cancelled,
            () if counts.keys().all(|state| state.went_well()) => JobState::Succeeded,
            () => JobState::Failed,
        };
        JobSummary {
            job: self.id.clone(),
            kind: self.job.kind(),
            cluster: self.job.cluster(),
            managed: self.job.common().managed.clone(),
            dry_run: self.is_dry_run(),
            state,
            created: self.created,
            ended: tasks.iter().filter_map(|task| task.status.ended).max().filter(|_| state != JobState::Running),
            targets: tasks.len(),
            counts,
        }
    }

    pub(crate) fn queue(&self, role: Role) -> Queue {
        Queue { lane: self.lane.clone(), role }
    }

    /// The record that the join at `index` wants for the machine that it found.
    pub(crate) fn host_record(&self, index: usize, site: &SiteName, machine: &Machine) -> Option<HostRecord> {
        let Job::Join(join) = &self.job else { return None };
        let host = join.host(index)?;
        let Reach { user, port, credential, .. } = host.settings.reach;
        Some(HostRecord {
            cluster: self.job.cluster(),
            cluster_uid: self.cluster_uid.clone()?,
            managed: join.common.managed.clone(),
            machine: machine.clone(),
            route: Route { site: site.clone(), address: host.address, port, user, credential },
            reserved_by: TaskId { job: self.id.clone(), target: index },
            approves_csrs: join.settings.approve_csrs,
            joined: None,
        })
    }
}
