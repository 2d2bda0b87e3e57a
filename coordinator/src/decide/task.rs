//! One task's life, as a state machine.

use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use muster_messages::call::{Intent, LEASE, Report, Standing};
use muster_messages::event::{Body, Event, Step, TaskEvent, TaskState};
use muster_messages::failure::Failure;
use muster_messages::host::{Machine, NodeState};
use muster_messages::job::{Kind, Target};
use muster_messages::value::Period;
use serde::{Deserialize, Serialize};

use super::{JobRecord, ending};

const MAX_ATTEMPTS: u32 = 10;
/// A lease is rewritten only when less than this is left, since each write waits for the disk.
const RENEW_WITHIN: Period = Period::seconds(20);

/// A task as it is stored. One that has not left `Pending` is not stored at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskRecord {
    pub(crate) status: TaskStatus,
    /// Whether the current attempt may be in the site's queue.
    offered: bool,
    pub(crate) claim: Option<Claim>,
    pub(crate) watch: Option<Watch>,
    sequence: u32,
    /// Events are stored with the change that caused them, and stay until they are known to be published.
    pub(crate) outbox: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) holder: String,
    agent: String,
    pub(crate) until: Timestamp,
}

/// The watch outlives the attempt that started it, until a later attempt starts its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(crate) attempt: u32,
    pub(crate) machine: Machine,
    pub(super) intent: Intent,
    pub(super) sighting: Sighting,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Sighting {
    NotLooked,
    NoNode,
    Node(NodeState),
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
    /// There is room, and its agents are online.
    Queue,
    /// An agent that it needs is offline.
    Wait(String),
    /// Its agents are back, but there is no room.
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
    Observe(Caller, Option<NodeState>),
}

impl TaskRecord {
    pub(crate) fn pending(index: usize, target: &Target) -> Self {
        let status = TaskStatus {
            target: target.title.clone(),
            index,
            site: target.site.clone(),
            state: TaskState::Pending,
            attempt: 1,
            step: None,
            message: "waiting for its turn".to_owned(),
            node: target.node.clone(),
            changed: false,
            started: None,
            ended: None,
            failure: None,
            checks: Vec::new(),
            plan: Vec::new(),
        };
        Self { status, offered: false, claim: None, watch: None, sequence: 0, outbox: Vec::new() }
    }

    pub(crate) fn standing(&self, caller: &Caller) -> Standing {
        let TaskStatus { state, attempt, changed, .. } = self.status;
        let in_hand = match &caller.holder {
            Some(holder) => {
                caller.attempt == attempt && self.claim.as_ref().is_some_and(|claim| claim.holder == *holder)
            }
            None => self.watch.as_ref().is_some_and(|watch| watch.attempt == caller.attempt),
        };
        let unclaimed = self.claim.is_none();
        match state {
            TaskState::Succeeded => Standing::Succeeded,
            _ if state.has_ended() => Standing::Ended,
            _ if !in_hand && caller.holder.is_some() && caller.attempt == attempt && unclaimed => Standing::Deferred,
            _ if !in_hand => Standing::Superseded,
            TaskState::Verifying => Standing::Verifying,
            // The site was lost after it had started the join, which goes on without it.
            _ if unclaimed && changed => Standing::Verifying,
            _ => Standing::Working,
        }
    }

    /// The machine, while the holder of the claim has leave to join it.
    pub(crate) fn joining(&self) -> Option<&Machine> {
        let watch = self.watch.as_ref().filter(|watch| watch.attempt == self.status.attempt)?;
        (self.status.state == TaskState::Running && watch.intent != Intent::Keep).then_some(&watch.machine)
    }

    /// The record after `input`, or `None` if it changes nothing: it is late, repeated or from the wrong caller.
    pub(crate) fn apply(&self, job: &JobRecord, input: &Input, now: Timestamp) -> Option<Self> {
        if self.status.state.has_ended() {
            return None;
        }
        let mut change = Change { task: self.clone(), job, now };
        change.accept(input);
        (change.task != *self).then_some(change.task)
    }

    pub(crate) fn forget_events_through(&mut self, published: u32) {
        self.outbox.retain(|event| Self::sequence_of(event) > published);
    }

    pub(crate) fn sequence_of(event: &Event) -> u32 {
        if let Body::TaskChanged(changed) = &event.body { changed.sequence } else { 0 }
    }
}

struct Change<'a> {
    task: TaskRecord,
    job: &'a JobRecord,
    now: Timestamp,
}

impl Change<'_> {
    fn accept(&mut self, input: &Input) {
        let task = &self.task;
        let unclaimed = task.claim.is_none();
        let holds = |caller: &Caller| caller.holder.is_some() && task.standing(caller).is_live();
        match input {
            Input::Queue if unclaimed => self.queue(),
            Input::Wait(reason) if unclaimed => self.enter(TaskState::Waiting, None, reason),
            Input::Defer if unclaimed => self.enter(TaskState::Pending, None, "waiting for its turn"),
            Input::Lapse if task.claim.as_ref().is_some_and(|claim| claim.until <= self.now) => {
                self.retry("fell silent")
            }
            Input::Restart if task.offered => self.retry("was interrupted"),
            Input::Cancel => self.end(ending::cancelled(task)),
            Input::Spare(blocked) if unclaimed => self.end(ending::spared(blocked)),
            Input::Expire => self.end(ending::expired(task, self.job)),
            Input::Claim(caller, agent) => self.claim(caller, agent),
            Input::Renew(caller) if holds(caller) => self.renew(),
            Input::Report(caller, report) if holds(caller) => self.report(report),
            Input::Observe(caller, node) if caller.holder.is_none() => self.observe(caller, node.as_ref()),
            _ => {}
        }
    }

    fn queue(&mut self) {
        self.task.offered = true;
        self.enter(TaskState::Queued, None, &format!("queued for {}", self.job.worker(&self.task.status.site)));
    }

    fn claim(&mut self, caller: &Caller, agent: &str) {
        let Some(holder) = caller.holder.clone() else { return };
        let status = &mut self.task.status;
        if status.state == TaskState::Queued && status.attempt == caller.attempt && !self.job.cancelled {
            status.started.get_or_insert(self.now);
            status.checks.clear();
            self.task.claim = Some(Claim { holder, agent: agent.to_owned(), until: LEASE.after(self.now) });
            match self.job.job.kind() {
                Kind::Join => self.enter(TaskState::Running, Some(Step::Connect), &format!("connecting from {agent}")),
                Kind::Leave => self.enter(TaskState::Running, Some(Step::Check), &format!("taken up by {agent}")),
            }
        }
    }

    fn renew(&mut self) {
        if let Some(claim) = self.task.claim.as_mut().filter(|claim| claim.until < RENEW_WITHIN.after(self.now)) {
            claim.until = LEASE.after(self.now);
        }
    }

    fn report(&mut self, report: &Report) {
        let running = self.task.status.state == TaskState::Running;
        let reserved = self.task.watch.as_ref().is_some_and(|watch| watch.attempt == self.task.status.attempt);
        let may_change = running && !self.job.is_dry_run();
        match report {
            Report::Step { step, message } if running => {
                self.task.status.changed |= matches!(step, Step::Join | Step::Drain | Step::Reset | Step::Remove);
                self.enter(TaskState::Running, Some(*step), message);
            }
            Report::Checked { node, checks } if running => {
                self.task.status.node = node.clone().or(self.task.status.node.take());
                self.task.status.checks.clone_from(checks);
            }
            Report::Planned(plan) if running && self.job.is_dry_run() => {
                self.task.status.plan.clone_from(plan);
                self.task.status.message = "the checks passed; nothing was changed".to_owned();
                self.finish(TaskState::Planned);
            }
            Report::Left(message) if may_change && self.job.job.kind() == Kind::Leave => {
                self.task.status.message.clone_from(message);
                self.finish(TaskState::Succeeded);
            }
            Report::Reserve { machine, intent } if may_change && !reserved => {
                let attempt = self.task.status.attempt;
                self.task.status.node = Some(machine.name.clone());
                self.task.watch =
                    Some(Watch { attempt, machine: machine.clone(), intent: *intent, sighting: Sighting::NotLooked });
            }
            Report::Verify if running && reserved => self.verify(),
            Report::TimedOut { evidence } => {
                let (state, failure) = ending::expired(&self.task, self.job);
                self.end((state, failure.with_evidence(evidence.clone())));
            }
            // Out of touch with a host whose command has started, nobody knows how it ended.
            Report::Failed(failure) if self.task.status.changed && failure.code.area() == "ssh" => {
                self.end((TaskState::Unknown, failure.clone()));
            }
            Report::Failed(failure) => self.end((TaskState::Failed, failure.clone())),
            Report::Release(reason) => self.retry(reason),
            _ => {}
        }
    }

    fn observe(&mut self, caller: &Caller, node: Option<&NodeState>) {
        let standing = self.task.standing(caller);
        let Some(watch) = self.task.watch.as_mut().filter(|_| standing.is_live()) else { return };
        watch.sighting = node.cloned().map_or(Sighting::NoNode, Sighting::Node);
        let ready = node.is_some_and(|node| node.is_of(&watch.machine.machine_id) && node.not_ready.is_none());
        if ready && standing == Standing::Verifying {
            let how = if self.task.status.changed { "joined" } else { "already joined" };
            self.task.status.message = format!("{how}; the Node {} is Ready", watch.machine.name);
            self.task.status.step = Some(Step::Verify);
            self.finish(TaskState::Succeeded);
        } else if self.task.status.state == TaskState::Verifying {
            self.verify();
        }
    }

    fn verify(&mut self) {
        let message = match self.task.watch.as_ref().map(|watch| &watch.sighting) {
            Some(Sighting::Node(NodeState { not_ready: Some(reason), .. })) => {
                format!("the Node is not Ready: {reason}")
            }
            _ => "waiting for the Node".to_owned(),
        };
        self.enter(TaskState::Verifying, Some(Step::Verify), &message);
    }

    /// Ends the attempt and opens the next, which the scheduler will queue.
    fn retry(&mut self, what_happened: &str) {
        if self.task.status.attempt >= MAX_ATTEMPTS {
            return self.end(ending::abandoned(&self.task));
        }
        let agent = self.task.claim.take().map_or_else(|| "its agent".to_owned(), |claim| claim.agent);
        self.task.offered = false;
        self.task.status.state = TaskState::Pending;
        self.task.status.message = format!("{agent} {what_happened}; another attempt follows");
        self.announce(true);
        self.task.status.attempt += 1;
    }

    fn end(&mut self, (state, failure): (TaskState, Failure)) {
        self.task.status.message.clone_from(&failure.message);
        self.task.status.failure = Some(failure);
        self.finish(state);
    }

    fn finish(&mut self, state: TaskState) {
        self.task.claim = None;
        self.task.status.state = state;
        self.task.status.ended = Some(self.now);
        self.announce(true);
    }

    fn enter(&mut self, state: TaskState, step: Option<Step>, message: &str) {
        let status = &mut self.task.status;
        if (status.state, status.step, status.message.as_str()) != (state, step, message) {
            (status.state, status.step, status.message) = (state, step, message.to_owned());
            self.announce(false);
        }
    }

    fn announce(&mut self, is_final: bool) {
        self.task.sequence += 1;
        let (job, cluster) = (self.job.id.clone(), self.job.job.cluster());
        let event =
            TaskEvent { job, cluster, sequence: self.task.sequence, is_final, status: self.task.status.clone() };
        self.task.outbox.push(Event::new(self.now, Body::TaskChanged(event)));
    }
}
