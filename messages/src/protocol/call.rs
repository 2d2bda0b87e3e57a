//! The calls that agents make to the coordinator, and its answers. Every call may be repeated.

use serde::{Deserialize, Serialize};

pub use super::heartbeat::{Announcement, Heartbeat, ShortHeartbeat, ShortHeartbeatQuery};
use super::task::Task;
use super::watch::{Observation, ProbeFindings, Probed};
use crate::api::fleet::Assignment;
use crate::api::nodes::NodeList;
use crate::check::Check;
pub use crate::compat::call::*;
use crate::failure::{Code, Failure};
use crate::host::{HostRecord, Machine};
use crate::job::Completion;
use crate::job::step::Step;
use crate::transfer::{PartId, Transfer};
use crate::value::ids::Attempt;
pub use crate::value::ids::HEARTBEAT;
use crate::value::{Address, HostKey, NodeName, Period};
use crate::wire;

/// How long a claim lasts if its holder does not renew it.
pub const CLAIM_DURATION: Period = Period::seconds(30);

/// How long a cluster agent still accepts a grant or a query that has expired by its own clock.
pub const CLOCK_TOLERANCE: Period = Period::minutes(2);

/// The longest that the coordinator waits before it answers a [`CallBody::Hold`].
pub const HOLD: Period = Period::seconds(8);

/// A call from an agent about one attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The attempt that the call is about.
    pub attempt: Attempt,
    /// A public key that the caller has made for this attempt, or `None` for a watch.
    ///
    /// It marks the claim as the caller's, and the cluster agent encrypts its answers to it.
    pub holder: Option<String>,
    /// What the caller asks or reports.
    pub say: CallBody,
}

impl Call {
    /// Decodes a call.
    ///
    /// A body that only a newer agent knows becomes a report of failure. Without an answer, that
    /// agent would repeat the call until the job's deadline.
    pub fn read(bytes: &[u8]) -> Result<Self, wire::DecodeError> {
        #[derive(Deserialize)]
        struct Envelope {
            attempt: Attempt,
            holder: Option<String>,
        }

        if let Ok(call) = wire::decode(bytes) {
            return Ok(call);
        }
        let Envelope { attempt, holder } = wire::decode(bytes)?;

        let failure = Failure::new(
            Code::TASK_UNSUPPORTED,
            "an agent sent a message that this coordinator does not support",
            "upgrade the coordinators first",
        );
        let say = match holder {
            Some(_) => CallBody::Report(Report::Failed(failure)),
            None => CallBody::Observe(Observation::Refused(failure)),
        };
        Ok(Self {
            attempt,
            holder,
            say,
        })
    }
}

/// The content of a [`Call`]. New variants have named fields, so that they can gain more.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallBody {
    /// Asks for the sole right to run the attempt.
    Claim {
        /// The agent's name.
        agent: String,
    },
    /// Renews the caller's claim, and waits until the attempt's status differs from this one.
    Hold(AttemptStatus),
    /// Asks whether this machine conflicts with a host record or with another host of the job.
    Vet(Box<Machine>, Intent),
    /// Reports progress or a result, from the claim's holder.
    Report(Report),
    /// Reports on a machine's Node and CSRs, from the watch.
    Observe(Observation),
    /// Waits as [`CallBody::Hold`] does, and also until the probe's findings differ from these.
    Await(AttemptStatus, Option<Box<ProbeFindings>>),
    /// Asks for a part of one of the job's uploads.
    Fetch(PartId),
    /// Stores the part of the task's output that has this position.
    Keep(u64, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Asks for a signed [`Grant`], from a cluster agent that has received a request.
    Vouch,
    /// Asks where else the task's node may be. The answer is a [`LocateAnswer`].
    Locate {
        /// The address at which the agent did not find the node's machine.
        tried: Address,
    },
    /// Reports that the node's machine has shown its recorded key and machine id at a new address.
    Moved {
        /// The UID of the cluster that the host record belongs to.
        cluster_uid: String,
        /// The address at which the agent did not find the machine.
        from: Address,
        /// The address at which it did.
        to: Address,
    },
    /// Asks to take the task's node out of service. If it may not yet, the caller loses its claim,
    /// and the task is queued again when its turn comes.
    Permit {
        /// Whether the node's host runs the caller.
        hosts_agent: bool,
    },
}

/// What the holder of a claim has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Report {
    /// A step is about to start. The agent starts it only after the coordinator has stored this.
    Step {
        /// The step that starts.
        step: Step,
        /// What it does, for people.
        message: String,
    },
    /// The checks have run.
    Checked {
        /// The Node's name, if it is known.
        node: Option<NodeName>,
        /// The checks that did not pass. A dry run reports all checks.
        checks: Vec<Check>,
    },
    /// A probe has new findings.
    Probed(Box<Probed>),
    /// A probe, which has no claim, asks that the cluster agent's answers be encrypted to its key.
    Listen,
    /// A dry run has passed, and this is what the real run would do.
    Planned(Vec<String>),
    /// A machine's user-data is built.
    Rendered {
        /// Where it went and when its token expires, for people.
        message: String,
        /// The user-data, encrypted to the job's recipient.
        sealed: Option<String>,
    },
    /// The host has shown this SSH key.
    Scanned(HostKey),
    /// The nodes are listed.
    Listed(Box<NodeList>),
    /// The output of an `Apply` or a `Logs` task is stored.
    Delivered {
        /// What the output holds, for people.
        message: String,
        /// The stored output.
        output: Transfer,
        /// Why the task has failed, if it has.
        failure: Option<Failure>,
    },
    /// The node has left, and its host record may be deleted. The text is for people.
    Left(String),
    /// Asks that the Node name be bound to this machine. This starts the watch.
    Reserve {
        /// The machine, as it was read over SSH.
        machine: Machine,
        /// What the site agent means to do with it.
        intent: Intent,
        /// Whether its kubelet will ask for a serving certificate that the job is to approve.
        awaits_serving: bool,
    },
    /// The work on the host is done. The task succeeds when the watch sees the Node Ready.
    Verify,
    /// The task's time is up.
    TimedOut {
        /// Lines of the host's journal.
        evidence: Vec<String>,
    },
    /// The attempt has failed, and another would fail too.
    Failed(Failure),
    /// The agent gives the task back for another attempt. The text completes "The agent …".
    Release(String),
    /// The task has succeeded. Every kind with [`Completion::Done`] ends this way.
    Done {
        /// What was done, for people.
        message: String,
        /// The task's stored output, if it has any.
        output: Option<Transfer>,
    },
}

impl Report {
    /// Returns the way in which this report completes a task, or `None` if it does not.
    ///
    /// The report fits a job only if this is the `completion` in the job's policy.
    pub fn completion(&self) -> Option<Completion> {
        match self {
            Self::Done { .. } => Some(Completion::Done),
            Self::Verify => Some(Completion::Verified),
            Self::Left(_) => Some(Completion::Left),
            Self::Rendered { .. } => Some(Completion::Rendered),
            Self::Scanned(_) => Some(Completion::Scanned),
            Self::Listed(_) => Some(Completion::Listed),
            Self::Delivered { .. } => Some(Completion::Delivered),
            Self::Step { .. }
            | Self::Checked { .. }
            | Self::Probed(_)
            | Self::Listen
            | Self::Planned(_)
            | Self::Reserve { .. }
            | Self::TimedOut { .. }
            | Self::Failed(_)
            | Self::Release(_) => None,
        }
    }
}

/// What a site agent means to do with a host that it has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Join the host, which is clean.
    Join,
    /// Clear what a failed attempt left, and then join the host.
    Retry,
    /// Change nothing, because the host has joined already.
    Keep,
}

/// The status of an attempt, as far as its agents need to know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AttemptStatus {
    /// The attempt may not be claimed yet.
    Deferred,
    /// The claim's holder is working on it.
    Working,
    /// The task succeeds as soon as its Node is Ready.
    Verifying,
    /// The task has succeeded.
    Succeeded,
    /// The task has ended without success.
    Ended,
    /// Another agent or a later attempt has the task.
    Superseded,
}

impl AttemptStatus {
    /// Returns whether the caller should go on with its work.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Working | Self::Verifying)
    }
}

/// The coordinator's answer to a [`Call`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// The attempt's status after the call.
    pub standing: AttemptStatus,
    /// After a claim: the host record of the target's name, if there is one.
    pub record: Option<HostRecord>,
    /// After a claim, [`CallBody::Vet`] or [`CallBody::Keep`]: the reasons not to go on.
    #[serde(default)]
    pub objections: Vec<Failure>,
    /// After a claim: the SSH key that is pinned to the host's site, address and port.
    #[serde(default)]
    pub pinned: Option<HostKey>,
    /// After [`CallBody::Await`]: the probe's latest findings.
    #[serde(default)]
    pub clues: ProbeFindings,
    /// After [`CallBody::Vouch`]: a signed [`Grant`], if the claim is live.
    #[serde(default, with = "serde_bytes")]
    pub grant: Option<Vec<u8>>,
    /// After [`CallBody::Fetch`]: the part, unless it has expired.
    #[serde(default, with = "serde_bytes")]
    pub part: Option<Vec<u8>>,
}

/// The [`Answer`] to a claim, with the task's run id. Each of the two can be decoded as the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClaimAnswer {
    /// Whether the claim is granted, and what is known about the task's host.
    #[serde(flatten)]
    pub answer: Answer,
    /// An id that all attempts of the task share, under which a host keeps a command's result.
    ///
    /// It changes when a user retries the task, and differs between two jobs with the same
    /// idempotency key. A coordinator of the first release sends none.
    #[serde(default)]
    pub run_id: Option<String>,
    /// Whether the coordinator knows [`CallBody::Locate`]. One of the first release does not.
    #[serde(default)]
    pub can_locate: bool,
    /// For a task on a joined node: its site, and the only labels and taints that may be removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assigned: Option<Assignment>,
    /// Whether a leave has dropped the pin in `pinned`. The key is then trusted, and no longer
    /// required. An agent of the first release still requires it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pin_dropped: bool,
    /// Whether an earlier attempt of this run had a permit, and has begun to change the host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_acted: bool,
    /// For an `Exec` task: its [`ExecAccess`](super::exec::ExecAccess), encrypted to the holder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_access: Option<String>,
}

impl ClaimAnswer {
    /// Adds a run id to an answer.
    pub fn new(answer: Answer, run_id: String) -> Self {
        Self {
            answer,
            run_id: Some(run_id),
            can_locate: true,
            assigned: None,
            is_pin_dropped: false,
            has_acted: false,
            sealed_access: None,
        }
    }
}

/// The [`Answer`] to [`CallBody::Locate`]. Each of the two can be decoded as the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LocateAnswer {
    /// The attempt's status.
    #[serde(flatten)]
    pub answer: Answer,
    /// The node's host record with the address that its Node reports, if that is worth trying.
    #[serde(default)]
    pub moved: Option<HostRecord>,
}

impl LocateAnswer {
    /// Adds the record of a node that may have moved to an answer.
    pub fn new(answer: Answer, moved: Option<HostRecord>) -> Self {
        Self { answer, moved }
    }
}

/// The coordinator's signed confirmation that an attempt is claimed and live.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// The task as its agent got it, except that it expires with the claim.
    pub task: Task,
    /// The public key of the claim's holder.
    pub holder: String,
    /// The machine, once the site agent has reserved a name to join it under.
    pub joining: Option<Machine>,
}
