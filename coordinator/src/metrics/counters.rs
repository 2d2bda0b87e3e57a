//! What has ended, and how long it took.

use std::sync::LazyLock;

use jiff::Timestamp;
use muster_messages::api::JobSummary;
use muster_messages::event::{JobState, Step, TaskState};
use muster_messages::failure::Code;
use muster_messages::job::{Job, Kind};
use muster_metrics::{counter, histogram};
use prometheus::{HistogramVec, IntCounterVec};

use crate::decide::TaskRecord;

static JOBS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "muster_jobs_total",
        "Jobs that have ended.",
        &["cluster", "kind", "outcome"],
    )
});
static TASKS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "muster_tasks_total",
        "Tasks that have ended.",
        &["cluster", "kind", "outcome"],
    )
});
static FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "muster_failures_total",
        "Tasks that did not succeed, by cause.",
        &["cluster", "code"],
    )
});
static STEPS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let buckets = [0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0];
    histogram(
        "muster_step_duration_seconds",
        "How long tasks' steps took.",
        &["cluster", "step"],
        &buckets,
    )
});

/// Prometheus sees no increase in a series that starts at 1, so each starts at 0.
pub(crate) fn start_counting(cluster: &str) {
    use Step::{Check, Connect, Drain, Install, Join, Remove, Reset, Upload, Verify};
    use TaskState::{Cancelled, Expired, Failed, Planned, Succeeded, Unknown};
    for kind in [
        Kind::Join,
        Kind::Leave,
        Kind::Monitor,
        Kind::Render,
        Kind::Nodes,
        Kind::Apply,
        Kind::Logs,
        Kind::HostKeys,
    ]
    .map(|kind| kind.to_string())
    {
        for outcome in [JobState::Succeeded, JobState::Failed, JobState::Cancelled] {
            JOBS.with_label_values(&[cluster, &kind, &outcome.to_string()]);
        }
        for outcome in [Succeeded, Planned, Failed, Cancelled, Expired, Unknown] {
            TASKS.with_label_values(&[cluster, &kind, &outcome.to_string()]);
        }
    }
    for (code, _) in Code::ALL {
        FAILURES.with_label_values(&[cluster, &code.to_string()]);
    }
    for step in [
        Connect,
        Check,
        Install,
        Upload,
        Join,
        Verify,
        Drain,
        Reset,
        Remove,
        Step::Apply,
        Step::Collect,
    ] {
        STEPS.with_label_values(&[cluster, &step.to_string()]);
    }
}

pub(crate) fn count_job(
    JobSummary {
        cluster,
        kind,
        state,
        ..
    }: &JobSummary,
) {
    JOBS.with_label_values(&[&**cluster, &kind.to_string(), &state.to_string()])
        .inc();
}

/// The step that a task is at work on, and since when.
#[derive(PartialEq)]
pub(crate) struct Phase(Option<(Step, Timestamp)>);

impl Phase {
    pub(crate) fn of(task: &TaskRecord) -> Self {
        let is_at_work = matches!(task.status.state, TaskState::Running | TaskState::Verifying);
        Self(task.status.step.zip(task.since).filter(|_| is_at_work))
    }
}

/// For a change that has been stored. A task that has ended changes only by a retry.
pub(crate) fn count_task(job: &Job, before: &Phase, task: &TaskRecord) {
    let (cluster, status) = (job.cluster(), &task.status);
    if let Some(((step, from), to)) = before
        .0
        .zip(task.since)
        .filter(|_| *before != Phase::of(task))
    {
        STEPS
            .with_label_values(&[&*cluster, &step.to_string()])
            .observe(to.duration_since(from).as_secs_f64().max(0.0));
    }
    if !status.state.has_ended() {
        return;
    }
    TASKS
        .with_label_values(&[
            &*cluster,
            &job.kind().to_string(),
            &status.state.to_string(),
        ])
        .inc();
    if let Some(failure) = &status.failure {
        // An agent can send any code.
        let is_known = Code::ALL.iter().any(|(code, _)| *code == failure.code);
        FAILURES
            .with_label_values(&[
                cluster.to_string(),
                if is_known {
                    failure.code.to_string()
                } else {
                    "other".to_owned()
                },
            ])
            .inc();
    }
}
