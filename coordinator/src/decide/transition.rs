//! A task's state machine: what each input makes of a task.
//!
//! Inputs may be late, repeated or decided from a stale view, so each one checks that it still
//! applies. An agent's reports are handled in [`super::reports`] and [`super::observe`].

use jiff::Timestamp;
use muster_messages::call::{CLAIM_DURATION, Report};
use muster_messages::check::Check;
use muster_messages::event::{Body, Event, Step, TaskEvent, TaskState};
use muster_messages::failure::Failure;
use muster_messages::job::Target;
use muster_messages::stage::{Milestone, Stage};
use muster_messages::task::TaskId;
use muster_messages::value::{NodeName, Period};

use super::failure::{self, Ending};
use super::input::Input;
use super::job::JobRecord;
use super::milestones::Observed;
use super::task::{AgentCaller, Blocker, Claim, PENDING_MESSAGE, Reopened, TaskRecord};

/// How many attempts a task gets, and gets again each time that it is retried.
const MAX_ATTEMPTS: u32 = 10;
/// A claim is renewed only when less than this is left, since each write waits for the disk.
const RENEW_WITHIN: Period = Period::seconds(20);

/// Where a task's events go on after its record is lost. It is past any event that the task can
/// have had, since subscribers drop an event whose number they have seen.
const SEQUENCE_AFTER_LOSS: u32 = 1_000_000;

impl TaskRecord {
    /// Returns the record after `input`, or `None` if the input changes nothing because it is late,
    /// repeated or from the wrong caller.
    pub(crate) fn apply(&self, job: &JobRecord, input: &Input, now: Timestamp) -> Option<Self> {
        if self.has_ended() && !matches!(input, Input::Reopen) {
            return None;
        }

        let mut transition = Transition {
            task: self.clone(),
            job,
            now,
        };
        transition.handle(input);

        let mut next = transition.task;
        if next.status.state != TaskState::Waiting {
            next.blocker = None;
        }
        if let (Some(claim), None, Some(_)) = (&self.claim, &next.claim, job.disruption()) {
            next.turn.left = Some(claim.until.min(now));
        }
        if next.status.state != self.status.state || next.status.step != self.status.step {
            next.since = Some(now);
        }
        (next != *self).then_some(next)
    }

    /// Returns the record that replaces a task's stored one, which can't be read because of `cause`.
    pub(crate) fn lost(
        job: &JobRecord,
        index: usize,
        target: &Target,
        cause: &str,
        now: Timestamp,
    ) -> Self {
        let mut task = Self::pending(index, target);
        task.sequence = SEQUENCE_AFTER_LOSS;
        task.since = Some(now);
        // Nothing is known of what the task did, so it counts as having changed its target.
        task.status.changed = true;

        let mut transition = Transition { task, job, now };
        transition.fail(failure::record_lost(job, cause));
        transition.task
    }

    /// Returns the record with which this one comes back from a backup of the time `saved`.
    ///
    /// It has ended, because the task may have run since, or may have been canceled.
    pub(crate) fn restored(self, job: &JobRecord, saved: Timestamp, now: Timestamp) -> Self {
        let mut transition = Transition {
            task: self,
            job,
            now,
        };
        if job.has_work_left(&transition.task) {
            transition.fail(failure::restored(job, saved));
            // Its node may be broken by now, and must then keep its cordon.
            if job.disruption().is_some() {
                transition.task.turn.had_acted = true;
                transition.task.turn.left = Some(now);
            }
        }
        transition.task.outbox.clear();
        transition.task
    }

    /// Returns whether `caller` would get the task's claim by asking for it.
    pub(crate) fn can_be_claimed(&self, job: &JobRecord, caller: &AgentCaller) -> bool {
        self.status.state == TaskState::Queued
            && self.status.attempt == caller.attempt
            && !caller.is_watch()
            && !job.is_canceled()
            && !job.is_paused_for(self)
    }
}

/// A task in the middle of a change.
pub(super) struct Transition<'a> {
    pub(super) task: TaskRecord,
    pub(super) job: &'a JobRecord,
    pub(super) now: Timestamp,
}

/// The inputs.
impl Transition<'_> {
    fn handle(&mut self, input: &Input) {
        let is_unclaimed = self.task.claim.is_none();
        match input {
            Input::Queue(wave) if is_unclaimed => self.queue(*wave),
            Input::Prepare if is_unclaimed => self.prepare(),
            Input::HoldBack(blocker, message) if is_unclaimed => {
                self.hold_back(blocker.clone(), message);
            }
            Input::Reject(failure) if is_unclaimed && !self.job.has_begun(&self.task) => {
                self.fail(Ending::failed(failure.clone()));
            }
            Input::Wait(message) if is_unclaimed => self.wait(None, message),
            Input::WaitForUpgrade { agent, message } if is_unclaimed => {
                let name = agent.clone();
                self.wait(Some(Blocker::OutdatedAgent { name }), message);
            }
            Input::Defer if is_unclaimed => self.defer(),
            Input::Skip { target, code } if is_unclaimed => {
                self.fail(failure::skipped(target, code, self.job))
            }
            Input::SiteRetired if self.task.status.state <= TaskState::Queued => {
                self.fail(failure::site_retired(&self.task, self.job))
            }
            Input::Queue(_)
            | Input::Prepare
            | Input::HoldBack(..)
            | Input::Reject(_)
            | Input::Wait(_)
            | Input::WaitForUpgrade { .. }
            | Input::Defer
            | Input::SiteRetired
            | Input::Skip { .. } => {}
            Input::AlreadyJoined(name, warning) => {
                self.succeed_as_already_joined(name, warning.as_ref());
            }
            Input::Differs(caller, warning) => self.warn_of_difference(caller, warning),
            Input::Reopen => self.reopen(),
            Input::ClaimExpired => self.expire_claim(),
            Input::Restart => self.restart(),
            Input::Cancel if self.task.outlasts_cancel() => {}
            Input::Cancel => self.fail(failure::canceled(&self.task, self.job)),
            Input::Expire => self.fail(failure::expired(&self.task, self.job, self.now)),
            Input::Claim(caller, agent) => self.claim(caller, agent),
            Input::WaitForLease {
                caller,
                node,
                holder,
            } => self.wait_for_lease(caller, node, holder),
            Input::Yield {
                caller,
                hosts_agent,
            } => self.yield_turn(caller, *hosts_agent),
            Input::LeaseFreed(holder) => self.stop_waiting_for(holder),
            Input::Refuse(caller, failure) => self.refuse(caller, failure),
            Input::Renew(caller) => self.renew(caller),
            Input::Report(caller, report) => self.route_report(caller, report),
            Input::Observe(caller, observation) => self.observe(caller, observation),
        }
    }

    pub(super) fn queue(&mut self, wave: Option<u32>) {
        if self.job.only_observes() {
            self.start_monitoring();
            return;
        }
        if self.job.work(&self.task).is_none() {
            self.fail(failure::no_work(self.job));
            return;
        }

        let status = &mut self.task.status;
        status.wave = status.wave.or(wave);
        let role = self.job.required_role(status.index, &status.site);
        self.task.offered = true;
        self.task.turn.is_admitted = self.job.disruption().is_some();
        self.enter(TaskState::Queued, None, &format!("queued for {role}"));
    }

    pub(super) fn wait(&mut self, blocker: Option<Blocker>, message: &str) {
        self.task.blocker = blocker;
        self.enter(TaskState::Waiting, None, message);
    }

    fn succeed_as_already_joined(&mut self, name: &NodeName, warning: Option<&Check>) {
        if !self.task.is_unstarted() {
            return;
        }

        let status = &mut self.task.status;
        status.node = Some(name.clone());
        status.checks.extend(warning.cloned());
        status.stage = Some(Stage::Ready);
        status.started = Some(self.now);
        let message = format!("already joined; the Node {name} is Ready");
        self.finish(TaskState::Succeeded, message);
    }

    fn warn_of_difference(&mut self, caller: &AgentCaller, warning: &Check) {
        if self.is_live_holder(caller) {
            let checks = &mut self.task.status.checks;
            checks.retain(|check| check.code != warning.code);
            checks.push(warning.clone());
        }
    }

    /// Resets a failed task for a retry. It keeps its wave, and also its watch, which may have
    /// tokens to delete.
    fn reopen(&mut self) {
        if !self.job.is_due_for_retry(&self.task) {
            return;
        }

        let task = &mut self.task;
        task.reopened = Some(Reopened {
            after_attempt: task.status.attempt,
            at: self.now,
        });
        task.had_changed |= task.status.changed;
        task.offered = false;
        task.observed = Observed::nothing();
        task.turn = task.turn.for_retry();

        let status = &mut task.status;
        status.attempt += 1;
        status.changed = false;
        status.checks.clear();
        status.failure = None;
        status.started = None;
        status.ended = None;
        status.stage = None;
        status.output = None;
        self.enter(TaskState::Pending, None, "waiting to be retried");
    }

    fn expire_claim(&mut self) {
        if let Some(claim) = &self.task.claim
            && claim.until <= self.now
        {
            self.start_next_attempt("stopped responding");
        }
    }

    fn restart(&mut self) {
        if self.task.offered {
            self.start_next_attempt("was interrupted");
        }
    }

    fn claim(&mut self, caller: &AgentCaller, agent: &str) {
        let Some(holder) = &caller.holder else {
            return;
        };
        if !self.task.can_be_claimed(self.job, caller) {
            return;
        }

        self.task.status.started.get_or_insert(self.now);
        self.task.status.checks.clear();
        self.task.claim = Some(Box::new(Claim {
            holder: holder.clone(),
            agent: agent.to_owned(),
            until: CLAIM_DURATION.after(self.now),
        }));

        let step = self.job.policy().first_step;
        let message = match step {
            Step::Connect => format!("connecting from {agent}"),
            _ => format!("started by {agent}"),
        };
        self.enter(TaskState::Running, Some(step), &message);
    }

    /// Makes the task wait without spending an attempt.
    ///
    /// A join that learns its node's name only on the host has a claim by now, and loses it. Its
    /// agent is blocked in the call that gets this answer, so the attempt can be claimed again.
    fn wait_for_lease(&mut self, caller: &AgentCaller, node: &NodeName, holder: &TaskId) {
        if !self.is_about_to_work(caller) {
            return;
        }
        self.task.claim = None;
        self.task.status.node = Some(node.clone());

        let message = format!(
            "waiting for the job {}, which is working on {node}",
            holder.job
        );
        let blocker = Blocker::NodeLease {
            node: node.clone(),
            holder: holder.clone(),
        };
        self.wait(Some(blocker), &message);
    }

    fn stop_waiting_for(&mut self, freed: &TaskId) {
        if let Some(Blocker::NodeLease { holder, .. }) = &self.task.blocker
            && holder == freed
        {
            self.enter(TaskState::Pending, None, PENDING_MESSAGE);
        }
    }

    fn refuse(&mut self, caller: &AgentCaller, failure: &Failure) {
        if self.is_about_to_work(caller) {
            self.fail(Ending::failed(failure.clone()));
        }
    }

    /// Returns whether the caller could claim the task, or has claimed it and has work left.
    fn is_about_to_work(&self, caller: &AgentCaller) -> bool {
        let is_working =
            self.task.status.state == TaskState::Running && self.is_live_holder(caller);
        is_working || self.task.can_be_claimed(self.job, caller)
    }

    fn renew(&mut self, caller: &AgentCaller) {
        if self.is_live_holder(caller)
            && let Some(claim) = &mut self.task.claim
            && claim.until < RENEW_WITHIN.after(self.now)
        {
            claim.until = CLAIM_DURATION.after(self.now);
        }
    }

    fn route_report(&mut self, caller: &AgentCaller, report: &Report) {
        if !self.is_live_holder(caller) {
            return;
        }
        if !self.job.expects(report) {
            // Ignoring it would let the claim expire, and the work would be done again.
            self.fail(failure::unexpected_report(self.job));
        } else if self.task.observed.is_monitored {
            self.handle_probe_report(caller, report);
        } else {
            self.handle_report(report);
        }
    }

    /// Returns whether the caller holds the claim, or is a probe that is still wanted.
    pub(super) fn is_live_holder(&self, caller: &AgentCaller) -> bool {
        !caller.is_watch() && self.task.status_for(caller).is_live()
    }
}

/// The changes that inputs are made of.
impl Transition<'_> {
    /// Moves the task to a state, step and message. Does nothing if it is there already.
    pub(super) fn enter(&mut self, state: TaskState, step: Option<Step>, message: &str) {
        let status = &mut self.task.status;
        if status.state == state && status.step == step && status.message == message {
            return;
        }

        status.state = state;
        status.step = step;
        self.replace_message(message.to_owned());
        self.emit(EventKind::Changed);
    }

    pub(super) fn has_attempts_left(&self) -> bool {
        self.task.status.attempt < self.task.retried_after() + MAX_ATTEMPTS
    }

    /// Ends the attempt and opens the next one, which the scheduler will queue.
    ///
    /// `what_happened` follows the agent's name in the task's message.
    pub(super) fn start_next_attempt(&mut self, what_happened: &str) {
        if !self.has_attempts_left() {
            self.fail(failure::abandoned(&self.task, self.job));
            return;
        }

        let claim = self.task.claim.take();
        let agent = claim.as_ref().map_or("its agent", |claim| &claim.agent);
        self.task.offered = false;
        self.task.status.state = TaskState::Pending;
        self.replace_message(format!("{agent} {what_happened}; retrying"));
        self.emit(EventKind::AttemptEnded);
        self.task.status.attempt += 1;
    }

    /// Ends the task without success.
    pub(super) fn fail(&mut self, ending: Ending) {
        let message = ending.failure.message.clone();
        self.task.status.failure = Some(ending.failure);
        self.finish(ending.state, message);
    }

    /// Ends the task in `state`.
    pub(super) fn finish(&mut self, state: TaskState, message: String) {
        self.task.claim = None;
        self.task.status.state = state;
        self.task.status.ended = Some(self.now);
        self.replace_message(message);
        self.emit(EventKind::AttemptEnded);
    }

    /// Replaces the task's message, with no event.
    pub(super) fn replace_message(&mut self, message: String) {
        self.task.status.message = message;
        self.task.observed_mut().shows_outage = false;
    }

    /// Adds an event with the task's present status to its outbox.
    pub(super) fn emit(&mut self, kind: EventKind) {
        self.task.sequence += 1;
        let event = TaskEvent {
            job: self.job.id.clone(),
            cluster: self.job.job.cluster(),
            sequence: self.task.sequence,
            is_final: matches!(kind, EventKind::AttemptEnded),
            reached: match kind {
                EventKind::Reached(milestone) => Some(milestone),
                EventKind::Changed | EventKind::AttemptEnded => None,
            },
            status: self.task.status.clone(),
        };
        let event = Event::new(self.now, Body::TaskChanged(Box::new(event)));
        self.task.outbox.push(event);
    }
}

/// What a task's event is about.
pub(super) enum EventKind {
    /// The task's state, step or message has changed.
    Changed,
    /// The task's machine has reached a milestone.
    Reached(Milestone),
    /// This is the last event of an attempt.
    AttemptEnded,
}
