//! `muster explain`: says what happened to a job's targets, why, and what to do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use muster_messages::api::{ApiError, JobInfo, TaskStatus};
use muster_messages::event::{Body, Event, Steer, Step, TaskEvent, TaskState};
use muster_messages::failure::Code;
use muster_messages::stage::Milestone;
use serde::Serialize;

use crate::display::{self, Format, OrWarn, WIDEST_STAGE};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::run::JobName;
use crate::service;

/// How many targets are shown if none is named and all went well.
const SUCCESSES_SHOWN: usize = 10;
/// With more targets than this, the text shows one example for each cause.
const MOST_TIMELINES: usize = 10;
/// How many targets of one cause are named before "and N more".
const TARGETS_NAMED: usize = 5;
/// For more targets than this, all of the job's events are read, and not those of each target.
const MOST_SEPARATE_READS: usize = 500;

pub(crate) async fn run(
    job: &JobName,
    target: Option<&str>,
    global: &GlobalFlags,
) -> Result<Status> {
    let (detail, events) = service::with_client(global, async |client| {
        let id = job.resolve(client, &global.cluster).await?;
        let mut detail = match target {
            Some(name) => client.target_detail(&id, name).await?.or_warn(),
            None => client.job_detail(&id, None).await?.or_warn(),
        };
        if target.is_none() {
            keep_notable(&mut detail.tasks);
        }

        let targets = timelines_shown(&detail.tasks, global.output);
        let events = if targets.len() > MOST_SEPARATE_READS {
            client.events(&id).await
        } else {
            client.events_of(&id, &targets).await
        };
        let events = events?.or_warn();
        Ok((detail, events))
    })
    .await?;

    let tasks = detail.tasks;
    if let Some(target) = target
        && tasks.is_empty()
    {
        let job = &detail.summary.job;
        let message = format!("the job has no target {target}; `muster jobs {job}` lists them");
        return Err(ApiError::new(Code::REQUEST_NOT_FOUND, message).into());
    }

    let explanation = Explanation::new(detail.summary, tasks, events);
    if global.output == Format::Table {
        for line in explanation.lines() {
            display::result(&display::printable(&line));
        }
    } else {
        display::document(global.output, &explanation);
    }
    Ok(Status::Success)
}

/// Keeps the tasks that did not go well, or else the first few.
fn keep_notable(tasks: &mut Vec<TaskStatus>) {
    if tasks.iter().all(|task| task.state.went_well()) {
        tasks.truncate(SUCCESSES_SHOWN);
    } else {
        tasks.retain(|task| !task.state.went_well());
    }
}

/// Returns the targets whose events the output has.
fn timelines_shown(tasks: &[TaskStatus], format: Format) -> BTreeSet<&str> {
    let shows_all = format != Format::Table || tasks.len() <= MOST_TIMELINES;
    let mut causes = BTreeSet::new();
    let shown = tasks
        .iter()
        .filter(|task| shows_all || causes.insert(cause_of(task)));
    shown.map(|task| task.target.as_str()).collect()
}

/// Returns a task's failure code, or else its state.
fn cause_of(task: &TaskStatus) -> String {
    match &task.failure {
        Some(failure) => failure.code.to_string(),
        None => task.state.to_string(),
    }
}

/// A job, with the history of some of its tasks. It is the output of `-o json`.
#[derive(Serialize)]
struct Explanation {
    #[serde(flatten)]
    job: JobInfo,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steers: Vec<Steering>,
    tasks: Vec<TaskHistory>,
}

#[derive(Serialize)]
struct Steering {
    #[serde(flatten)]
    steer: Steer,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    verified: bool,
}

#[derive(Serialize)]
struct TaskHistory {
    #[serde(flatten)]
    task: TaskStatus,
    timeline: Vec<TimelineEntry>,
}

/// One event of one task.
#[derive(Serialize)]
struct TimelineEntry {
    time: Timestamp,
    attempt: u32,
    state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reached: Option<Milestone>,
    message: String,
    /// The stage, step or state that the text shows.
    #[serde(skip)]
    label: String,
}

impl Explanation {
    /// Sorts the events into the timelines of `tasks`, which are in the order of their indexes.
    fn new(job: JobInfo, tasks: Vec<TaskStatus>, events: Vec<Event>) -> Self {
        let mut steers = Vec::new();
        let mut tasks: Vec<_> = tasks.into_iter().map(TaskHistory::new).collect();

        for event in events {
            let verified = event.is_verified();
            match event.body {
                Body::JobSteered(steered) => {
                    let steer = steered.steer;
                    steers.push(Steering { steer, verified });
                }
                Body::TaskChanged(change) => {
                    let index = change.status.index;
                    if let Ok(found) = tasks.binary_search_by_key(&index, |own| own.task.index) {
                        let entry = TimelineEntry::new(event.time, &change);
                        tasks[found].timeline.push(entry);
                    }
                }
                _ => {}
            }
        }

        Self { job, steers, tasks }
    }

    fn lines(&self) -> Vec<String> {
        let job = &self.job;
        let mut origin = format!(
            "{} job on cluster {}, submitted at {:.0}",
            job.kind, job.cluster, job.created
        );
        if let Some(user) = display::author_label(job) {
            origin += &format!(" by {user}");
        }

        let mut lines = vec![display::headline(job), origin];
        for Steering { steer, verified } in &self.steers {
            let time = display::elapsed(job.created, steer.at);
            let action = display::describe_steer(steer, !verified && job.lane.is_none());
            lines.push(format!("  {time:>7}  {action}"));
        }

        if self.tasks.len() > MOST_TIMELINES {
            lines.extend(self.lines_by_cause());
            return lines;
        }
        for history in &self.tasks {
            lines.push(String::new());
            lines.extend(history.lines(job));
        }
        lines
    }

    /// Groups the tasks by failure code or else by state, and shows the first task of each group.
    fn lines_by_cause(&self) -> Vec<String> {
        let mut by_cause = BTreeMap::<String, Vec<&TaskHistory>>::new();
        for history in &self.tasks {
            by_cause
                .entry(cause_of(&history.task))
                .or_default()
                .push(history);
        }
        let mut groups = Vec::from_iter(by_cause);
        groups.sort_by_key(|(_, group)| Reverse(group.len()));

        let mut lines = Vec::new();
        for (cause, group) in groups {
            let targets = group.iter().map(|history| &history.task.target);
            let targets = display::first_few(targets, TARGETS_NAMED);
            lines.push(String::new());
            lines.push(format!("{} {cause}: {targets}", group.len()));
            lines.extend(group[0].lines(&self.job));
        }

        let job = &self.job.job;
        let last = self.tasks.last().map_or("", |history| &history.task.target);
        lines.push(String::new());
        lines.push(display::with_user_flags(&format!(
            "Each cause has one example. To see another target, name it: `muster explain {job} {}`",
            muster_ssh::quote(last)
        )));
        lines
    }
}

impl TaskHistory {
    fn new(task: TaskStatus) -> Self {
        Self {
            task,
            timeline: Vec::new(),
        }
    }

    /// Returns the task's state, timeline and findings. Times count from the job's start.
    fn lines(&self, job: &JobInfo) -> Vec<String> {
        let task = &self.task;
        let title = format!("{} (site {}): {}", task.target, task.site, task.state);

        let mut lines = vec![title];
        for entry in &self.timeline {
            let mut line = format!("  {:>7}  ", display::elapsed(job.created, entry.time));
            if task.attempt > 1 {
                line += &format!("#{} ", entry.attempt);
            }
            line += &format!("{:WIDEST_STAGE$}  {}", entry.label, entry.message);
            lines.push(line);
        }
        lines.extend(display::findings(task, job));
        lines
    }
}

impl TimelineEntry {
    fn new(time: Timestamp, event: &TaskEvent) -> Self {
        let (label, message) = display::describe_event(event);

        Self {
            time,
            attempt: event.status.attempt,
            state: event.status.state,
            step: event.status.step,
            reached: event.reached.clone(),
            message: message.to_owned(),
            label,
        }
    }
}
