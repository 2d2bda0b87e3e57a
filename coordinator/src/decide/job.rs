//! A job as it is stored, and the tasks that follow from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::JobSummary;
use muster_messages::call::Intent;
use muster_messages::event::{JobState, TaskState};
use muster_messages::job::{Job, Method, Target};
use muster_messages::task::{Attempt, JoinOrder, Lane, Queue, Role, Task, TaskId, Work};
use muster_messages::value::JobId;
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
    pub(crate) cancelled: bool,
    /// Set once every task has ended and every event is published.
    pub(crate) outcome: Option<JobSummary>,
}

impl JobRecord {
    pub(crate) fn new(id: JobId, job: Job, lane: Lane, now: Timestamp) -> Self {
        let (deadline, cluster_uid) = (job.timeout().after(now), job.common().cluster_uid.clone());
        Self { id, job, lane, created: now, deadline, cluster_uid, cancelled: false, outcome: None }
    }

    pub(crate) fn summarize(&self, tasks: &[Arc<TaskRecord>]) -> JobSummary {
        let mut counts = BTreeMap::new();
        for task in tasks {
            *counts.entry(task.status.state).or_default() += 1;
        }
        let state = match () {
            () if !counts.keys().all(|state| state.has_ended()) => JobState::Running,
            () if counts.contains_key(&TaskState::Cancelled) => JobState::Cancelled,
            () if counts.keys().all(|&state| state == TaskState::Succeeded) => JobState::Succeeded,
            () => JobState::Failed,
        };
        JobSummary {
            job: self.id.clone(),
            kind: self.job.kind(),
            cluster: self.job.cluster(),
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

    /// What the site is to do in the task's current attempt.
    pub(crate) fn work(&self, target: &Target, task: &TaskRecord) -> Option<Task> {
        let Job::Join(join) = &self.job else { return None };
        let sealed_credential = join.common.sealed_credentials.get(&target.site).cloned();
        let order = JoinOrder { target: target.clone(), settings: join.settings.clone(), sealed_credential };
        self.task(task.status.index, task.status.attempt, Role::Site(target.site.clone()), Work::Join(Box::new(order)))
    }

    /// What the cluster role is to watch, once the site has reserved a Node name.
    pub(crate) fn watch(&self, task: &TaskRecord) -> Option<Task> {
        let watch = task.watch.as_ref()?;
        let tokens = watch.machine.method == Method::Kubeadm && (watch.intent != Intent::Keep || watch.attempt > 1);
        let work = Work::Watch { node: watch.machine.name.clone(), tokens };
        self.task(task.status.index, watch.attempt, Role::Cluster(self.job.cluster()), work)
    }

    fn task(&self, target: usize, number: u32, role: Role, work: Work) -> Option<Task> {
        Some(Task {
            attempt: Attempt { task: TaskId { job: self.id.clone(), target }, number },
            queue: self.queue(role),
            expires: self.deadline,
            cluster: self.job.cluster(),
            cluster_uid: self.cluster_uid.clone()?,
            work,
        })
    }
}
