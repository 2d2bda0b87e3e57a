//! Answers agents' calls.

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{During, Error};
use muster_messages::call::{Answer, Call, Grant, HOLD, Intent, LEASE, Report, Say, Standing};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::host::Machine;
use muster_messages::job::{Job, Kind};
use muster_messages::task::{Attempt, Role, Task};
use muster_messages::transfer::PartId;
use muster_messages::watch::{Clues, Observation, Sighting};
use muster_messages::{subject, wire};

use crate::Shared;
use crate::decide::{Caller, Input, TaskRecord};
use crate::jobs::JobView;
use crate::refusals::Intake;

pub(crate) async fn serve(shared: &Arc<Shared>) -> Result<(), Error> {
    let subscription = shared
        .bus
        .client()
        .queue_subscribe(subject::CALLS, "coordinators".to_owned());
    let mut messages = subscription.await.during("listen for agents")?;
    let (this, intake) = (shared.clone(), Intake::start(shared));
    shared.running.spawn(async move {
        while let Some(Some(message)) = this.stopping.run_until_cancelled(messages.next()).await {
            if let Some(call) = read(&message, &intake) {
                this.running.spawn(respond(this.clone(), message, call));
            }
        }
        // Another coordinator may go on, so calls that were already routed here are not left to time out.
        let _ = messages.drain().await;
        let calls = messages
            .filter_map(|message| std::future::ready(read(&message, &intake).zip(Some(message))));
        let rest =
            calls.for_each_concurrent(None, |(call, message)| respond(this.clone(), message, call));
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), rest).await;
    });
    Ok(())
}

/// Refusals come on the same subjects. They are taken here, before any spawn, to keep their order.
fn read(message: &async_nats::Message, intake: &Intake) -> Option<Call> {
    match Call::read(&message.payload) {
        Ok(call) => return Some(call),
        Err(_) if let Ok(refusal) = wire::decode(&message.payload) => {
            intake.take(&message.subject, refusal)
        }
        Err(error) => tracing::warn!(%error, "ignoring a call on {}", message.subject),
    }
    None
}

/// A call that can't be answered now gets no answer, and its agent calls again.
async fn respond(shared: Arc<Shared>, message: async_nats::Message, call: Call) {
    match answer(&shared, &message.subject, call).await {
        Ok(answer) => shared.bus.reply(&message, &answer).await,
        Err(error) => tracing::warn!("{}", describe(&error)),
    }
}

async fn answer(
    shared: &Arc<Shared>,
    subject: &str,
    Call {
        attempt,
        holder,
        say,
    }: Call,
) -> Result<Answer, Error> {
    let index = attempt.task.target;
    let Some(view) = shared
        .job(&attempt.task.job)
        .await?
        .filter(|view| index < view.targets.len())
    else {
        return Ok(plain(Standing::Ended));
    };
    // NATS permissions go by subject, so an agent speaks only for the role in the subject.
    let role = match holder {
        Some(_) => view.record().caller_role(index, &view.targets[index].site),
        None => Role::Cluster(view.record().job.cluster()),
    };
    if subject != subject::calls(&role) {
        return Ok(plain(Standing::Superseded));
    }
    let about = About {
        shared,
        view: &view,
        index,
        caller: Caller {
            attempt: attempt.number,
            holder,
        },
    };
    match say {
        Say::Claim { agent } => about.claim(agent).await,
        Say::Hold(known) => about.hold(known, |_| false).await.map(plain),
        Say::Await(known, clues) => about.await_clues(known, clues.as_deref()).await,
        Say::Vet(machine, intent) => about.vet(&machine, intent).await,
        Say::Report(report) => about.report(report).await.map(plain),
        Say::Observe(seen) => about.observe(seen).await.map(plain),
        Say::Fetch(id) => about.fetch(&id).await,
        Say::Keep(part, bytes) => about.keep(&attempt, part, bytes).await,
        Say::Vouch => about.vouch().await,
        _ => Ok(plain(Standing::Superseded)),
    }
}

fn plain(standing: Standing) -> Answer {
    Answer {
        standing,
        record: None,
        pinned: None,
        objections: Vec::new(),
        clues: Clues::default(),
        grant: None,
        part: None,
    }
}

/// One caller and the task that it calls about.
struct About<'a> {
    shared: &'a Arc<Shared>,
    view: &'a JobView,
    index: usize,
    caller: Caller,
}

impl About<'_> {
    async fn claim(&self, agent: String) -> Result<Answer, Error> {
        let standing = self.apply(Input::Claim(self.caller.clone(), agent)).await?;
        let record = match &self.view.targets[self.index].node {
            Some(name) if standing.is_live() => self.shared.host(&self.view.record(), name).await?,
            _ => None,
        };
        let mut objections = Vec::new();
        if let Some(record) = record
            .as_ref()
            .filter(|_| self.view.record().job.kind() == Kind::Leave)
            && self.shared.is_being_joined(record).await?
        {
            let job = &record.reserved_by.job;
            let fix = format!(
                "let that job end, running its command again if that has stopped, or run `muster cancel {job}`"
            );
            objections.push(Failure::new(
                Code::NODE_BUSY,
                format!("the job {job} is joining {}", record.machine.name),
                fix,
            ));
        }
        let pinned = self
            .shared
            .pinned_key(self.view, self.index, record.as_ref())
            .await?;
        Ok(Answer {
            record,
            objections,
            pinned,
            ..plain(standing)
        })
    }

    async fn vet(&self, machine: &Machine, intent: Intent) -> Result<Answer, Error> {
        if !self.is_at_work().await? {
            return Ok(plain(Standing::Superseded));
        }
        Ok(Answer {
            objections: self
                .shared
                .vet(self.view, self.index, machine, intent)
                .await?,
            ..plain(Standing::Working)
        })
    }

    async fn await_clues(&self, known: Standing, clues: Option<&Clues>) -> Result<Answer, Error> {
        let standing = self
            .hold(known, |task| clues != Some(&task.trail.clues))
            .await?;
        Ok(Answer {
            clues: self.view.slots[self.index]
                .task
                .borrow()
                .value
                .trail
                .clues
                .clone(),
            ..plain(standing)
        })
    }

    async fn hold(
        &self,
        known: Standing,
        has_news: impl Fn(&TaskRecord) -> bool + Sync,
    ) -> Result<Standing, Error> {
        let mut task = self.view.slots[self.index].task.subscribe();
        let is_over = |task: &TaskRecord| task.standing(&self.caller) != known || has_news(task);
        // The view may lag, so it is brought up to date before it ends a wait. A claim is renewed by the same read.
        let seen = task.borrow().value.clone();
        if !seen.trail.is_monitored || is_over(&seen) {
            self.apply(Input::Renew(self.caller.clone())).await?;
        }
        let change = async { drop(task.wait_for(|task| is_over(&task.value)).await) };
        self.shared.wait(HOLD.duration(), change).await;
        Ok(task.borrow().value.standing(&self.caller))
    }

    async fn report(&self, mut report: Report) -> Result<Standing, Error> {
        let job = self.view.record();
        match (&report, &self.view.targets[self.index].node) {
            _ if job.is_dry_run() => {}
            (
                Report::Reserve {
                    machine, intent, ..
                },
                _,
            ) if self.is_at_work().await? => {
                if let Err(refusal) = self
                    .shared
                    .reserve(self.view, self.index, machine, *intent)
                    .await?
                {
                    report = Report::Failed(refusal);
                }
            }
            (Report::Scanned(key), _) if self.is_at_work().await? => {
                if let Err(refusal) = self.shared.pin_key(self.view, self.index, key).await? {
                    report = Report::Failed(refusal);
                }
            }
            (Report::Left(_), Some(name))
                if job.job.kind() == Kind::Leave && self.is_at_work().await? =>
            {
                self.shared.forget_host(&job, name).await?;
            }
            _ => {}
        }
        self.apply(Input::Report(self.caller.clone(), Box::new(report)))
            .await
    }

    async fn observe(&self, seen: Observation) -> Result<Standing, Error> {
        // The record comes first: a task that has succeeded always has one that says so.
        if let Observation::Seen(Sighting {
            node: Some(ready), ..
        }) = &seen
            && ready.not_ready.is_none()
            && self.caller.holder.is_none()
            && self.view.record().job.kind() == Kind::Join
            && let Some(watch) = self.task().await?.watch
        {
            self.shared
                .mark_joined(&self.view.record(), &watch.machine.name, ready)
                .await?;
        }
        self.apply(Input::Observe(self.caller.clone(), seen)).await
    }

    async fn fetch(&self, id: &PartId) -> Result<Answer, Error> {
        let record = self.view.record();
        let is_its = matches!(&record.job, Job::Apply(apply) if apply.uploads.values().flatten().any(|upload| upload.transfer == id.transfer));
        if !is_its || !self.is_at_work().await? {
            return Ok(plain(Standing::Superseded));
        }
        Ok(Answer {
            part: self.shared.bus.part(id).await?,
            ..plain(Standing::Working)
        })
    }

    async fn keep(&self, attempt: &Attempt, part: u64, bytes: Vec<u8>) -> Result<Answer, Error> {
        if !self.is_at_work().await? {
            return Ok(plain(Standing::Superseded));
        }
        let kept = self
            .shared
            .keep_output(&self.view.record().job, attempt, part, bytes)
            .await;
        Ok(Answer {
            objections: kept.err().into_iter().collect(),
            ..plain(Standing::Working)
        })
    }

    async fn vouch(&self) -> Result<Answer, Error> {
        let (job, task) = (self.view.record(), self.task().await?);
        let is_current = task.status.attempt == self.caller.attempt && !job.is_cancelled();
        let claim = task
            .claim
            .as_ref()
            .filter(|claim| is_current && claim.until > Timestamp::now());
        let listener = task
            .trail
            .listener
            .clone()
            .filter(|_| is_current && task.wanted_probe().is_some());
        let holder = claim
            .map(|claim| (claim.holder.clone(), claim.until))
            .or(listener.map(|key| (key, LEASE.after(Timestamp::now()))));
        let Some(((holder, expires), work)) = holder.zip(job.work(&task)) else {
            return Ok(plain(Standing::Superseded));
        };
        let grant = Grant {
            task: Task { expires, ..work },
            holder,
            joining: task.joining().cloned(),
        };
        Ok(Answer {
            grant: Some(self.shared.signer.sign(&grant)),
            ..plain(Standing::Working)
        })
    }

    async fn is_at_work(&self) -> Result<bool, Error> {
        Ok(self.caller.holder.is_some()
            && self.task().await?.standing(&self.caller) == Standing::Working)
    }

    async fn task(&self) -> Result<TaskRecord, Error> {
        self.shared.task(self.view, self.index).await
    }

    async fn apply(&self, input: Input) -> Result<Standing, Error> {
        Ok(self
            .shared
            .apply(self.view, self.index, &input)
            .await?
            .standing(&self.caller))
    }
}
