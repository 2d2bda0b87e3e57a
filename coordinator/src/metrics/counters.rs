//! Counts the jobs and tasks that have ended, their steps' durations, and refused requests.

use std::sync::LazyLock;

use jiff::Timestamp;
use muster_messages::api::JobInfo;
use muster_messages::event::{JobState, Step, TaskState};
use muster_messages::failure::Code;
use muster_messages::job::{Job, JobKind};
use muster_metrics::{counter, histogram};
use prometheus::{HistogramVec, IntCounter, IntCounterVec};

use crate::decide::TaskRecord;

static JOBS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "muster_jobs_total",
        "Number of jobs that have ended.",
        &["cluster", "kind", "outcome"],
    )
});

static TASKS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "muster_tasks_total",
        "Number of tasks that have ended.",
        &["cluster", "kind", "outcome"],
    )
});

static FAILURES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counter(
        "muster_failures_total",
        "Number of tasks that did not succeed, by failure code.",
        &["cluster", "code"],
    )
});

static STEPS: LazyLock<HistogramVec> = LazyLock::new(|| {
    histogram(
        "muster_step_duration_seconds",
        "Duration of each step of a task.",
        &["cluster", "step"],
        &[0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0],
    )
});

static REFUSALS: LazyLock<IntCounter> = LazyLock::new(|| {
    let help = "Number of requests that were refused for lack of a right.";
    counter("muster_requests_forbidden_total", help, &[]).with_label_values::<&str>(&[])
});

static AUDIT_ERRORS: LazyLock<IntCounter> = LazyLock::new(|| {
    let help = "Number of records that could not be written to the audit log.";
    counter("muster_audit_errors_total", help, &[]).with_label_values::<&str>(&[])
});

const JOB_OUTCOMES: [JobState; 3] = [JobState::Succeeded, JobState::Failed, JobState::Cancelled];

const TASK_OUTCOMES: [TaskState; 6] = [
    TaskState::Succeeded,
    TaskState::Planned,
    TaskState::Failed,
    TaskState::Cancelled,
    TaskState::Expired,
    TaskState::Unknown,
];

/// Creates every series of a cluster at 0, since Prometheus sees no increase in a series that
/// starts at 1.
pub(crate) fn initialize_counters(cluster: &str) {
    LazyLock::force(&REFUSALS);
    LazyLock::force(&AUDIT_ERRORS);

    for kind in JobKind::ALL {
        let kind = kind.to_string();
        for outcome in JOB_OUTCOMES {
            JOBS.with_label_values(&[cluster, &kind, &outcome.to_string()]);
        }
        for outcome in TASK_OUTCOMES {
            TASKS.with_label_values(&[cluster, &kind, &outcome.to_string()]);
        }
    }
    for (code, _) in Code::ALL {
        FAILURES.with_label_values(&[cluster, &code.to_string()]);
    }
    for step in Step::ALL {
        STEPS.with_label_values(&[cluster, &step.to_string()]);
    }
}

/// Counts a job whose end this coordinator has just stored.
pub(crate) fn count_job(job: &JobInfo) {
    let labels = [&*job.cluster, &job.kind.to_string(), &job.state.to_string()];
    JOBS.with_label_values(&labels).inc();
}

pub(crate) fn count_refusal() {
    REFUSALS.inc();
}

pub(crate) fn count_audit_error() {
    AUDIT_ERRORS.inc();
}

/// What a task is doing, as far as the durations of steps are concerned.
#[derive(PartialEq)]
pub(crate) enum Phase {
    Idle,
    Working { step: Step, since: Timestamp },
}

impl Phase {
    pub(crate) fn of(task: &TaskRecord) -> Self {
        let is_working = matches!(task.status.state, TaskState::Running | TaskState::Verifying);
        match (task.status.step, task.since) {
            (Some(step), Some(since)) if is_working => Self::Working { step, since },
            _ => Self::Idle,
        }
    }
}

/// Counts a change of a task that this coordinator has just stored.
///
/// An end is counted once, because a task that has ended changes only when it is retried.
pub(crate) fn count_task(job: &Job, before: &Phase, task: &TaskRecord) {
    let cluster = job.cluster();

    if let Phase::Working { step, since } = before
        && let Some(until) = task.since
        && *before != Phase::of(task)
    {
        let seconds = until.duration_since(*since).as_secs_f64().max(0.0);
        let labels = [&*cluster, &step.to_string()];
        STEPS.with_label_values(&labels).observe(seconds);
    }

    if task.has_ended() {
        let kind = job.job_kind().to_string();
        let labels = [&*cluster, &kind, &task.status.state.to_string()];
        TASKS.with_label_values(&labels).inc();

        if let Some(failure) = &task.status.failure {
            let labels = [&*cluster, &code_label(&failure.code)];
            FAILURES.with_label_values(&labels).inc();
        }
    }
}

/// Returns the label for a failure code. An agent can send any code, so unknown ones share a label.
fn code_label(code: &Code) -> String {
    if Code::ALL.iter().any(|(known, _)| known == code) {
        code.to_string()
    } else {
        "other".to_owned()
    }
}
