//! A task as it is stored, and what can happen to it.

use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use muster_messages::call::{Intent, Report, Standing};
use muster_messages::event::{Body, Event, TaskState};
use muster_messages::failure::Code;
use muster_messages::host::Machine;
use muster_messages::job::Target;
use muster_messages::stage::Stage;
use muster_messages::value::NodeName;
use muster_messages::watch::Observation;
use serde::{Deserialize, Serialize};

use super::JobRecord;
use super::change::Change;
use super::trail::Trail;

/// A task as it is stored. One that has not left `Pending` is not stored at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskRecord {
    pub(crate) status: TaskStatus,
    /// Whether the current attempt may be in the site's queue.
    pub(super) offered: bool,
    pub(crate) claim: Option<Claim>,
    pub(crate) watch: Option<Watch>,
    pub(crate) trail: Trail,
    /// Encrypted to a key that only the command which asked for it ever had.
    pub(crate) user_data: Option<String>,
    /// When its state or step last changed.
    pub(crate) since: Option<Timestamp>,
    /// The attempt after which it was last retried, and when.
    pub(crate) reopened: Option<(u32, Timestamp)>,
    /// Whether it had changed its host before it was retried.
    #[serde(default)]
    pub(super) had_changed: bool,
    pub(super) sequence: u32,
    /// Events are stored with the change that caused them, and stay until they are known to be published.
    pub(crate) outbox: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) holder: String,
    pub(super) agent: String,
    pub(crate) until: Timestamp,
}

/// The watch outlives the attempt that started it, until a later attempt starts its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(crate) attempt: u32,
    pub(crate) machine: Machine,
    pub(super) intent: Intent,
    pub(super) awaits_serving: bool,
}

/// An agent that calls about a task.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) attempt: u32,
    /// `None` for the watch.
    pub(crate) holder: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// There is room, in this wave if the job has waves, and its agents are online.
    Queue(Option<u32>),
    /// Its host is recorded, and the Node of this name is Ready.
    Recognise(NodeName),
    /// It has gone wrong, and is to be retried.
    Reopen,
    /// An agent that it needs is offline.
    Wait(String),
    /// Its agents are back but there is no room, or the job is paused.
    Defer,
    /// Its lease has run out.
    Lapse,
    /// The embedded command that ran it has been given again.
    Restart,
    Cancel,
    /// The drain of this other target has failed.
    Spare(String),
    Expire,
    Claim(Caller, String),
    Renew(Caller),
    Report(Caller, Box<Report>),
    Observe(Caller, Observation),
}

impl TaskRecord {
    /// In this run, or in one before a retry.
    pub(super) fn has_touched_host(&self) -> bool {
        self.status.changed || self.had_changed
    }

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
            message: "waiting for its turn".to_owned(),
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
            trail: Trail::default(),
            user_data: None,
            since: None,
            reopened: None,
            had_changed: false,
            sequence: 0,
            outbox: Vec::new(),
        }
    }

    pub(crate) fn standing(&self, caller: &Caller) -> Standing {
        let TaskStatus {
            state,
            attempt,
            changed,
            ..
        } = self.status;
        let in_hand = match &caller.holder {
            Some(holder) => {
                caller.attempt == attempt
                    && self
                        .claim
                        .as_ref()
                        .is_some_and(|claim| claim.holder == *holder)
            }
            None => self
                .watch
                .as_ref()
                .is_some_and(|watch| watch.attempt == caller.attempt),
        };
        let unclaimed = self.claim.is_none();
        match state {
            TaskState::Succeeded => Standing::Succeeded,
            _ if state.has_ended() => Standing::Ended,
            _ if self.trail.is_monitored => self.monitored_standing(caller),
            _ if !in_hand && caller.holder.is_some() && caller.attempt == attempt && unclaimed => {
                Standing::Deferred
            }
            _ if !in_hand => Standing::Superseded,
            TaskState::Verifying => Standing::Verifying,
            // The site was lost after it had started the join, which goes on without it.
            _ if unclaimed && changed => Standing::Verifying,
            _ => Standing::Working,
        }
    }

    /// Nothing is claimed: the watch decides, and a probe is of use only until the machine has joined.
    fn monitored_standing(&self, caller: &Caller) -> Standing {
        match caller.holder {
            _ if caller.attempt != self.status.attempt => Standing::Superseded,
            None => Standing::Verifying,
            Some(_) if self.needs_probing() => Standing::Working,
            Some(_) => Standing::Superseded,
        }
    }

    /// A Node from before the job may be that of the machine's former self, which only a probe can show.
    fn needs_probing(&self) -> bool {
        self.status.stage < Some(Stage::Joined)
            || self
                .status
                .checks
                .iter()
                .any(|check| check.code == Code::NODE_PREEXISTING)
    }

    /// The attempt whose watch should be in the cluster's queue. A join that failed needs it to delete its tokens.
    pub(crate) fn wanted_watch(&self) -> Option<u32> {
        let monitored = (self.trail.is_monitored && self.offered && !self.status.state.has_ended())
            .then_some(self.status.attempt);
        monitored
            .or(self.watch.as_ref().map(|watch| watch.attempt))
            .filter(|_| self.status.state != TaskState::Succeeded)
    }

    /// The attempt whose probe should be in the site's queue.
    pub(crate) fn wanted_probe(&self) -> Option<u32> {
        self.wanted_watch()
            .filter(|_| self.trail.is_monitored && self.needs_probing())
    }

    /// The machine, while the holder of the claim has leave to join it.
    pub(crate) fn joining(&self) -> Option<&Machine> {
        let watch = self
            .watch
            .as_ref()
            .filter(|watch| watch.attempt == self.status.attempt)?;
        (self.status.state == TaskState::Running && watch.intent != Intent::Keep)
            .then_some(&watch.machine)
    }

    /// The record after `input`, or `None` if it changes nothing: it is late, repeated or from the wrong caller.
    pub(crate) fn apply(&self, job: &JobRecord, input: &Input, now: Timestamp) -> Option<Self> {
        if self.status.state.has_ended() != matches!(input, Input::Reopen) {
            return None;
        }
        let mut change = Change {
            task: self.clone(),
            job,
            now,
        };
        change.accept(input);
        if (change.task.status.state, change.task.status.step)
            != (self.status.state, self.status.step)
        {
            change.task.since = Some(now);
        }
        (change.task != *self).then_some(change.task)
    }

    pub(crate) fn forget_events_through(&mut self, published: u32) {
        self.outbox
            .retain(|event| Self::sequence_of(event) > published);
    }

    pub(crate) fn sequence_of(event: &Event) -> u32 {
        if let Body::TaskChanged(changed) = &event.body {
            changed.sequence
        } else {
            0
        }
    }
}
