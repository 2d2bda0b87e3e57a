//! What makes the CLI easy to use: contexts, short job names, filters, and advice that can be pasted.

mod contexts;
mod deployment;
mod embedded;
mod jobs;
mod output;

use muster_messages::call::Report;
use muster_messages::failure::{Code, Failure};

use crate::support::scripted::ScriptedAgent;

/// Returns the first command in backticks that starts with `start`.
#[track_caller]
fn command_in<'a>(text: &'a str, start: &str) -> &'a str {
    let mut commands = text.split('`').skip(1).step_by(2);
    let found = commands.find(|command| command.starts_with(start));
    found.unwrap_or_else(|| panic!("there is no `{start}` in:\n{text}"))
}

/// Makes the agent's next task fail.
fn fail_next_task(agent: &ScriptedAgent, code: Code, fix: &str) {
    let task = agent.next_task();
    let message = format!("target {} broke", task.task.attempt.task.target);
    task.claim();
    task.report(Report::Failed(Failure::new(code, message, fix)));
}
