//! How a procedure ends: it returns `Result<Outcome, Abort>`.
//!
//! Every ending is reported to the coordinator, except the two in which the coordinator has itself
//! ended the attempt. An attempt that ended with no report would be run again.

use muster_messages::call::Report;
use muster_messages::failure::{Code, Failure};
use muster_messages::nodes::NodeList;
use muster_messages::transfer::Transfer;
use muster_messages::value::HostKey;

/// The result of a procedure that ran to its end.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// The task has succeeded. A new kind of job ends this way, and needs no variant of its own.
    Done {
        /// Tells the user what was done.
        message: String,
        /// The task's stored output, if it has any.
        output: Option<Transfer>,
    },
    /// A dry run passed. These are the steps that a real run would take.
    Planned(Vec<String>),
    /// The cluster agent's watch saw the Node turn Ready, and so ended the task.
    Joined(SeenReady),
    /// The node has left its cluster. The text tells the user what happened to the host.
    Left(String),
    /// The host showed this SSH key.
    Scanned(HostKey),
    /// The cluster has these nodes.
    Listed(Box<NodeList>),
    /// A machine's user-data is built.
    Rendered {
        /// Tells the user where it went, and when its token expires.
        message: String,
        /// The user-data, encrypted to the job's recipient, unless it went into a Secret.
        sealed: Option<String>,
    },
    /// The task's output is stored.
    Delivered {
        /// Tells the user what the output holds.
        message: String,
        output: Transfer,
        /// Why the task has failed even though it has output.
        failure: Option<Failure>,
    },
}

/// Proof that the coordinator has recorded a join's success.
///
/// Only [`Claim::wait_for_ready`](super::Claim::wait_for_ready) makes one, so no other procedure
/// can succeed without a report.
#[derive(Debug)]
pub(crate) struct SeenReady(pub(super) ());

impl Outcome {
    /// Returns the success of a task that has no output.
    pub(crate) fn done(message: String) -> Self {
        Self::Done {
            message,
            output: None,
        }
    }

    /// Returns the task's final report, unless the coordinator already knows the outcome.
    pub(super) fn into_report(self) -> Option<Report> {
        let report = match self {
            Self::Joined(SeenReady(())) => return None,
            Self::Done { message, output } => Report::Done { message, output },
            Self::Planned(steps) => Report::Planned(steps),
            Self::Left(message) => Report::Left(message),
            Self::Scanned(key) => Report::Scanned(key),
            Self::Listed(nodes) => Report::Listed(nodes),
            Self::Rendered { message, sealed } => Report::Rendered { message, sealed },
            Self::Delivered {
                message,
                output,
                failure,
            } => Report::Delivered {
                message,
                output,
                failure,
            },
        };
        Some(report)
    }
}

/// Why a procedure stopped before its end.
#[derive(Debug)]
pub(crate) enum Abort {
    /// The task has failed, and another attempt would fail too.
    Failed(Failure),
    /// Another attempt may succeed. The text completes the sentence "The agent …".
    Retry(String),
    /// The task ran out of time. The lines are evidence of why, such as the host's journal.
    TimedOut(Vec<String>),
    /// The task has ended, or another agent has claimed it.
    ClaimLost,
}

impl Abort {
    /// Returns the attempt's final report, unless the coordinator has already ended the attempt.
    pub(super) fn into_report(self) -> Option<Report> {
        match self {
            Self::Failed(failure) => Some(Report::Failed(failure)),
            Self::Retry(reason) => Some(Report::Release(reason)),
            Self::TimedOut(evidence) => Some(Report::TimedOut { evidence }),
            Self::ClaimLost => None,
        }
    }
}

impl From<Failure> for Abort {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// Returns the failure for a task or request that this agent does not know, or does not allow.
pub(crate) fn unsupported() -> Failure {
    Failure::new(
        Code::TASK_UNSUPPORTED,
        "an agent does not support this kind of task",
        "run `muster doctor` to see which agent to upgrade",
    )
}

#[cfg(test)]
mod tests {
    use muster_messages::job::Completion;

    use super::*;

    #[test]
    fn done_is_reported_as_the_completion_of_a_new_kind() {
        let outcome = Outcome::Done {
            message: "rebooted".to_owned(),
            output: None,
        };

        let report = outcome.into_report().unwrap();
        assert_eq!(report.completion(), Some(Completion::Done));
    }
}
