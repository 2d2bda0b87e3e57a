//! What a kind of job supplies to the maintenance procedure.

use muster_messages::check::Check;
use muster_messages::failure::Failure;

use super::context::NodeContext;
use super::health::Expectation;
use crate::runtime::Abort;

/// The steps that are particular to one kind of change.
///
/// Any attempt may follow any other, so only the host's own records say how far a change has come.
pub(crate) trait Operation: Send + Sync {
    /// The subcommand of `muster` that runs this kind of job.
    const COMMAND: &'static str;

    /// Whether a Node that is not Ready is refused.
    const NEEDS_READY_NODE: bool = false;

    /// Finds out what there is to do, and whether it can work. It changes nothing.
    fn assess(
        &mut self,
        cx: &mut NodeContext<'_>,
    ) -> impl Future<Output = Result<Assessment, Abort>> + Send;

    /// Returns the steps of [`Self::download`], for a dry run.
    fn describe_download(&self) -> Vec<String> {
        Vec::new()
    }

    /// Gets the new software to the host, and returns the checks that need it.
    ///
    /// It runs before the drain, also outside the window, and must be quick when it is repeated.
    fn download(
        &mut self,
        _cx: &mut NodeContext<'_>,
    ) -> impl Future<Output = Result<Vec<Check>, Abort>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Makes the change, or collects its result if an earlier attempt has begun it.
    fn act(
        &mut self,
        cx: &mut NodeContext<'_>,
    ) -> impl Future<Output = Result<Expectation, Abort>> + Send;

    /// Makes a verified change final, and returns the task's last message.
    fn confirm(
        &mut self,
        cx: &mut NodeContext<'_>,
    ) -> impl Future<Output = Result<String, Abort>> + Send;

    /// Undoes what can be undone after `cause`, and returns the failure to report.
    fn recover(
        &mut self,
        _cx: &mut NodeContext<'_>,
        cause: Failure,
    ) -> impl Future<Output = Result<Failure, Abort>> + Send {
        async { Ok(cause) }
    }
}

/// What an operation has found out about a node.
pub(crate) struct Assessment {
    pub(crate) checks: Vec<Check>,
    pub(crate) plan: Plan,
}

/// What is left to do on a node.
pub(crate) enum Plan {
    /// The node needs no change, for this reason.
    Nothing(String),
    /// The change has not begun. These are its steps, for a dry run.
    Start(Vec<String>),
    /// An earlier attempt has drained the Node and begun the change.
    Resume,
}
