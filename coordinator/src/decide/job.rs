//! A job as it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::JobSummary;
use muster_messages::event::{JobState, TaskState};
use muster_messages::host::{HostRecord, Machine, Route};
use muster_messages::job::{Job, Reach, Target};
use muster_messages::task::{Lane, Queue, Role, TaskId};
use muster_messages::value::{JobId, NodeName, SiteName};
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
    /// The sites that host records named for the job's nodes when it was accepted.
    pub(crate) recorded_sites: BTreeMap<NodeName, SiteName>,
    pub(crate) cancelled: bool,
    /// Set once every task has ended and every event is published.
    pub(crate) outcome: Option<JobSummary>,
}

impl JobRecord {
    pub(crate) fn new(id: JobId, job: Job, lane: Lane, now: Timestamp) -> Self {
        let (deadline, cluster_uid) = (job.timeout().after(now), job.common().cluster_uid.clone());
        let recorded_sites = BTreeMap::new();
        Self { id, job, lane, created: now, deadline, cluster_uid, recorded_sites, cancelled: false, outcome: None }
    }

    pub(crate) fn targets(&self) -> Vec<Target> {
        self.job.targets_with(&self.recorded_sites)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.job.common().dry_run
    }

    /// Without whom the tasks of a site's targets can't go on. A monitor only lacks its probes.
    pub(crate) fn worker(&self, site: &SiteName) -> Role {
        if let Job::Monitor(_) = self.job { Role::Cluster(self.job.cluster()) } else { self.caller_role(site) }
    }

    /// Who claims or probes a site's targets. A dead host may have taken its site's agent with it.
    pub(crate) fn caller_role(&self, site: &SiteName) -> Role {
        match &self.job {
            Job::Leave(leave) if leave.settings.unreachable => Role::Cluster(self.job.cluster()),
            Job::Render(_) | Job::Nodes(_) => Role::Cluster(self.job.cluster()),
            _ => Role::Site(site.clone()),
        }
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
            machine: machine.clone(),
            route: Route { site: site.clone(), address: host.address, port, user, credential },
            reserved_by: TaskId { job: self.id.clone(), target: index },
            approves_csrs: join.settings.approve_csrs,
            joined: None,
        })
    }
}
