//! Runs commands that outlive the SSH connection, one at a time, under the host's lock.
//!
//! | Command | Used for | Keeps its result in |
//! |---|---|---|
//! | [`Launch`] | A join or a reset, which changes whose host this is | The host's one marker |
//! | [`TaskCommand`] | Anything else | A directory for each task |

mod launch;
mod task_command;

use std::time::Duration;

pub(crate) use self::launch::{Detached, Launch};
pub(crate) use self::task_command::{TaskCommand, TaskResult};
use super::script::Script;

/// How long a detached command may run, and how much of its output is read.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// After this time the command is stopped, and exits with 124 or 137.
    pub(crate) time: Duration,
    /// How many of the last lines are read. The host keeps them all.
    pub(crate) output_lines: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(15 * 60),
            output_lines: 15,
        }
    }
}

impl Limits {
    /// The exit statuses with which `timeout` reports that it ended a command.
    pub(crate) const TIMED_OUT: [u32; 2] = [124, 137];

    /// Returns a script that has the shared shell functions, and these limits as its inputs.
    fn script(&self, purpose: &'static str, body: &'static str) -> Script {
        Script::new(purpose, include_str!("common.sh"))
            .followed_by(body)
            .with("seconds", &self.time.as_secs().to_string())
            .with("lines", &self.output_lines.to_string())
    }
}
