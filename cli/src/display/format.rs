//! The forms that output can take.

use clap::ValueEnum;

/// The length of the longest stage's name.
pub(crate) const WIDEST_STAGE: usize = 19;
/// The length of the longest name of a task's state or step.
const WIDEST_STATE: usize = 9;

/// The values of `--output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// For people
    Table,
    /// One document
    Json,
    /// One document a line; for a job, its events
    Jsonl,
    /// For `muster nodes`: kURL's JSON
    Kurl,
}

/// The values of `--log-format`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// The choices that a kind of job has in how its tasks are shown.
#[derive(Clone, Copy)]
pub(crate) struct JobLayout {
    /// The width of the live display's column that says what a task is doing.
    pub(crate) activity_width: usize,
    /// Whether the result has a row for every target, even if they overflow the terminal.
    pub(crate) lists_every_target: bool,
    /// Whether progress off a terminal has only the events that say why a task is held up.
    pub(crate) shows_only_delays: bool,
    /// Whether a dry run of several targets shows each problem once, in place of each target's checks.
    pub(crate) sums_up_dry_run: bool,
}

impl Default for JobLayout {
    fn default() -> Self {
        Self {
            activity_width: WIDEST_STATE,
            lists_every_target: false,
            shows_only_delays: false,
            sums_up_dry_run: false,
        }
    }
}
