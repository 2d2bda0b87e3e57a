//! A job's events as they come: live on a terminal, as plain lines when piped, or as JSON lines.

use std::io::IsTerminal;

use jiff::Timestamp;
use muster_messages::api::JobStatus;
use muster_messages::event::{self, Body, Event, TaskEvent};

use super::live::Live;
use super::{count, document, elapsed, note, printable, stage};
use crate::flags::Format;

pub(crate) enum Progress {
    Live(Box<Live>),
    Plain { created: Timestamp, width: usize },
    Events,
}

impl Progress {
    pub(crate) fn new(format: Format, status: JobStatus) -> Self {
        let is_capable = std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb");
        let width = status.tasks.iter().map(|task| task.target.len()).max().unwrap_or_default();
        match format {
            Format::Jsonl => Self::Events,
            _ if is_capable && status.summary.ended.is_none() => Self::Live(Box::new(Live::new(status, width))),
            _ => Self::Plain { created: status.summary.created, width },
        }
    }

    pub(crate) fn event(&mut self, event: &Event) {
        match (self, &event.body) {
            (Self::Events, _) => document(Format::Jsonl, event),
            (Self::Live(live), Body::TaskChanged(change)) => live.update(change.status.clone()),
            (Self::Plain { .. }, Body::JobAccepted(job)) => {
                note(&format!(
                    "job {}: {} of {}, cluster {}",
                    job.job,
                    job.kind,
                    count(job.targets, "target"),
                    job.cluster
                ));
            }
            (Self::Plain { created, width }, Body::TaskChanged(TaskEvent { status, .. })) => {
                let (time, target, stage) = (elapsed(*created, event.time), &status.target, stage(status));
                note(&printable(&format!("{time:>7}  {target:width$}  {stage:9}  {}", status.message)));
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
