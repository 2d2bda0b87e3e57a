//! The status of a job and of its tasks, as replies and events give it.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::nodes::NodeList;
use super::stage::Stage;
use super::state::{JobState, TaskState};
use crate::check::Check;
use crate::failure::Failure;
use crate::job::step::Step;
use crate::job::{Job, JobKind};
use crate::transfer::Transfer;
use crate::value::ids::QueueScope;
use crate::value::{ClusterName, HostKey, JobId, Managed, NodeName, SiteName, TimeZone, Window};

/// The status of a job without its tasks: one item of the reply to `jobs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job's id.
    pub job: JobId,
    /// The job's kind, which may be one that this build does not know.
    pub kind: JobKind,
    /// The name of the job's cluster.
    pub cluster: ClusterName,
    /// The cluster to work on, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// Whether the job only checks and plans.
    #[serde(default, rename = "dryRun", skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// The job's state.
    pub state: JobState,
    /// When the job was accepted.
    pub created: Timestamp,
    /// When its last task ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// The number of targets.
    pub targets: usize,
    /// The number of tasks in each state.
    pub counts: BTreeMap<TaskState, usize>,
    /// The submitter's name. Unless it is `verified`, it is only what the client said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Whether NATS's permissions prove that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verified: bool,
    /// Why the job is paused, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    /// When its tasks expire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// The UID of the cluster's kube-system namespace, once it is known.
    #[serde(
        default,
        rename = "clusterUid",
        skip_serializing_if = "Option::is_none"
    )]
    pub cluster_uid: Option<String>,
    /// The private scope of an embedded command's job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<QueueScope>,
}

impl JobInfo {
    /// Returns the status of a running job, with no tasks counted yet.
    pub fn new(id: JobId, job: &Job, created: Timestamp) -> Self {
        Self {
            job: id,
            kind: job.job_kind(),
            cluster: job.cluster(),
            managed: job.common().managed.clone(),
            dry_run: job.common().dry_run,
            state: JobState::Running,
            created,
            ended: None,
            targets: 0,
            counts: BTreeMap::new(),
            by: None,
            verified: false,
            paused: None,
            deadline: None,
            cluster_uid: None,
            lane: None,
        }
    }

    /// Returns the same as the job's [`Job::bound_managed_cluster`].
    pub fn bound_managed_cluster(&self) -> Option<&Managed> {
        // This part of the policy is the same for all jobs of a kind.
        let example = Job::example(&self.kind);
        if example.is_some_and(|job| job.spec().policy().binds_to_manager) {
            return None;
        }
        self.managed.as_ref()
    }
}

/// The status of a job with its tasks: the reply to `status`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobDetail {
    /// The job without its tasks.
    #[serde(flatten)]
    pub summary: JobInfo,
    /// One page of its tasks, in the job's order.
    pub tasks: Vec<TaskStatus>,
    /// The window of each site that has one, and has an unfinished task on this page.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub windows: BTreeMap<SiteName, SiteWindow>,
    /// The `from` of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
    /// If the request had `changedSince`: its next value. Of several pages, the lowest counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
}

impl JobDetail {
    /// Puts a job and one page of its tasks together.
    pub fn new(summary: JobInfo, tasks: Vec<TaskStatus>, next: Option<u64>) -> Self {
        Self {
            summary,
            tasks,
            windows: BTreeMap::new(),
            next,
            revision: None,
        }
    }
}

/// When a job's tasks may next start in one site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SiteWindow {
    /// The window that the job keeps to there.
    pub window: Window,
    /// The site's time zone.
    pub time_zone: TimeZone,
    /// When the window next opens with room for a task. It is in the past while a task may start.
    pub opens: Timestamp,
    /// When it then closes.
    pub closes: Timestamp,
}

impl SiteWindow {
    /// Describes one opening of a window.
    pub fn new(window: Window, time_zone: TimeZone, opening: Range<Timestamp>) -> Self {
        Self {
            window,
            time_zone,
            opens: opening.start,
            closes: opening.end,
        }
    }
}

/// The status of the task for one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskStatus {
    /// The target's name, or else its address.
    pub target: String,
    /// The target's position in the job, from 0.
    pub index: usize,
    /// The target's site.
    pub site: SiteName,
    /// The task's state.
    pub state: TaskState,
    /// The number of the current attempt, from 1.
    pub attempt: u32,
    /// The wave that the task runs in, if the job has waves. The canary is wave 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wave: Option<u32>,
    /// The step that the task is at, or ended at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// The furthest stage that its machine has reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// What is happening, for people. Programs should not depend on its wording.
    pub message: String,
    /// The Node's name, once it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    /// Whether the task has begun to change the host or its Node.
    pub changed: bool,
    /// When an agent first claimed the task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    /// When the task ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// Why it did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The checks that did not pass. A dry run lists all checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// In a dry run: what the real run would do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<String>,
    /// The result of a `Nodes` job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<Box<NodeList>>,
    /// The result of a `HostKeys` job.
    #[serde(default, rename = "hostKey", skip_serializing_if = "Option::is_none")]
    pub host_key: Option<HostKey>,
    /// The task's stored output, which the request `download` fetches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Transfer>,
}
