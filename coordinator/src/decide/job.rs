//! A job as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::JobInfo;
use muster_messages::api::audit::AuditEntry;
use muster_messages::event::{Action, JobState, Steer, TaskState};
use muster_messages::job::{Completion, Job, JobKind, Placement, Policy, Rollout, Target};
use muster_messages::task::{Queue, QueueScope, Role, TaskId};
use muster_messages::value::{ClusterName, JobId, NodeName, SiteName};
use serde::{Deserialize, Serialize};

use super::task::TaskRecord;

/// How many actions a job records. They must fit its one NATS message.
const MAX_ACTIONS: usize = 250;

/// The start of the reason for a pause that a user has asked for.
pub(crate) const REQUESTED_BY: &str = "requested by ";

/// A job as it is stored. The names of its fields are part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobRecord {
    pub(crate) id: JobId,
    /// The job as it was submitted, with what admission filled in. It never changes, so all
    /// revisions of the record share one copy of its hosts.
    pub(crate) job: Arc<Job>,
    /// Which agents may run the job: those of the service, or those of one embedded command.
    pub(crate) lane: QueueScope,
    pub(crate) created: Timestamp,
    /// For a job that retries one that has ended: when the first job of the chain was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retry_of: Option<Timestamp>,
    pub(crate) deadline: Timestamp,
    /// For an embedded job with windows: when its command last gave it its whole timeout again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resumed: Option<Timestamp>,
    /// The UID of the cluster that the job is bound to. It is `None` until an agent of that cluster
    /// has been heard from.
    pub(crate) cluster_uid: Option<String>,
    /// The UIDs of the other clusters, for a job that works on several.
    other_uids: BTreeMap<ClusterName, String>,
    /// The sites that host records named for the job's nodes when it was accepted.
    pub(crate) recorded_sites: BTreeMap<NodeName, SiteName>,
    /// Set if the job's hosts are stored apart from this record.
    #[serde(rename = "annex")]
    pub(crate) host_chunks: Option<Chunks>,
    /// Set if its sites' SSH credentials are stored apart from this record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) credential_chunks: Option<Chunks>,
    /// Who submitted the job. `audit` says whether that is verified.
    pub(crate) by: Option<String>,
    /// The audit entry of the submission, without its targets. The job's end completes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) audit: Option<Box<AuditEntry>>,
    /// Each pause, resume, retry and cancel, oldest first. Each is also published as an event.
    pub(crate) steers: Vec<Steer>,
    /// The positions in `steers` of the actions of verified users.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) verified_steers: BTreeSet<usize>,
    /// Set once every task has ended. The job then accepts no further action.
    pub(crate) is_closing: bool,
    /// The final summary. It is set once every event has been published.
    pub(crate) outcome: Option<JobInfo>,
}

/// Identifies the chunks that hold a large part of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Chunks {
    /// The hash of all chunks together, which is part of each chunk's key.
    pub(crate) sha256: String,
    pub(crate) parts: usize,
}

/// Returns a pause that the coordinator itself decides on.
pub(crate) fn automatic_pause(reason: String, now: Timestamp) -> Steer {
    Steer {
        action: Action::Pause,
        at: now,
        by: None,
        reason: Some(reason),
    }
}

impl JobRecord {
    pub(crate) fn new(id: JobId, job: Job, lane: QueueScope, now: Timestamp) -> Self {
        Self {
            id,
            deadline: Self::deadline_of(&job, now),
            cluster_uid: job.common().cluster_uid.clone(),
            job: Arc::new(job),
            lane,
            created: now,
            retry_of: None,
            resumed: None,
            other_uids: BTreeMap::new(),
            recorded_sites: BTreeMap::new(),
            host_chunks: None,
            credential_chunks: None,
            by: None,
            audit: None,
            steers: Vec::new(),
            verified_steers: BTreeSet::new(),
            is_closing: false,
            outcome: None,
        }
    }

    /// Returns the deadline of a job that is accepted or resumed at `now`.
    ///
    /// A timeout counts from the job's start time, if that is still to come.
    pub(crate) fn deadline_of(job: &Job, now: Timestamp) -> Timestamp {
        let rollout = &job.common().rollout;
        if let Some(deadline) = rollout.deadline {
            return deadline.0;
        }
        let start = rollout.start_at.map_or(now, |start| now.max(start.0));
        job.timeout().after(start)
    }

    /// Returns the kind that clients are told, without summarizing the job's tasks.
    pub(crate) fn kind(&self) -> JobKind {
        match &self.outcome {
            Some(outcome) => outcome.kind.clone(),
            None => self.job.job_kind(),
        }
    }

    pub(crate) fn policy(&self) -> Policy {
        self.job.spec().policy()
    }

    pub(crate) fn rollout(&self) -> &Rollout {
        &self.job.common().rollout
    }

    pub(crate) fn targets(&self) -> Vec<Target> {
        self.job.targets_with(&self.recorded_sites)
    }

    pub(crate) fn task_id(&self, index: usize) -> TaskId {
        TaskId {
            job: self.id.clone(),
            target: index,
        }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.job.common().dry_run
    }

    /// Returns whether the job's tasks only observe their machines, so that no agent claims them.
    pub(super) fn only_observes(&self) -> bool {
        self.policy().completion == Completion::Observed
    }

    /// Returns the time before which no target may start, if the job has one.
    pub(crate) fn start_time(&self) -> Option<Timestamp> {
        Some(self.rollout().start_at?.0)
    }

    /// Returns whether the job's start time has come, or it has none.
    pub(crate) fn is_past_start(&self, now: Timestamp) -> bool {
        self.start_time().is_none_or(|start| start <= now)
    }

    /// Returns when the user first asked for this work, counting the jobs that this one retries.
    ///
    /// A Node that is newer than this is not the one that the user meant.
    pub(crate) fn first_accepted(&self) -> Timestamp {
        self.retry_of.unwrap_or(self.created)
    }
}

/// Pausing, resuming, retrying and canceling.
impl JobRecord {
    /// Records an action, unless it is not allowed or would change nothing.
    pub(crate) fn steer(&mut self, steer: Steer) {
        self.steer_as(steer, false);
    }

    /// Does the same as [`Self::steer`], for a user who may be verified.
    pub(crate) fn steer_as(&mut self, steer: Steer, is_verified: bool) {
        if !self.accepts(&steer) {
            return;
        }
        if is_verified {
            self.verified_steers.insert(self.steers.len());
        }
        self.steers.push(steer);
    }

    fn accepts(&self, steer: &Steer) -> bool {
        if self.is_closing || self.is_canceled() {
            return false;
        }
        if steer.action == Action::Cancel {
            return true;
        }

        // Only the coordinator gives a reason, when failures pause the job.
        let is_from_user = steer.reason.is_none();
        if is_from_user && self.is_at_action_limit() {
            return false;
        }
        match steer.action {
            Action::Pause => self.pause().is_none(),
            Action::Resume => self.pause().is_some(),
            _ => true,
        }
    }

    /// Returns whether the job has had as many actions as it can record.
    ///
    /// After that it can only be canceled, or paused by its failures.
    pub(crate) fn is_at_action_limit(&self) -> bool {
        self.steers.len() >= MAX_ACTIONS
    }

    /// Returns when `action` was last taken.
    pub(super) fn last_time_of(&self, action: Action) -> Option<Timestamp> {
        let steer = self.steers.iter().rfind(|steer| steer.action == action)?;
        Some(steer.at)
    }

    pub(crate) fn has_been_retried(&self) -> bool {
        self.last_time_of(Action::Retry).is_some()
    }

    pub(crate) fn is_canceled(&self) -> bool {
        self.last_time_of(Action::Cancel).is_some()
    }

    /// Returns the pause that is in force. A retry does not end a pause.
    pub(crate) fn pause(&self) -> Option<&Steer> {
        self.steers
            .iter()
            .rfind(|steer| steer.action != Action::Retry)
            .filter(|steer| steer.action == Action::Pause)
    }

    /// Returns whether a task must be reopened, because it failed before the last retry request.
    pub(crate) fn is_due_for_retry(&self, task: &TaskRecord) -> bool {
        task.status.state.went_wrong()
            && task.status.ended <= self.last_time_of(Action::Retry)
            && !self.is_canceled()
    }

    /// Returns whether a task has work left: it has not ended, or is about to be retried.
    pub(super) fn has_work_left(&self, task: &TaskRecord) -> bool {
        !task.has_ended() || self.is_due_for_retry(task)
    }

    /// Returns whether a pause keeps a task from starting.
    ///
    /// A task that has changed its target goes on, and so does one that is retried during the
    /// pause.
    pub(super) fn is_paused_for(&self, task: &TaskRecord) -> bool {
        let Some(pause) = self.pause() else {
            return false;
        };
        let is_retried_during_pause = task
            .reopened
            .is_some_and(|reopened| reopened.at >= pause.at);
        !task.status.changed && !is_retried_during_pause
    }
}

/// Clusters and roles.
impl JobRecord {
    /// Returns the UID that one of the job's clusters is bound to.
    pub(super) fn uid_of(&self, cluster: &ClusterName) -> Option<&String> {
        if *cluster == self.job.cluster() {
            self.cluster_uid.as_ref()
        } else {
            self.other_uids.get(cluster)
        }
    }

    /// Returns the job's clusters that are not yet bound to a UID.
    pub(crate) fn unbound_clusters(&self) -> Vec<ClusterName> {
        let clusters = self.job.spec().clusters().into_iter();
        clusters
            .filter(|cluster| self.uid_of(cluster).is_none())
            .collect()
    }

    /// Binds one of the job's clusters to a UID, unless it is bound already.
    pub(crate) fn bind(&mut self, cluster: &ClusterName, uid: &str) {
        if self.uid_of(cluster).is_some() {
            return;
        }
        if *cluster == self.job.cluster() {
            self.cluster_uid = Some(uid.to_owned());
        } else {
            self.other_uids.insert(cluster.clone(), uid.to_owned());
        }
    }

    /// Returns the queue from which a role's agents pull this job's tasks.
    pub(crate) fn queue(&self, role: Role) -> Queue {
        Queue {
            lane: self.lane.clone(),
            role,
        }
    }

    /// Returns the role of the agents of the job's own cluster.
    pub(crate) fn cluster_role(&self) -> Role {
        Role::Cluster(self.job.cluster())
    }

    pub(super) fn placement(&self, index: usize) -> Option<Placement> {
        self.job.spec().placement(index)
    }

    /// Returns the role that pulls the task of the target at `index`, to claim it or to probe.
    pub(crate) fn pulling_role(&self, index: usize, site: &SiteName) -> Role {
        match self.placement(index) {
            Some(placement) => placement.role(site),
            None => Role::Site(site.clone()),
        }
    }

    /// Returns the role that must be online before the target at `index` can start.
    ///
    /// A task that only observes can do without its site, and then lacks only its probes.
    pub(crate) fn required_role(&self, index: usize, site: &SiteName) -> Role {
        if self.only_observes() {
            self.cluster_role()
        } else {
            self.pulling_role(index, site)
        }
    }
}

/// The summary that users see.
impl JobRecord {
    pub(crate) fn summarize(&self, tasks: &[Arc<TaskRecord>]) -> JobInfo {
        let mut counts = BTreeMap::new();
        for task in tasks {
            *counts.entry(task.status.state).or_default() += 1;
        }

        let mut info = self.summarize_open(counts);
        if !tasks.iter().any(|task| self.has_work_left(task)) {
            info.state = self.final_state(&info.counts);
            info.ended = tasks.iter().filter_map(|task| task.status.ended).max();
            info.paused = None;
        }
        info
    }

    /// Returns the summary of a job that has work left, from the number of its tasks in each state.
    pub(crate) fn summarize_open(&self, counts: BTreeMap<TaskState, usize>) -> JobInfo {
        let mut info = JobInfo::new(self.id.clone(), &self.job, self.created);
        info.targets = counts.values().sum();
        info.by.clone_from(&self.by);
        info.verified = self.audit.as_ref().is_some_and(|entry| entry.verified);
        info.deadline = Some(self.deadline);
        info.cluster_uid.clone_from(&self.cluster_uid);
        if !self.lane.is_shared() {
            info.lane = Some(self.lane.clone());
        }

        if let Some(pause) = self.pause() {
            info.state = JobState::Paused;
            info.paused = Some(describe_pause(pause));
        }
        info.counts = counts;
        info
    }

    fn final_state(&self, counts: &BTreeMap<TaskState, usize>) -> JobState {
        if self.is_canceled() && counts.contains_key(&TaskState::Cancelled) {
            JobState::Cancelled
        } else if counts.keys().all(|state| state.went_well()) {
            JobState::Succeeded
        } else {
            JobState::Failed
        }
    }
}

fn describe_pause(pause: &Steer) -> String {
    match &pause.reason {
        Some(reason) => reason.clone(),
        None => format!("{REQUESTED_BY}{}", pause.by.as_deref().unwrap_or("someone")),
    }
}
