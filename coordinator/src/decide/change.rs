//! One step of a task's state machine.

use jiff::Timestamp;
use muster_messages::call::{LEASE, Report};
use muster_messages::event::{Body, Event, Step, TaskEvent, TaskState};
use muster_messages::failure::Failure;
use muster_messages::job::Kind;
use muster_messages::stage::{Milestone, Stage};
use muster_messages::task::{Attempt, TaskId};
use muster_messages::transfer::Transfer;
use muster_messages::value::{NodeName, Period, TransferId};

use super::task::{Claim, Watch};
use super::{Caller, Input, JobRecord, TaskRecord, ending};

const MAX_ATTEMPTS: u32 = 10;
/// A lease is rewritten only when less than this is left, since each write waits for the disk.
const RENEW_WITHIN: Period = Period::seconds(20);

pub(super) struct Change<'a> {
    pub(super) task: TaskRecord,
    pub(super) job: &'a JobRecord,
    pub(super) now: Timestamp,
}

impl Change<'_> {
    pub(super) fn accept(&mut self, input: &Input) {
        let task = &self.task;
        let unclaimed = task.claim.is_none();
        let holds = |caller: &Caller| caller.holder.is_some() && task.standing(caller).is_live();
        match input {
            Input::Queue(_) if self.job.job.kind() == Kind::Monitor => self.start_following(),
            Input::Queue(wave) if unclaimed => self.queue(*wave),
            Input::Recognise(name) if task.status.started.is_none() && unclaimed => {
                self.recognise(name)
            }
            Input::Reopen if self.job.is_to_retry(task) => self.reopen(),
            Input::Wait(reason) if unclaimed => self.enter(TaskState::Waiting, None, reason),
            Input::Defer if unclaimed => {
                self.enter(TaskState::Pending, None, "waiting for its turn")
            }
            Input::Lapse
                if task
                    .claim
                    .as_ref()
                    .is_some_and(|claim| claim.until <= self.now) =>
            {
                self.retry("fell silent")
            }
            Input::Restart if task.offered => self.retry("was interrupted"),
            Input::Cancel => self.end(ending::cancelled(task)),
            Input::Spare(blocked) if unclaimed => self.end(ending::spared(blocked)),
            Input::Expire => self.end(ending::expired(task, self.job, self.now)),
            Input::Claim(caller, agent) => self.claim(caller, agent),
            Input::Renew(caller) if holds(caller) => self.renew(),
            Input::Report(caller, report) if holds(caller) && task.trail.is_monitored => {
                self.probed(caller, report)
            }
            Input::Report(caller, report) if holds(caller) => self.report(report),
            Input::Observe(caller, seen) if caller.holder.is_none() => {
                self.observe(task.standing(caller), seen)
            }
            _ => {}
        }
    }

    fn recognise(&mut self, name: &NodeName) {
        let status = &mut self.task.status;
        (status.node, status.stage, status.started) =
            (Some(name.clone()), Some(Stage::Ready), Some(self.now));
        status.message = format!("already joined; the Node {name} is Ready");
        self.finish(TaskState::Succeeded);
    }

    /// Its wave and its watch stay, since the watch may have tokens to delete.
    fn reopen(&mut self) {
        let status = &mut self.task.status;
        self.task.reopened = Some((status.attempt, self.now));
        self.task.had_changed |= status.changed;
        (status.attempt, status.changed, status.checks) = (status.attempt + 1, false, Vec::new());
        (
            status.failure,
            status.started,
            status.ended,
            status.stage,
            status.output,
        ) = Default::default();
        (self.task.offered, self.task.trail) = Default::default();
        self.enter(TaskState::Pending, None, "to be retried");
    }

    fn queue(&mut self, wave: Option<u32>) {
        self.task.status.wave = self.task.status.wave.or(wave);
        self.task.offered = true;
        self.enter(
            TaskState::Queued,
            None,
            &format!(
                "queued for {}",
                self.job
                    .worker(self.task.status.index, &self.task.status.site)
            ),
        );
    }

    fn claim(&mut self, caller: &Caller, agent: &str) {
        let Some(holder) = caller.holder.clone() else {
            return;
        };
        let is_barred = self.job.is_cancelled() || self.job.holds_back(&self.task);
        let status = &mut self.task.status;
        if status.state == TaskState::Queued && status.attempt == caller.attempt && !is_barred {
            status.started.get_or_insert(self.now);
            status.checks.clear();
            self.task.claim = Some(Claim {
                holder,
                agent: agent.to_owned(),
                until: LEASE.after(self.now),
            });
            match self.job.job.kind() {
                Kind::Join => self.enter(
                    TaskState::Running,
                    Some(Step::Connect),
                    &format!("connecting from {agent}"),
                ),
                _ => self.enter(
                    TaskState::Running,
                    Some(Step::Check),
                    &format!("taken up by {agent}"),
                ),
            }
        }
    }

    fn renew(&mut self) {
        if let Some(claim) = self
            .task
            .claim
            .as_mut()
            .filter(|claim| claim.until < RENEW_WITHIN.after(self.now))
        {
            claim.until = LEASE.after(self.now);
        }
    }

    fn report(&mut self, report: &Report) {
        let running = self.task.status.state == TaskState::Running;
        let reserved = self
            .task
            .watch
            .as_ref()
            .is_some_and(|watch| watch.attempt == self.task.status.attempt);
        let may_change = running && !self.job.is_dry_run();
        match report {
            Report::Step { step, message } if running => {
                self.task.status.changed |= matches!(
                    step,
                    Step::Install
                        | Step::Join
                        | Step::Drain
                        | Step::Reset
                        | Step::Remove
                        | Step::Apply
                );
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
            Report::Rendered { message, sealed }
                if running && self.job.job.kind() == Kind::Render =>
            {
                (self.task.status.message, self.task.user_data) = (message.clone(), sealed.clone());
                self.finish(TaskState::Succeeded);
            }
            Report::Scanned(key) if running && self.job.job.kind() == Kind::HostKeys => {
                self.task.status.host_key = Some(key.clone());
                self.task.status.message = format!(
                    "{} {}",
                    if may_change { "pinned" } else { "has" },
                    key.fingerprint()
                );
                self.finish(if may_change {
                    TaskState::Succeeded
                } else {
                    TaskState::Planned
                });
            }
            Report::Listed(list) if running && self.job.job.kind() == Kind::Nodes => {
                let ready = list.nodes.iter().filter(|node| node.ready).count();
                let rest = if list.next.is_some() {
                    "; the request `nodes` gives the rest"
                } else {
                    ""
                };
                self.task.status.message =
                    format!("{ready} of {} nodes are Ready{rest}", list.nodes.len());
                self.task.status.list = Some(list.clone());
                self.finish(TaskState::Succeeded);
            }
            Report::Delivered {
                message,
                output,
                failure,
            } if running && matches!(self.job.job.kind(), Kind::Apply | Kind::Logs) => {
                self.deliver(message, output, failure.as_ref());
            }
            Report::Left(message) if may_change && self.job.job.kind() == Kind::Leave => {
                self.task.status.message.clone_from(message);
                self.finish(TaskState::Succeeded);
            }
            Report::Reserve {
                machine,
                intent,
                awaits_serving,
            } if may_change && !reserved => {
                let attempt = self.task.status.attempt;
                self.task.status.node = Some(machine.name.clone());
                self.task.watch = Some(Watch {
                    attempt,
                    machine: machine.clone(),
                    intent: *intent,
                    awaits_serving: *awaits_serving,
                });
                self.task.trail.sighting = None;
            }
            Report::Verify if running && reserved => self.verify(),
            Report::TimedOut { evidence } => {
                let (state, failure) = ending::expired(&self.task, self.job, self.now);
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

    fn deliver(&mut self, message: &str, output: &Transfer, failure: Option<&Failure>) {
        let status = &mut self.task.status;
        // An agent must not be able to point at another's transfer.
        let attempt = Attempt {
            task: TaskId {
                job: self.job.id.clone(),
                target: status.index,
            },
            number: status.attempt,
        };
        status.output = Some(Transfer {
            transfer: TransferId::of(attempt),
            ..output.clone()
        });
        message.clone_into(&mut status.message);
        match failure {
            Some(failure) => self.end((TaskState::Failed, failure.clone())),
            None => self.finish(if self.job.is_dry_run() {
                TaskState::Planned
            } else {
                TaskState::Succeeded
            }),
        }
    }

    /// Ends the attempt and opens the next, which the scheduler will queue.
    fn retry(&mut self, what_happened: &str) {
        if self.task.status.attempt
            >= MAX_ATTEMPTS + self.task.reopened.map_or(0, |(attempt, _)| attempt)
        {
            return self.end(ending::abandoned(&self.task));
        }
        let agent = self
            .task
            .claim
            .take()
            .map_or_else(|| "its agent".to_owned(), |claim| claim.agent);
        self.task.offered = false;
        self.task.status.state = TaskState::Pending;
        self.task.status.message = format!("{agent} {what_happened}; another attempt follows");
        self.announce(true);
        self.task.status.attempt += 1;
    }

    pub(super) fn end(&mut self, (state, failure): (TaskState, Failure)) {
        self.task.status.message.clone_from(&failure.message);
        self.task.status.failure = Some(failure);
        self.finish(state);
    }

    pub(super) fn finish(&mut self, state: TaskState) {
        self.task.claim = None;
        self.task.status.state = state;
        self.task.status.ended = Some(self.now);
        self.announce(true);
    }

    pub(super) fn enter(&mut self, state: TaskState, step: Option<Step>, message: &str) {
        let status = &mut self.task.status;
        if (status.state, status.step, status.message.as_str()) != (state, step, message) {
            (status.state, status.step, status.message) = (state, step, message.to_owned());
            self.announce(false);
        }
    }

    fn announce(&mut self, is_final: bool) {
        self.emit(is_final, None);
    }

    pub(super) fn emit(&mut self, is_final: bool, reached: Option<Milestone>) {
        self.task.sequence += 1;
        let (job, cluster) = (self.job.id.clone(), self.job.job.cluster());
        let event = TaskEvent {
            job,
            cluster,
            sequence: self.task.sequence,
            is_final,
            reached,
            status: self.task.status.clone(),
        };
        self.task
            .outbox
            .push(Event::new(self.now, Body::TaskChanged(Box::new(event))));
    }
}
