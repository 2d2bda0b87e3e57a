//! `muster explain`: what happened to a job's targets, why, and what to do.

use jiff::Timestamp;
use muster_messages::api::{ApiError, JobSummary, TaskStatus};
use muster_messages::event::{Body, Event, Steer, Step, TaskState};
use muster_messages::failure::Code;
use muster_messages::stage::Milestone;
use muster_messages::value::JobId;
use serde::Serialize;

use crate::display::{self, STAGE_WIDTH};
use crate::error::{Result, Status};
use crate::flags::{Common, Format};
use crate::service::Service;

/// With no target named and nothing wrong, this many are shown.
const WHEN_ALL_IS_WELL: usize = 10;

#[derive(Serialize)]
struct Explanation {
    #[serde(flatten)]
    summary: JobSummary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steers: Vec<Steer>,
    tasks: Vec<Story>,
}

#[derive(Serialize)]
struct Story {
    #[serde(flatten)]
    task: TaskStatus,
    timeline: Vec<Moment>,
}

#[derive(Serialize)]
struct Moment {
    time: Timestamp,
    attempt: u32,
    state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reached: Option<Milestone>,
    message: String,
    #[serde(skip)]
    word: String,
}

pub(super) async fn run(job: &JobId, target: Option<&str>, common: &Common) -> Result<Status> {
    let (status, events) = Service::with(common, async |client| {
        Ok((client.status(job, None).await?, client.events(job).await?))
    })
    .await?;
    let tasks = choose(status.tasks, target).map_err(|missing| {
        ApiError::new(
            Code::REQUEST_NOT_FOUND,
            format!("the job has no target {missing}; `muster jobs {job}` lists them"),
        )
    })?;
    let mut tasks: Vec<_> = tasks
        .into_iter()
        .map(|task| Story {
            task,
            timeline: Vec::new(),
        })
        .collect();
    let steer = |event: &Event| {
        if let Body::JobSteered(steered) = &event.body {
            Some(steered.steer.clone())
        } else {
            None
        }
    };
    let steers = events.iter().filter_map(steer).collect();
    for Event { time, body, .. } in events {
        if let Body::TaskChanged(change) = body
            && let Ok(position) =
                tasks.binary_search_by_key(&change.status.index, |story| story.task.index)
        {
            let (
                (word, message),
                TaskStatus {
                    attempt,
                    state,
                    step,
                    ..
                },
            ) = (display::moment(&change), &change.status);
            let (reached, message) = (change.reached.clone(), message.to_owned());
            tasks[position].timeline.push(Moment {
                time,
                attempt: *attempt,
                state: *state,
                step: *step,
                reached,
                message,
                word,
            });
        }
    }
    let explanation = Explanation {
        summary: status.summary,
        steers,
        tasks,
    };
    match common.output {
        Format::Table => display::result(&explanation.text()),
        format => display::document(format, &explanation),
    }
    Ok(Status::Success)
}

/// The target that was named, by its title or its Node; else those that are not done.
fn choose(
    mut tasks: Vec<TaskStatus>,
    target: Option<&str>,
) -> std::result::Result<Vec<TaskStatus>, &str> {
    match target {
        Some(name) => {
            tasks.retain(|task| task.target == name || task.node.as_deref() == Some(name))
        }
        None if tasks.iter().all(|task| task.state.went_well()) => tasks.truncate(WHEN_ALL_IS_WELL),
        None => tasks.retain(|task| !task.state.went_well()),
    }
    target.filter(|_| tasks.is_empty()).map_or(Ok(tasks), Err)
}

fn asker(by: Option<&str>) -> String {
    by.map(|name| format!(" from {name}")).unwrap_or_default()
}

impl Explanation {
    fn text(&self) -> String {
        let JobSummary {
            kind,
            cluster,
            created,
            ..
        } = &self.summary;
        let mut lines = vec![
            display::headline(&self.summary),
            format!(
                "a {kind} on cluster {cluster}, accepted at {created:.0}{}",
                asker(self.summary.by.as_deref())
            ),
        ];
        lines.extend(self.steers.iter().map(|steer| {
            format!(
                "  {:>7}  {}",
                display::elapsed(*created, steer.at),
                display::steer(steer)
            )
        }));
        for Story { task, timeline } in &self.tasks {
            lines.extend([
                String::new(),
                format!("{} (site {}): {}", task.target, task.site, task.state),
            ]);
            for Moment {
                time,
                attempt,
                word,
                message,
                ..
            } in timeline
            {
                let attempt = if task.attempt > 1 {
                    format!("#{attempt} ")
                } else {
                    String::new()
                };
                lines.push(format!(
                    "  {:>7}  {attempt}{word:STAGE_WIDTH$}  {message}",
                    display::elapsed(*created, *time)
                ));
            }
            lines.extend(display::findings(task));
        }
        lines
            .iter()
            .map(|line| display::printable(line))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
