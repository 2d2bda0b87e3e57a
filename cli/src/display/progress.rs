//! Shows a job's events as they come.

use std::io::IsTerminal;

use jiff::Timestamp;
use muster_messages::api::JobDetail;
use muster_messages::event::{Body, Event, Progress as Upload, Step, TaskState};
use muster_messages::stage::Stage;

use super::format::{Format, JobLayout, WIDEST_STAGE};
use super::live::Live;
use super::output::{document, note};
use super::text::{count, elapsed, printable};
use super::waiting::OfflineRoles;
use super::wording::{cluster_label, describe_event, describe_steer};

/// The stages that stay on the screen above the live display.
///
/// The user may have to act on them, or they appear nowhere else.
const KEPT_ON_SCREEN: [Stage; 5] = [
    Stage::AssistedInfo,
    Stage::AssistedWarning,
    Stage::CsrHeld,
    Stage::CsrDenied,
    Stage::CsrFailed,
];

/// The way in which one job's events are shown.
pub(crate) enum Progress {
    /// Redrawn in place, on a terminal.
    Live(Box<Live>),
    /// One line per event, on standard error.
    Plain {
        created: Timestamp,
        name_width: usize,
        is_embedded: bool,
        shows_only_delays: bool,
    },
    /// One JSON document per event, on standard output.
    JsonLines,
}

impl Progress {
    pub(crate) fn new(format: Format, job: JobDetail, layout: JobLayout) -> Self {
        let names = job.tasks.iter().map(|task| task.target.len());
        let name_width = names.max().unwrap_or_default();

        if format == Format::Jsonl {
            Self::JsonLines
        } else if job.summary.ended.is_none() && can_redraw() {
            Self::Live(Box::new(Live::new(job, layout, name_width)))
        } else {
            Self::Plain {
                created: job.summary.created,
                is_embedded: job.summary.lane.is_some(),
                shows_only_delays: layout.shows_only_delays,
                name_width,
            }
        }
    }

    pub(crate) fn show_event(&mut self, event: &Event) {
        match self {
            Self::Live(live) => update_live(live, event),
            Self::Plain {
                created,
                name_width,
                is_embedded,
                shows_only_delays,
            } => {
                if *shows_only_delays && is_routine(event) {
                    return;
                }
                if let Some(line) = plain_line(event, *created, *name_width, *is_embedded) {
                    note(&printable(&line));
                }
            }
            Self::JsonLines => document(Format::Jsonl, event),
        }
    }

    pub(crate) fn show_upload(&mut self, upload: Upload) {
        if let Self::Live(live) = self {
            live.update_upload(upload);
        }
    }

    /// Whether the display would say which agents are offline, if it were told.
    pub(crate) fn needs_offline_roles(&self) -> bool {
        matches!(self, Self::Live(live) if live.has_waiting_tasks())
    }

    pub(crate) fn show_offline_roles(&mut self, offline: OfflineRoles) {
        if let Self::Live(live) = self {
            live.update_offline(offline);
        }
    }

    pub(crate) fn draw(&mut self) {
        if let Self::Live(live) = self {
            live.draw();
        }
    }
}

fn can_redraw() -> bool {
    std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb")
}

/// Returns whether an event is about a task that is not held up.
fn is_routine(event: &Event) -> bool {
    let Body::TaskChanged(change) = &event.body else {
        return false;
    };
    match change.status.state {
        TaskState::Pending | TaskState::Waiting => false,
        TaskState::Running => change.status.step != Some(Step::Check),
        _ => true,
    }
}

fn update_live(live: &mut Live, event: &Event) {
    match &event.body {
        Body::TaskChanged(change) => {
            if let Some(milestone) = &change.reached
                && KEPT_ON_SCREEN.contains(&milestone.stage)
            {
                let line = format!("{}: {}", change.status.target, milestone.message);
                note(&printable(&line));
            }
            live.update_task(change.status.clone());
        }
        Body::JobSteered(steered) => live.update_pause(&steered.steer, event.is_verified()),
        _ => {}
    }
}

fn plain_line(
    event: &Event,
    created: Timestamp,
    name_width: usize,
    is_embedded: bool,
) -> Option<String> {
    match &event.body {
        Body::JobAccepted(_) => {
            let job = event.job_info()?;
            Some(format!(
                "job {}: {} of {}, cluster {}",
                job.job,
                job.kind,
                count(job.targets, "target"),
                cluster_label(&job.cluster, job.managed.as_ref())
            ))
        }
        Body::JobSteered(steered) => {
            let action = describe_steer(&steered.steer, !is_embedded && !event.is_verified());
            Some(format!("job {}: {action}", steered.job))
        }
        Body::TaskChanged(change) => {
            let time = elapsed(created, event.time);
            let target = &change.status.target;
            let (label, message) = describe_event(change);
            Some(format!(
                "{time:>7}  {target:name_width$}  {label:WIDEST_STAGE$}  {message}"
            ))
        }
        _ => None,
    }
}
