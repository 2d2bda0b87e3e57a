//! Runs the command of `--check` on a changed node.

use std::time::Duration;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::MaintenanceSettings;
use muster_messages::value::ShellCommand;

use super::context::NodeContext;
use crate::host::{Limits, TaskCommand, TaskResult};
use crate::runtime::Abort;

const TIME_LIMIT: Duration = MaintenanceSettings::CHECK_TIMEOUT.duration();

impl NodeContext<'_> {
    /// Runs the check at most once for the task, and fails unless it exits with 0.
    pub(super) async fn run_check(&mut self, check: &ShellCommand) -> Result<(), Abort> {
        self.claim.step(Step::Soak, "running the check").await?;

        let command = TaskCommand {
            id: format!("{}-check", self.claim.run_id()),
            marker: &self.facts.history.marker,
            // A process that the check leaves behind must not keep the host's lock.
            commands: &format!("exec 9>&-\n{check}"),
            limits: Limits {
                time: TIME_LIMIT,
                ..Limits::default()
            },
        };
        let (problem, output) = match self.host.run_once(&command).await? {
            TaskResult::Exited { status: 0, .. } => return Ok(()),
            TaskResult::Exited { status, output, .. } => (describe_exit(status), output),
            TaskResult::Unknown => ("was interrupted".to_owned(), Vec::new()),
            TaskResult::Preempted => {
                let reason = "found another command running on the host";
                return Err(Abort::Retry(reason.to_owned()));
            }
        };

        let fix = format!(
            "try the command with `muster exec {} -- sh -c COMMAND`, and fix the node or the check",
            self.name
        );
        let failure = Failure::new(Code::NODE_CHECK_FAILED, format!("the check {problem}"), fix);
        Err(failure.with_evidence(output).into())
    }
}

fn describe_exit(status: u32) -> String {
    if Limits::TIMED_OUT.contains(&status) {
        format!("did not end within {}", MaintenanceSettings::CHECK_TIMEOUT)
    } else {
        format!("failed with exit status {status}")
    }
}
