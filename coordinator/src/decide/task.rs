//! A task as it is stored, and what follows from its record alone.

use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use muster_messages::call::{AttemptStatus, Intent};
use muster_messages::event::{Body, Event, TaskState};
use muster_messages::failure::Code;
use muster_messages::host::Machine;
use muster_messages::job::Target;
use muster_messages::stage::Stage;
use muster_messages::task::TaskId;
use muster_messages::value::NodeName;
use serde::{Deserialize, Serialize};

use super::milestones::Observed;

/// The message of a pending task.
pub(super) const PENDING_MESSAGE: &str = "waiting for its turn";

/// A task as it is stored. The names of its fields are part of the storage format.
///
/// A task that has never left `Pending` is not stored at all. A running job has all of its tasks in
/// memory, so what most of them lack is behind a pointer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskRecord {
    /// The part that users see.
    pub(crate) status: TaskStatus,
    /// Whether the current attempt may be in an agent's queue.
    pub(super) offered: bool,
    pub(crate) claim: Option<Box<Claim>>,
    pub(crate) watch: Option<Box<NodeWatch>>,
    #[serde(rename = "trail")]
    pub(crate) observed: Arc<Observed>,
    /// The result of a render, encrypted to a key that only the command that asked for it had.
    pub(crate) user_data: Option<String>,
    /// When the task's state or step last changed.
    pub(crate) since: Option<Timestamp>,
    /// Set if the task has been retried.
    pub(super) reopened: Option<Reopened>,
    /// Whether the task had changed its target before it was retried.
    #[serde(default)]
    pub(super) had_changed: bool,
    /// Whether any attempt has begun to copy software to the host. That leaves files there, but
    /// nothing that must be finished, so it does not count as a change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_uploaded: bool,
    /// What a waiting task waits for, unless that is only an agent to come online.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) blocker: Option<Blocker>,
    #[serde(default, skip_serializing_if = "Turn::is_default")]
    pub(super) turn: Turn,
    /// The sequence number of the task's last event.
    pub(super) sequence: u32,
    /// The events that are not yet known to be published. They are stored in the same write as the
    /// change that caused them, so a crash loses none.
    pub(crate) outbox: Vec<Event>,
}

/// An agent's sole right to act on the current attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The public key that the agent made for this attempt.
    pub(crate) holder: String,
    /// The agent's name.
    pub(super) agent: String,
    /// When the claim expires, unless it is renewed.
    pub(crate) until: Timestamp,
}

/// The cluster agent's watch on the Node of a machine that is joining.
///
/// It outlives the attempt that started it, until a later attempt starts its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeWatch {
    /// The attempt that reserved the machine's name.
    pub(crate) attempt: u32,
    pub(crate) machine: Machine,
    pub(super) intent: Intent,
    /// Whether the task also waits for the kubelet's serving certificate.
    pub(super) awaits_serving: bool,
}

/// Something that a task waits for, and that starting an agent does not provide.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Blocker {
    /// The agent of this name lacks a feature that the job requires.
    OutdatedAgent { name: String },
    /// Another task holds the lease of the task's node.
    NodeLease { node: NodeName, holder: TaskId },
    /// The window of the task's site is closed.
    Window,
    /// Too many nodes are out of service.
    Unavailable,
}

/// How far a task has come with [its turn](super::turn).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Turn {
    /// How often the task has given up its node lease and its permit in order to wait.
    pub(super) yields: u32,
    /// Whether its checks and downloads are done.
    pub(super) is_prepared: bool,
    /// Whether its host runs an agent of its site.
    pub(super) hosts_agent: bool,
    /// Whether the scheduler has given it a slot and a place in a wave.
    pub(super) is_admitted: bool,
    /// Whether it has gone past the drain, and has begun to change the host.
    pub(super) has_acted: bool,
    /// Whether it had done so before it was retried.
    pub(super) had_acted: bool,
    /// When its last claim ended.
    pub(super) left: Option<Timestamp>,
}

impl Turn {
    /// Returns the turn with which a retry starts.
    pub(super) fn for_retry(&self) -> Self {
        Self {
            is_prepared: false,
            is_admitted: false,
            has_acted: false,
            had_acted: self.had_acted || self.has_acted,
            ..*self
        }
    }

    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// The last time that a task was retried. It is stored as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, Timestamp)", into = "(u32, Timestamp)")]
pub(super) struct Reopened {
    /// The attempt that had failed.
    pub(super) after_attempt: u32,
    pub(super) at: Timestamp,
}

impl From<(u32, Timestamp)> for Reopened {
    fn from((after_attempt, at): (u32, Timestamp)) -> Self {
        Self { after_attempt, at }
    }
}

impl From<Reopened> for (u32, Timestamp) {
    fn from(reopened: Reopened) -> Self {
        (reopened.after_attempt, reopened.at)
    }
}

/// An agent that calls about a task.
#[derive(Clone, Debug)]
pub(crate) struct AgentCaller {
    /// The attempt that it calls about.
    pub(crate) attempt: u32,
    /// The public key that it made for the attempt. The cluster agent's watch has none.
    pub(crate) holder: Option<String>,
}

impl AgentCaller {
    /// Returns whether the caller is the cluster agent's watch, which takes no claim.
    pub(crate) fn is_watch(&self) -> bool {
        self.holder.is_none()
    }
}

impl TaskRecord {
    /// Returns the record of a task that has not started.
    pub(crate) fn pending(index: usize, target: &Target) -> Self {
        let status = TaskStatus {
            target: target.title.clone(),
            index,
            site: target.site.clone(),
            state: TaskState::Pending,
            attempt: 1,
            wave: None,
            step: None,
            stage: None,
            message: PENDING_MESSAGE.to_owned(),
            node: target.node.clone(),
            changed: false,
            started: None,
            ended: None,
            failure: None,
            checks: Vec::new(),
            plan: Vec::new(),
            list: None,
            host_key: None,
            output: None,
        };
        Self {
            status,
            offered: false,
            claim: None,
            watch: None,
            observed: Observed::nothing(),
            user_data: None,
            since: None,
            reopened: None,
            had_changed: false,
            has_uploaded: false,
            blocker: None,
            turn: Turn::default(),
            sequence: 0,
            outbox: Vec::new(),
        }
    }

    pub(super) fn observed_mut(&mut self) -> &mut Observed {
        Arc::make_mut(&mut self.observed)
    }

    /// Frees the memory that a record has to spare after it has been decoded.
    pub(crate) fn compact(&mut self, target: &Target) {
        if *self.observed == Observed::default() {
            self.observed = Observed::nothing();
        }
        let status = &mut self.status;
        if status.site == target.site && status.node == target.node {
            status.site = target.site.clone();
            status.node.clone_from(&target.node);
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.status.state.has_ended()
    }

    /// Returns whether the task has not ended, and no agent has begun it.
    pub(crate) fn is_unstarted(&self) -> bool {
        !self.has_ended() && self.status.started.is_none()
    }

    /// Returns whether the task has ever given its attempt back in order to wait.
    pub(crate) fn has_yielded(&self) -> bool {
        self.turn.yields > 0
    }

    /// Returns whether the task has changed its target, before or after a retry.
    pub(super) fn has_ever_changed_target(&self) -> bool {
        self.status.changed || self.had_changed
    }

    /// Returns the last attempt before the task was retried, or 0 if it never was.
    pub(crate) fn retried_after(&self) -> u32 {
        self.reopened.map_or(0, |reopened| reopened.after_attempt)
    }

    pub(super) fn failure_code(&self) -> Option<&Code> {
        Some(&self.status.failure.as_ref()?.code)
    }

    /// Returns the watch, if the current attempt has reserved a name and so started it.
    pub(super) fn current_watch(&self) -> Option<&NodeWatch> {
        let watch = self.watch.as_deref()?;
        (watch.attempt == self.status.attempt).then_some(watch)
    }

    /// Returns where a caller's attempt stands, which tells the caller whether to go on.
    pub(crate) fn status_for(&self, caller: &AgentCaller) -> AttemptStatus {
        if self.status.state == TaskState::Succeeded {
            return AttemptStatus::Succeeded;
        }
        if self.has_ended() {
            return AttemptStatus::Ended;
        }
        if self.observed.is_monitored {
            return self.monitored_status_for(caller);
        }

        let is_unclaimed = self.claim.is_none();
        if !self.is_served_by(caller) {
            // An agent would ask again every second, and a window may be days away.
            let is_set_aside = self.has_yielded() && !self.offered;
            let may_claim_later = is_unclaimed
                && !is_set_aside
                && !caller.is_watch()
                && caller.attempt == self.status.attempt;
            return if may_claim_later {
                AttemptStatus::Deferred
            } else {
                AttemptStatus::Superseded
            };
        }

        // If the site was lost after it had started the join, the join goes on without it.
        let has_lost_site = is_unclaimed && self.status.changed;
        if self.status.state == TaskState::Verifying || has_lost_site {
            AttemptStatus::Verifying
        } else {
            AttemptStatus::Working
        }
    }

    /// Returns whether the caller holds the task's claim, or is its latest watch.
    fn is_served_by(&self, caller: &AgentCaller) -> bool {
        match (&caller.holder, &self.claim, &self.watch) {
            (Some(holder), Some(claim), _) => {
                caller.attempt == self.status.attempt && claim.holder == *holder
            }
            (None, _, Some(watch)) => caller.attempt == watch.attempt,
            _ => false,
        }
    }

    /// Returns [`Self::status_for`] of a task that has no claim: the watch decides when it ends,
    /// and a probe is useful only until the machine has joined.
    fn monitored_status_for(&self, caller: &AgentCaller) -> AttemptStatus {
        if caller.attempt != self.status.attempt {
            AttemptStatus::Superseded
        } else if caller.is_watch() {
            AttemptStatus::Verifying
        } else if self.needs_probing() {
            AttemptStatus::Working
        } else {
            AttemptStatus::Superseded
        }
    }

    /// Returns whether a probe of the machine can still add anything.
    ///
    /// A Node that is older than the job may be left from before the machine was reinstalled,
    /// which only a probe can show.
    fn needs_probing(&self) -> bool {
        let mut checks = self.status.checks.iter();
        let has_older_node = checks.any(|check| check.code == Code::NODE_PREEXISTING);
        self.status.stage < Some(Stage::Joined) || has_older_node
    }

    /// Returns the attempt whose watch should be in the cluster's queue.
    ///
    /// A join that has failed still needs its watch, which deletes its bootstrap tokens.
    pub(crate) fn wanted_watch(&self) -> Option<u32> {
        if self.status.state == TaskState::Succeeded {
            None
        } else if self.observed.is_monitored && self.offered && !self.has_ended() {
            Some(self.status.attempt)
        } else {
            self.watch.as_ref().map(|watch| watch.attempt)
        }
    }

    /// Returns the attempt whose probe should be in the site's queue.
    pub(crate) fn wanted_probe(&self) -> Option<u32> {
        if self.observed.is_monitored && self.needs_probing() {
            self.wanted_watch()
        } else {
            None
        }
    }

    /// Returns the machine that the holder of the claim is allowed to join at this moment.
    pub(crate) fn joining(&self) -> Option<&Machine> {
        let watch = self.current_watch()?;
        let is_joining = self.status.state == TaskState::Running && watch.intent != Intent::Keep;
        is_joining.then_some(&watch.machine)
    }

    /// Returns a copy with an empty outbox, if all events in it are among the first `published`.
    pub(crate) fn without_events_through(&self, published: u32) -> Option<Self> {
        if sequence_of(self.outbox.last()?) > published {
            return None;
        }
        let mut copy = self.clone();
        copy.outbox = Vec::new();
        Some(copy)
    }

    /// Drops the events up to the sequence number `published` from the outbox.
    pub(crate) fn forget_events_through(&mut self, published: u32) {
        self.outbox.retain(|event| sequence_of(event) > published);
    }
}

/// Returns the sequence number of an event in a task's outbox.
pub(crate) fn sequence_of(event: &Event) -> u32 {
    match &event.body {
        Body::TaskChanged(changed) => changed.sequence,
        _ => 0,
    }
}
