//! The gauges of running jobs and of agents, which are computed for each scrape.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::AgentInfo;
use muster_messages::event::{Step, TaskState};
use muster_messages::task::Role;
use muster_metrics::{Page, seconds};

use crate::decide::{Blocker, JobRecord, TaskRecord};

type Label = (&'static str, String);

/// The values of one gauge, by their labels.
#[derive(Default)]
struct Series(BTreeMap<Vec<Label>, f64>);

impl Series {
    fn add(&mut self, labels: &[&Label], amount: f64) {
        *self.value(labels) += amount;
    }

    fn raise_to(&mut self, labels: &[&Label], minimum: f64) {
        let value = self.value(labels);
        *value = value.max(minimum);
    }

    fn value(&mut self, labels: &[&Label]) -> &mut f64 {
        let labels = labels.iter().copied().cloned().collect();
        self.0.entry(labels).or_default()
    }
}

/// Collects the gauges of the running jobs.
#[derive(Default)]
pub(crate) struct JobGauges {
    jobs: Series,
    idle_seconds: Series,
    tasks: Series,
    queue_depth: Series,
    queue_age_seconds: Series,
}

impl JobGauges {
    pub(crate) fn add(&mut self, job: &JobRecord, tasks: &[Arc<TaskRecord>], now: Timestamp) {
        let cluster = ("cluster", job.job.cluster().to_string());
        let kind = ("kind", job.job.job_kind().to_string());
        let seconds_since = |time| now.duration_since(time).as_secs_f64();

        self.jobs.add(&[&cluster, &kind], 1.0);
        if should_progress(job, tasks, now) {
            let idle = seconds_since(last_progress(job, tasks));
            self.idle_seconds.raise_to(&[&cluster, &kind], idle);
        }

        for task in tasks {
            let site = ("site", task.status.site.to_string());
            let state = ("state", task.status.state.to_string());
            self.tasks.add(&[&cluster, &site, &kind, &state], 1.0);

            // A site with nothing queued still gets its series, at 0.
            let is_queued = task.status.state <= TaskState::Queued;
            let age = if is_queued {
                seconds_since(job.created)
            } else {
                0.0
            };
            self.queue_depth.add(&[&cluster, &site], is_queued.into());
            self.queue_age_seconds.raise_to(&[&cluster, &site], age);
        }
    }

    pub(crate) fn write(self, page: &mut Page) {
        page.gauge(
            "muster_jobs_running",
            "Number of jobs that have not ended.",
            self.jobs.0,
        );
        page.gauge(
            "muster_job_idle_seconds",
            "Longest time that a running job has made no progress.",
            self.idle_seconds.0,
        );
        page.gauge(
            "muster_job_tasks",
            "Number of tasks in running jobs.",
            self.tasks.0,
        );
        page.gauge(
            "muster_queue_depth",
            "Number of tasks that no agent has started.",
            self.queue_depth.0,
        );
        page.gauge(
            "muster_queue_oldest_age_seconds",
            "Age of the oldest task that no agent has started.",
            self.queue_age_seconds.0,
        );
    }
}

/// Returns whether a job that makes no progress has stalled.
///
/// A task that waits for an offline site does not count, since that has an alert of its own, and
/// neither does one that waits for a window. One that waits for an agent's upgrade or for another
/// job's node does. A soak lasts as long as the user has asked, and the other tasks wait for it.
fn should_progress(job: &JobRecord, tasks: &[Arc<TaskRecord>], now: Timestamp) -> bool {
    let can_progress = |task: &Arc<TaskRecord>| {
        let waits_for_site = task.status.state == TaskState::Waiting && task.blocker.is_none();
        !task.has_ended() && !waits_for_site && task.blocker != Some(Blocker::Window)
    };
    let is_soaking = |task: &Arc<TaskRecord>| {
        task.status.state == TaskState::Running && task.status.step == Some(Step::Soak)
    };

    job.pause().is_none()
        && job.is_past_start(now)
        && tasks.iter().any(can_progress)
        && !tasks.iter().any(is_soaking)
}

/// Returns when a job last started, was steered, or had a task move on.
fn last_progress(job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Timestamp {
    let last_steer = job.steers.last().map(|steer| steer.at);
    let task_changes = tasks.iter().filter_map(|task| task.since);
    let times = task_changes.chain(last_steer).chain(job.start_time());
    times.max().unwrap_or(job.created)
}

/// How well one role is served by agents.
pub(crate) struct RoleHealth {
    pub(crate) agents_online: usize,
    pub(crate) last_heartbeat: Timestamp,
}

/// Writes the gauges of each role's agents.
pub(crate) fn write_roles(page: &mut Page, roles: &BTreeMap<Role, RoleHealth>) {
    let series = |value: fn(&RoleHealth) -> f64| {
        roles
            .iter()
            .filter_map(move |(role, health)| Some((role_labels(role)?, value(health))))
    };
    page.gauge(
        "muster_agents_online",
        "Number of agents that are online for a cluster or a site.",
        series(|health| health.agents_online as f64),
    );
    page.gauge(
        "muster_agent_last_heartbeat_timestamp_seconds",
        "Unix time of the last heartbeat from any agent of a cluster or a site.",
        series(|health| seconds(health.last_heartbeat)),
    );
}

/// Writes when each credential that an agent uses expires.
pub(crate) fn write_credentials(page: &mut Page, agents: &[AgentInfo]) {
    let series = |agent: &AgentInfo| {
        let [role, name] = role_labels(&agent.status.role)?;
        let credential = ("credential", agent.installation.credential_id.clone()?);
        Some(([role, name, credential], seconds(agent.credential_expires?)))
    };
    page.gauge(
        "muster_agent_credential_expiry_timestamp_seconds",
        "Unix time at which a credential that an agent uses expires.",
        // Several agents may share a credential.
        BTreeMap::from_iter(agents.iter().filter_map(series)),
    );
}

fn role_labels(role: &Role) -> Option<[Label; 2]> {
    let (kind, name) = match role {
        Role::Cluster(name) => ("cluster", name.to_string()),
        Role::Site(name) => ("site", name.to_string()),
        _ => return None,
    };
    Some([("role", kind.to_owned()), (kind, name)])
}
