//! How the CLI prints. Results go to standard output; progress and logs go to standard error.

mod findings;
mod fleet;
mod live;
mod nodes;
mod progress;
mod results;

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::MultiProgress;
use jiff::Timestamp;
use muster_messages::event::{Steer, Step, TaskEvent, TaskState};
use muster_messages::value::{ClusterName, Managed};
use serde::Serialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub(crate) use findings::{diagnoses, findings};
pub(crate) use fleet::some;
pub(crate) use nodes::{fullness, looks, nodes};
pub(crate) use progress::Progress;
pub(crate) use results::{headline, job, job_with, list};

use crate::flags::{Format, LogFormat};

/// Of the longest stage's name.
pub(crate) const STAGE_WIDTH: usize = 19;

/// Whatever is written to standard error steps around the live display.
static TERMINAL: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static IS_UNREAD: AtomicBool = AtomicBool::new(false);

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        TERMINAL
            .suspend(|| std::io::stderr().write_all(bytes))
            .map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub(crate) fn start_logging(is_service: bool, format: LogFormat) {
    let default = if is_service {
        LevelFilter::INFO
    } else {
        LevelFilter::WARN
    };
    let level = std::env::var("MUSTER_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(default);
    // Other crates stay silent at any level, since their debug logs hold what crosses the wire.
    let logs = tracing_subscriber::registry().with(Targets::new().with_target("muster", level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    match format {
        LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
        LogFormat::Text if is_service => logs.with(lines).init(),
        LogFormat::Text => logs.with(lines.without_time()).init(),
    }
}

/// A line for standard error.
pub(crate) fn note(line: &str) {
    let _ = Stderr.write_all(format!("{line}\n").as_bytes());
}

/// Text for standard output. A reader that has gone, as `head` does, must not stop a job.
pub(crate) fn result(text: &str) {
    if writeln!(std::io::stdout(), "{text}").is_err() {
        IS_UNREAD.store(true, Ordering::Relaxed);
    }
}

/// Whether that reader has gone.
pub(crate) fn is_unread() -> bool {
    IS_UNREAD.load(Ordering::Relaxed)
}

pub(crate) fn json(value: &impl Serialize) {
    document(Format::Json, value);
}

pub(crate) fn document(format: Format, value: &impl Serialize) {
    let text = if format == Format::Jsonl {
        serde_json::to_string(value)
    } else {
        serde_json::to_string_pretty(value)
    };
    result(&text.expect("Muster's messages are plain data"));
}

/// Text from a host or a Node must not be able to drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A cluster's name, with the one that is reached through it.
pub(crate) fn place(cluster: &ClusterName, managed: Option<&Managed>) -> String {
    managed.map_or_else(
        || cluster.to_string(),
        |managed| format!("{cluster} ({managed})"),
    )
}

pub(crate) fn steer(
    Steer {
        action, by, reason, ..
    }: &Steer,
) -> String {
    printable(&match (reason, by) {
        (Some(reason), _) => format!("{action}: {reason}"),
        (None, by) => format!("{action}, asked by {}", by.as_deref().unwrap_or("someone")),
    })
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn tally(counts: &BTreeMap<TaskState, usize>) -> String {
    counts
        .iter()
        .map(|(state, number)| format!("{number} {state}"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> String {
    let time = to.duration_since(from).max(jiff::SignedDuration::ZERO);
    match time.as_secs() {
        ..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

fn stage(task: &muster_messages::api::TaskStatus) -> String {
    match (task.state, task.step, task.stage) {
        (TaskState::Running, None, Some(stage)) => stage.to_string(),
        (state, step, _) => stage_of(state, step),
    }
}

/// A word for what an event is about, and its message.
pub(crate) fn moment(event: &TaskEvent) -> (String, &str) {
    match &event.reached {
        Some(reached) => (reached.stage.to_string(), &reached.message),
        None => (
            stage_of(event.status.state, event.status.step),
            &event.status.message,
        ),
    }
}

/// A task's step while it is at work, and else its state.
fn stage_of(state: TaskState, step: Option<Step>) -> String {
    match (state, step) {
        (TaskState::Running | TaskState::Verifying, Some(step)) => step.to_string(),
        (state, _) => state.to_string(),
    }
}
