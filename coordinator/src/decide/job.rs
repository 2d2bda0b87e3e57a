//! A job as it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::JobSummary;
use muster_messages::event::{Action, JobState, Steer, TaskState};
use muster_messages::host::{HostRecord, Machine, Route};
use muster_messages::job::{Job, Means, Reach, Target};
use muster_messages::task::{Lane, Queue, Role, TaskId};
use muster_messages::value::{ClusterName, JobId, Managed, NodeName, SiteName};
use serde::{Deserialize, Serialize};

use super::TaskRecord;

/// They must fit the job's one message.
const MOST_STEERS: usize = 250;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobRecord {
    pub(crate) id: JobId,
    pub(crate) job: Job,
    pub(crate) lane: Lane,
    pub(crate) created: Timestamp,
    /// For a retry of a job that has ended, when the first of them was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry_of: Option<Timestamp>,
    pub(crate) deadline: Timestamp,
    /// The cluster that the job is pinned to; `None` until one of its agents has been heard from.
    pub(crate) cluster_uid: Option<String>,
    /// The same for the further clusters of an Apply.
    other_uids: BTreeMap<ClusterName, String>,
    /// The sites that host records named for the job's nodes when it was accepted.
    pub(crate) recorded_sites: BTreeMap<NodeName, SiteName>,
    /// Set if the job's hosts are stored apart from it.
    pub(crate) annex: Option<Annex>,
    pub(crate) by: Option<String>,
    /// Oldest first. Each is also an event.
    pub(crate) steers: Vec<Steer>,
    /// Set once every task has ended, after which the job can't be steered.
    pub(crate) is_closing: bool,
    /// Set once every event is published, too.
    pub(crate) outcome: Option<JobSummary>,
}

/// Names the parts that hold a job's hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Annex {
    pub(crate) sha256: String,
    pub(crate) parts: usize,
}

impl JobRecord {
    /// For a job that is accepted, or taken up again, `now`.
    pub(crate) fn deadline_of(job: &Job, now: Timestamp) -> Timestamp {
        let rollout = &job.common().rollout;
        rollout.deadline.map_or_else(
            || {
                job.timeout()
                    .after(rollout.start_at.map_or(now, |start| now.max(start.0)))
            },
            |end| end.0,
        )
    }

    /// A Node that is newer than this is not the one that the user meant.
    pub(crate) fn first_asked(&self) -> Timestamp {
        self.retry_of.unwrap_or(self.created)
    }

    pub(crate) fn last(&self, action: Action) -> Option<Timestamp> {
        self.steers
            .iter()
            .rfind(|steer| steer.action == action)
            .map(|steer| steer.at)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.last(Action::Cancel).is_some()
    }

    /// The pause that is in force.
    pub(crate) fn pause(&self) -> Option<&Steer> {
        self.steers
            .iter()
            .rfind(|steer| steer.action != Action::Retry)
            .filter(|steer| steer.action == Action::Pause)
    }

    /// It can then only be cancelled, or paused by its budget.
    pub(crate) fn is_steered_out(&self) -> bool {
        self.steers.len() >= MOST_STEERS
    }

    /// What would change nothing is not recorded.
    pub(crate) fn steer(&mut self, steer: Steer) {
        let is_news = match steer.action {
            _ if self.is_closing || self.is_cancelled() => false,
            Action::Cancel => true,
            _ if steer.reason.is_none() && self.is_steered_out() => false,
            Action::Pause => self.pause().is_none(),
            Action::Resume => self.pause().is_some(),
            _ => true,
        };
        self.steers.extend(is_news.then_some(steer));
    }

    /// Whether the task failed before the last request to retry.
    pub(crate) fn is_to_retry(&self, task: &TaskRecord) -> bool {
        task.status.state.went_wrong()
            && task.status.ended <= self.last(Action::Retry)
            && !self.is_cancelled()
    }

    /// A pause lets through what has touched its host, and what is retried during it.
    pub(crate) fn holds_back(&self, task: &TaskRecord) -> bool {
        self.pause().is_some_and(|pause| {
            !task.status.changed && task.reopened.is_none_or(|(_, at)| at < pause.at)
        })
    }

    pub(crate) fn new(id: JobId, job: Job, lane: Lane, now: Timestamp) -> Self {
        let (deadline, cluster_uid) = (
            Self::deadline_of(&job, now),
            job.common().cluster_uid.clone(),
        );
        let (other_uids, recorded_sites) = Default::default();
        Self {
            id,
            job,
            lane,
            created: now,
            retry_of: None,
            deadline,
            cluster_uid,
            other_uids,
            recorded_sites,
            annex: None,
            by: None,
            steers: Vec::new(),
            is_closing: false,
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
        if *cluster == self.job.cluster() {
            self.cluster_uid.as_ref()
        } else {
            self.other_uids.get(cluster)
        }
    }

    pub(crate) fn unpinned(&self) -> Vec<ClusterName> {
        let all = if let Job::Apply(apply) = &self.job {
            apply.agents()
        } else {
            [self.job.cluster()].into()
        };
        all.into_iter()
            .filter(|cluster| self.uid_of(cluster).is_none())
            .collect()
    }

    pub(crate) fn pin(&mut self, cluster: &ClusterName, uid: &str) {
        if *cluster == self.job.cluster() {
            self.cluster_uid.get_or_insert_with(|| uid.to_owned());
        } else {
            self.other_uids
                .entry(cluster.clone())
                .or_insert_with(|| uid.to_owned());
        }
    }

    /// The cluster whose agents a task needs, and the one that they reach through it. Logs over SSH need none.
    pub(crate) fn destination(&self, index: usize) -> Option<(ClusterName, Option<Managed>)> {
        match &self.job {
            Job::Apply(apply) => apply.destinations().into_iter().nth(index),
            Job::HostKeys(_) => None,
            Job::Logs(logs) if logs.sources.get(index)?.means == Means::Ssh => None,
            job => Some((job.cluster(), job.common().managed.clone())),
        }
    }

    /// Without whom the tasks of a site's targets can't go on. A monitor only lacks its probes.
    pub(crate) fn worker(&self, index: usize, site: &SiteName) -> Role {
        if let Job::Monitor(_) = self.job {
            Role::Cluster(self.job.cluster())
        } else {
            self.caller_role(index, site)
        }
    }

    /// Who claims or probes a site's targets. A dead host may have taken its site's agent with it.
    pub(crate) fn caller_role(&self, index: usize, site: &SiteName) -> Role {
        let is_for_sites = match &self.job {
            Job::Leave(leave) => !leave.settings.unreachable,
            job => matches!(job, Job::Join(_) | Job::Monitor(_)),
        };
        let destination = self.destination(index).filter(|_| !is_for_sites);
        destination.map_or_else(
            || Role::Site(site.clone()),
            |(cluster, _)| Role::Cluster(cluster),
        )
    }

    pub(crate) fn summarize(&self, tasks: &[Arc<TaskRecord>]) -> JobSummary {
        let mut counts = BTreeMap::new();
        for task in tasks {
            *counts.entry(task.status.state).or_default() += 1;
        }
        let is_open = tasks
            .iter()
            .any(|task| !task.status.state.has_ended() || self.is_to_retry(task));
        let state = match () {
            () if is_open && self.pause().is_some() => JobState::Paused,
            () if is_open => JobState::Running,
            () if self.is_cancelled() && counts.contains_key(&TaskState::Cancelled) => {
                JobState::Cancelled
            }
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
            ended: tasks
                .iter()
                .filter_map(|task| task.status.ended)
                .max()
                .filter(|_| !is_open),
            targets: tasks.len(),
            counts,
            by: self.by.clone(),
            paused: self
                .pause()
                .filter(|_| is_open)
                .map(|Steer { by, reason, .. }| {
                    reason.clone().unwrap_or_else(|| {
                        format!("{} has paused it", by.as_deref().unwrap_or("someone"))
                    })
                }),
            deadline: Some(self.deadline),
            cluster_uid: self.cluster_uid.clone(),
            lane: Some(self.lane.clone()).filter(|lane| !lane.is_shared()),
        }
    }

    pub(crate) fn queue(&self, role: Role) -> Queue {
        Queue {
            lane: self.lane.clone(),
            role,
        }
    }

    /// The record that the join at `index` wants for the machine that it found.
    pub(crate) fn host_record(
        &self,
        index: usize,
        site: &SiteName,
        machine: &Machine,
    ) -> Option<HostRecord> {
        let Job::Join(join) = &self.job else {
            return None;
        };
        let host = self.job.host(index)?;
        let Reach {
            user,
            port,
            credential,
            ..
        } = host.settings.reach;
        Some(HostRecord {
            cluster: self.job.cluster(),
            cluster_uid: self.cluster_uid.clone()?,
            managed: join.common.managed.clone(),
            machine: machine.clone(),
            route: Route {
                site: site.clone(),
                address: host.address,
                port,
                user,
                credential,
            },
            reserved_by: TaskId {
                job: self.id.clone(),
                target: index,
            },
            approves_csrs: join.settings.approve_csrs,
            joined: None,
        })
    }
}
