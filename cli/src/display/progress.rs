//! A job's events as they come: live on a terminal, as plain lines when piped, or as JSON lines.

use std::io::IsTerminal;

use jiff::Timestamp;
use muster_messages::api::JobStatus;
use muster_messages::event::{self, Body, Event};
use muster_messages::stage::Stage;

use super::live::Live;
use super::{STAGE_WIDTH, count, document, elapsed, moment, note, printable};
use crate::flags::Format;

const LASTING: [Stage; 5] = [
    Stage::AssistedInfo,
    Stage::AssistedWarning,
    Stage::CsrHeld,
    Stage::CsrDenied,
    Stage::CsrFailed,
];

pub(crate) enum Progress {
    Live(Box<Live>),
    Plain { created: Timestamp, width: usize },
    Events,
}

impl Progress {
    pub(crate) fn new(format: Format, status: JobStatus) -> Self {
        let is_capable = std::io::stderr().is_terminal()
            && std::env::var("TERM").is_ok_and(|name| name != "dumb");
        let width = status
            .tasks
            .iter()
            .map(|task| task.target.len())
            .max()
            .unwrap_or_default();
        match format {
            Format::Jsonl => Self::Events,
            _ if is_capable && status.summary.ended.is_none() => {
                Self::Live(Box::new(Live::new(status, width)))
            }
            _ => Self::Plain {
                created: status.summary.created,
                width,
            },
        }
    }

    pub(crate) fn event(&mut self, event: &Event) {
        match (self, &event.body) {
            (Self::Events, _) => document(Format::Jsonl, event),
            (Self::Live(live), Body::TaskChanged(change)) => {
                // What may need the user's hand, or has no other place, stays on the screen above the live lines.
                if let Some(reached) = change
                    .reached
                    .as_ref()
                    .filter(|reached| LASTING.contains(&reached.stage))
                {
                    note(&printable(&format!(
                        "{}: {}",
                        change.status.target, reached.message
                    )));
                }
                live.update(change.status.clone());
            }
            (Self::Live(live), Body::JobSteered(steered)) => live.steer(&steered.steer),
            (Self::Plain { .. }, Body::JobSteered(steered)) => note(&format!(
                "job {}: {}",
                steered.job,
                super::steer(&steered.steer)
            )),
            (Self::Plain { .. }, Body::JobAccepted(job)) => {
                note(&format!(
                    "job {}: {} of {}, cluster {}",
                    job.job,
                    job.kind,
                    count(job.targets, "target"),
                    super::place(&job.cluster, job.managed.as_ref())
                ));
            }
            (Self::Plain { created, width }, Body::TaskChanged(change)) => {
                let (time, target, (stage, message)) = (
                    elapsed(*created, event.time),
                    &change.status.target,
                    moment(change),
                );
                note(&printable(&format!(
                    "{time:>7}  {target:width$}  {stage:STAGE_WIDTH$}  {message}"
                )));
            }
            _ => {}
        }
    }

    pub(crate) fn upload(&mut self, upload: event::Progress) {
        if let Self::Live(live) = self {
            live.upload(upload);
        }
    }

    pub(crate) fn draw(&mut self) {
        if let Self::Live(live) = self {
            live.draw();
        }
    }
}
