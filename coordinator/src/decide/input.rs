//! Everything that can happen to a task.

use muster_messages::call::Report;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::task::TaskId;
use muster_messages::value::NodeName;
use muster_messages::watch::Observation;

use super::task::{AgentCaller, Blocker};

/// Something that happens to a task.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// The task may start, in this wave if its job has waves.
    Queue(Option<u32>),
    /// The task may run its checks and downloads, though its turn has not come.
    Prepare,
    /// The caller has prepared, and its turn has not come.
    Yield {
        caller: AgentCaller,
        hosts_agent: bool,
    },
    /// The task can't start, because of its window or of other jobs' nodes. The text is its message.
    HoldBack(Blocker, String),
    /// The task can't start, and waiting would not help.
    Reject(Failure),
    /// The task can't start until an agent comes online. This is its message.
    Wait(String),
    /// The task can't start until this agent is upgraded.
    WaitForUpgrade { agent: String, message: String },
    /// Nothing is in the task's way, but the job has no room for it or is paused.
    Defer,
    /// The task's host is recorded, and the Node of this name is Ready. The warning says how it
    /// differs from the job.
    AlreadyJoined(NodeName, Option<Check>),
    /// The caller has found that its host has joined before, and this warning says how it differs.
    Differs(AgentCaller, Check),
    /// The task has failed, and is to be retried.
    Reopen,
    /// The task's claim has not been renewed in time.
    ClaimExpired,
    /// The embedded command that ran the task was interrupted, and has been started again.
    Restart,
    /// The job has been canceled.
    Cancel,
    /// The task must not start, because another target has failed with a code that halts the job.
    Skip { target: String, code: Code },
    /// The task can't start, because its site is retired.
    SiteRetired,
    /// The job's deadline has passed.
    Expire,
    /// The agent of this name asks for the claim.
    Claim(AgentCaller, String),
    /// The caller can't begin or go on, because `holder` has the lease of the task's node.
    WaitForLease {
        caller: AgentCaller,
        node: NodeName,
        holder: TaskId,
    },
    /// This task, whose node lease was waited for, is out of the way.
    LeaseFreed(TaskId),
    /// The caller can't begin or go on, and the task fails.
    Refuse(AgentCaller, Failure),
    /// The holder renews its claim.
    Renew(AgentCaller),
    /// The holder of the claim, or a probe, reports.
    Report(AgentCaller, Box<Report>),
    /// The watch reports.
    Observe(AgentCaller, Observation),
}

impl Input {
    /// Returns whether the input sets or checks the time at which a claim ends.
    pub(crate) fn times_claim(&self) -> bool {
        matches!(self, Self::Claim(..) | Self::Renew(_) | Self::ClaimExpired)
    }
}
