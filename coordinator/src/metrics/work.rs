//! The gauges of running jobs and of agents.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::event::TaskState;
use muster_messages::task::Role;
use muster_metrics::{Page, seconds};

use crate::jobs::JobView;
use crate::presence::Attendance;

type Series = BTreeMap<Vec<(&'static str, String)>, f64>;

pub(super) fn jobs(page: &mut Page, running: &[Arc<JobView>]) {
    let [mut jobs, mut idle, mut tasks, mut depth, mut oldest] = <[Series; 5]>::default();
    let (now, keep_most) = (Timestamp::now(), |most: &mut f64, value: f64| {
        *most = most.max(value)
    });
    for (job, all) in running.iter().map(|view| (view.record(), view.tasks())) {
        let age = |since: Option<Timestamp>| {
            now.duration_since(since.unwrap_or(job.created))
                .as_secs_f64()
        };
        let (cluster, kind) = (
            ("cluster", job.job.cluster().to_string()),
            ("kind", job.job.kind().to_string()),
        );
        *jobs.entry(vec![cluster.clone(), kind.clone()]).or_default() += 1.0;
        // A job that only waits for offline sites has not stalled; those have an alert of their own.
        let is_held = job.pause().is_some()
            || job
                .job
                .common()
                .rollout
                .start_at
                .is_some_and(|start| now < start.0);
        if !is_held
            && all.iter().any(|task| {
                !task.status.state.has_ended() && task.status.state != TaskState::Waiting
            })
        {
            let last_move = all
                .iter()
                .filter_map(|task| task.since)
                .chain(job.steers.last().map(|steer| steer.at))
                .chain(job.job.common().rollout.start_at.map(|start| start.0))
                .max();
            keep_most(
                idle.entry(vec![cluster.clone(), kind.clone()]).or_default(),
                age(last_move),
            );
        }
        for task in all {
            let (site, state) = (("site", task.status.site.to_string()), task.status.state);
            let is_queued = state <= TaskState::Queued;
            *tasks
                .entry(vec![
                    cluster.clone(),
                    site.clone(),
                    kind.clone(),
                    ("state", state.to_string()),
                ])
                .or_default() += 1.0;
            *depth
                .entry(vec![cluster.clone(), site.clone()])
                .or_default() += f64::from(is_queued);
            keep_most(
                oldest.entry(vec![cluster.clone(), site]).or_default(),
                if is_queued { age(None) } else { 0.0 },
            );
        }
    }
    page.gauge("muster_jobs_running", "Jobs that have not ended.", jobs);
    page.gauge(
        "muster_job_idle_seconds",
        "The longest that a running job has gone with no task moving on.",
        idle,
    );
    page.gauge("muster_job_tasks", "The tasks of running jobs.", tasks);
    page.gauge(
        "muster_queue_depth",
        "Tasks that no agent has taken up.",
        depth,
    );
    page.gauge(
        "muster_queue_oldest_age_seconds",
        "How long ago the oldest of them was accepted.",
        oldest,
    );
}

pub(super) fn agents(page: &mut Page, roles: &BTreeMap<Role, Attendance>) {
    let labelled = || {
        roles.iter().filter_map(|(role, attendance)| match role {
            Role::Cluster(name) => Some((
                [
                    ("role", "cluster".to_owned()),
                    ("cluster", name.to_string()),
                ],
                attendance,
            )),
            Role::Site(name) => Some((
                [("role", "site".to_owned()), ("site", name.to_string())],
                attendance,
            )),
            _ => None,
        })
    };
    let online = labelled().map(|(labels, attendance)| (labels, attendance.online as f64));
    page.gauge(
        "muster_agents_online",
        "The agents that serve a cluster or a site.",
        online,
    );
    let heard = labelled().map(|(labels, attendance)| (labels, seconds(attendance.last_heard)));
    page.gauge(
        "muster_agent_last_heartbeat_timestamp_seconds",
        "When any of them was last heard.",
        heard,
    );
}
