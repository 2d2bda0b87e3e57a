//! What agents say to the coordinator, and its answers. Every call may be repeated.

use serde::{Deserialize, Serialize};

use crate::check::Check;
use crate::event::Step;
use crate::failure::{Code, Failure};
use crate::host::{HostRecord, Machine};
use crate::nodes::NodeList;
use crate::task::{Attempt, Queue, Task};
use crate::transfer::{PartId, Transfer};
use crate::value::{HostKey, NodeName, Period};
use crate::watch::{Clues, Observation, Probed};
use crate::wire;

/// How long a claim lasts without word from its holder.
pub const LEASE: Period = Period::seconds(30);
/// The longest that the coordinator keeps a [`Say::Hold`] waiting.
pub const HOLD: Period = Period::seconds(8);
/// How often an agent says that it is there.
pub const HEARTBEAT: Period = Period::seconds(5);

/// A call about one attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The attempt.
    pub attempt: Attempt,
    /// A public key that the caller made for this attempt. It marks the claim as the caller's, and tickets are
    /// encrypted to it. A watch has no claim, and no key.
    pub holder: Option<String>,
    /// What the caller has to say.
    pub say: Say,
}

impl Call {
    /// Decodes a call. What a newer agent says that this build can't read ends its attempt, and is not left unanswered.
    pub fn read(bytes: &[u8]) -> Result<Self, wire::DecodeError> {
        #[derive(Deserialize)]
        struct Envelope {
            attempt: Attempt,
            holder: Option<String>,
        }
        wire::decode(bytes).or_else(|_| {
            let Envelope { attempt, holder } = wire::decode(bytes)?;
            let failure = Failure::new(
                Code::TASK_UNSUPPORTED,
                "an agent has said what this coordinator does not know",
                "upgrade the coordinators first",
            );
            let say = if holder.is_some() {
                Say::Report(Report::Failed(failure))
            } else {
                Say::Observe(Observation::Refused(failure))
            };
            Ok(Self {
                attempt,
                holder,
                say,
            })
        })
    }
}

/// The content of a [`Call`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Say {
    /// Asks for the sole right to act.
    Claim {
        /// The agent's name.
        agent: String,
    },
    /// Renews the claim, if the caller has one, and waits for the standing to differ from this one.
    Hold(Standing),
    /// From the claim's holder: asks what the host records and the job's other hosts have against this machine.
    Vet(Box<Machine>, Intent),
    /// From the claim's holder.
    Report(Report),
    /// From the watch.
    Observe(Observation),
    /// From the watch or a probe: as [`Say::Hold`], but also ends when the clues differ from these.
    Await(Standing, Option<Box<Clues>>),
    /// From the claim's holder: asks for a part of one of its job's uploads.
    Fetch(PartId),
    /// From the claim's holder: the part of its output at this position.
    Keep(u64, #[serde(with = "serde_bytes")] Vec<u8>),
    /// From the cluster role: asks for a signed [`Grant`].
    Vouch,
}

/// What the holder of a claim has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Report {
    /// A step begins. One that changes the host or its Node is stored before it starts.
    Step {
        /// The step.
        step: Step,
        /// What it does, for people.
        message: String,
    },
    /// What the checks found.
    Checked {
        /// The Node's name, if it could be told.
        node: Option<NodeName>,
        /// All of them in a dry run, and else those that did not pass.
        checks: Vec<Check>,
    },
    /// From a probe.
    Probed(Box<Probed>),
    /// From a probe: has answers from the cluster role encrypted to its key.
    Listen,
    /// Ends a dry run, with what a real one would do.
    Planned(Vec<String>),
    /// A machine's user-data is made.
    Rendered {
        /// Where it went, and when its token expires, for people.
        message: String,
        /// The user-data, encrypted to the job's recipient.
        sealed: Option<String>,
    },
    /// The host has shown this SSH key.
    Scanned(HostKey),
    /// The nodes are listed.
    Listed(Box<NodeList>),
    /// The task's output is stored.
    Delivered {
        /// What it holds, for people.
        message: String,
        /// The output.
        output: Transfer,
        /// Why the task has failed all the same.
        failure: Option<Failure>,
    },
    /// The node has left: its host record may go. The text says so to people.
    Left(String),
    /// Asks that the Node name be bound to this machine. It starts the watch.
    Reserve {
        /// The machine.
        machine: Machine,
        /// What the site means to do with it.
        intent: Intent,
        /// Whether its kubelet is going to ask for a serving certificate that the job is to approve.
        awaits_serving: bool,
    },
    /// The site's part is done; the watch decides.
    Verify,
    /// The Node's time is up.
    TimedOut {
        /// The host's journal.
        evidence: Vec<String>,
    },
    /// The attempt failed, and another would too.
    Failed(Failure),
    /// The agent gives the task back for another attempt. The text completes "The agent …".
    Release(String),
}

/// What a site means to do with a host that it has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Join it: it is clean.
    Join,
    /// Clear what an earlier attempt left, then join it.
    Retry,
    /// Leave it alone: it is a member.
    Keep,
}

/// Where an attempt stands, as far as its agents need to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// It may not be claimed yet.
    Deferred,
    /// The site is at work.
    Working,
    /// A Ready Node would now end the task.
    Verifying,
    /// The task has succeeded.
    Succeeded,
    /// The task has ended otherwise.
    Ended,
    /// The task is in other hands.
    Superseded,
}

impl Standing {
    /// Whether the caller should go on.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Working | Self::Verifying)
    }
}

/// The coordinator's answer to a [`Call`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    /// Where the attempt stands after the call.
    pub standing: Standing,
    /// After a claim: the record of the target's name, if it has one.
    pub record: Option<HostRecord>,
    /// After [`Say::Vet`] or [`Say::Keep`], and after the claim of a leaving node: what speaks against going on.
    #[serde(default)]
    pub objections: Vec<Failure>,
    /// After a claim: the key that is pinned to the host's place.
    #[serde(default)]
    pub pinned: Option<HostKey>,
    /// After [`Say::Await`].
    #[serde(default)]
    pub clues: Clues,
    /// After [`Say::Vouch`], if the claim is live: a signed [`Grant`].
    #[serde(default, with = "serde_bytes")]
    pub grant: Option<Vec<u8>>,
    /// After [`Say::Fetch`], unless it has expired.
    #[serde(default, with = "serde_bytes")]
    pub part: Option<Vec<u8>>,
}

/// The coordinator's word that an attempt is claimed and live.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// The task as the site got it. It expires with the claim.
    pub task: Task,
    /// The key of the claim's holder.
    pub holder: String,
    /// The machine, once the site has reserved a name to join it under.
    pub joining: Option<Machine>,
}

/// An agent's sign of life for one of its roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The agent's name.
    pub agent: String,
    /// Its version.
    pub version: String,
    /// The queue that it pulls from.
    pub queue: Queue,
    /// For the cluster role: the UID of kube-system.
    pub cluster_uid: Option<String>,
    /// The key to which credentials and inputs for this role are encrypted.
    pub sealing_key: Option<String>,
    /// How many tasks it has in hand.
    pub tasks: usize,
    /// Set on the last heartbeat of an agent that is stopping.
    pub leaving: bool,
}
