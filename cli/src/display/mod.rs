//! Everything that the CLI prints.
//!
//! Results go to standard output. Progress, warnings and logs go to standard error.

mod doctor;
mod drift;
mod findings;
mod fixes;
mod fleet;
mod forecast;
mod format;
mod job;
mod live;
mod nodes;
mod output;
mod problems;
mod progress;
mod skipped;
mod table;
mod text;
mod waiting;
mod wording;

pub(crate) use doctor::diagnoses;
pub(crate) use drift::describe_plan;
pub(crate) use findings::findings;
pub(crate) use fixes::{CarriedFlags, Flag, advice, with_user_flags};
pub(crate) use format::{Format, JobLayout, LogFormat, WIDEST_STAGE};
pub(crate) use job::{JobView, job, job_with_lists};
pub(crate) use nodes::{appearance, nodes, usage};
pub(crate) use output::{
    document, is_stdout_closed, note, relay, result, start_logging, write_error,
};
pub(crate) use problems::problem_lines;
pub(crate) use progress::Progress;
pub(crate) use skipped::{OrWarn, warn_of_skipped};
pub(crate) use table::{json_list, list, or_dash};
pub(crate) use text::{age, count, elapsed, first_few, printable};
pub(crate) use waiting::{OfflineRoles, has_waiting_tasks};
pub(crate) use wording::{
    author_label, cluster_label, describe_event, describe_steer, headline, tally, user_label,
};
