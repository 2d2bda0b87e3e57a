//! The sole right to act on one attempt, and all that a procedure says and asks while it has that right.

use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::SealingKey;
use muster_messages::call::{Answer, Intent, LEASE, Report, Say, Standing};
use muster_messages::check::{Check, Outcome};
use muster_messages::event::{Progress, Step};
use muster_messages::failure::{Code, Failure};
use muster_messages::host::{HostRecord, Machine};
use muster_messages::task::Task;
use muster_messages::ticket::Want;
use muster_messages::value::{HostKey, NodeName};
use muster_messages::{subject, wire};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::Shared;
use crate::ask::Asker;
use crate::host::Redactor;
use crate::line::Line;
use crate::pull::{Disposal, Slot};
use crate::shared_state::lock;

/// How a procedure ends, unless the watch ends it.
pub(crate) enum Stop {
    /// It has this to tell the coordinator.
    Report(Box<Report>),
    /// The task has ended or is in other hands.
    Outvoted,
}

impl From<Report> for Stop {
    fn from(report: Report) -> Self {
        Self::Report(Box::new(report))
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Report::Failed(failure).into()
    }
}

pub(crate) struct Claim {
    pub(crate) task: Task,
    /// The record of the target's name, if the job gave a name and it has one.
    pub(crate) record: Option<HostRecord>,
    /// The key that is pinned to the host's place.
    pub(crate) pinned: Option<HostKey>,
    /// What the coordinator has against the task.
    pub(crate) objections: Vec<Failure>,
    /// Every report passes through it.
    pub(crate) redactor: Redactor,
    line: Line,
    key: SealingKey,
    standing: watch::Sender<Standing>,
    slot: Mutex<Option<Slot>>,
}

/// A claim's procedure, by the kind of its task.
pub(crate) trait Procedures: Sync {
    fn run(&self, claim: &Claim) -> impl Future<Output = Result<(), Stop>> + Send;
}

/// Claims a task and runs it for as long as the claim lasts.
pub(crate) async fn attend(
    shared: &Shared,
    procedures: &impl Procedures,
    task: Task,
    slot: Slot,
) -> Disposal {
    if task.expires <= Timestamp::now() {
        tracing::warn!("refused a task that expired at {}", task.expires);
        return Disposal::Finished;
    }
    let claim = match shared
        .stopping
        .run_until_cancelled(Claim::take(shared, task, slot))
        .await
    {
        Some(Ok(claim)) => claim,
        Some(Err(Standing::Deferred)) | None => return Disposal::GiveBack(Duration::from_secs(1)),
        Some(Err(_)) => {
            tracing::info!("refused a task that is cancelled, has ended or is in other hands");
            return Disposal::Finished;
        }
    };
    let ending = tokio::select! {
        biased;
        result = procedures.run(&claim) => result.err(),
        () = claim.keep() => None,
        () = shared.stopping.cancelled() => Some(Report::Release("stopped".to_owned()).into()),
    };
    if let Some(Stop::Report(report)) = ending {
        // A report that never arrives costs one more attempt, when the lease runs out.
        let _ = tokio::time::timeout(LEASE.duration(), claim.report(*report)).await;
    }
    Disposal::Finished
}

pub(crate) fn unsupported() -> Failure {
    Failure::new(
        Code::TASK_UNSUPPORTED,
        "an agent does not know this kind of task",
        "`muster doctor` shows which to upgrade",
    )
}

impl Claim {
    async fn take(shared: &Shared, task: Task, slot: Slot) -> Result<Self, Standing> {
        let key = SealingKey::ephemeral();
        let (role, attempt) = (task.queue.role.clone(), task.attempt.clone());
        let line = Line {
            bus: shared.bus.clone(),
            role,
            attempt,
            holder: Some(key.public()),
        };
        let answer = line
            .say(Say::Claim {
                agent: shared.name.clone(),
            })
            .await;
        if !answer.standing.is_live() {
            return Err(answer.standing);
        }
        let (standing, slot) = (watch::Sender::new(answer.standing), Mutex::new(Some(slot)));
        Ok(Self {
            task,
            record: answer.record,
            pinned: answer.pinned,
            objections: answer.objections,
            redactor: Redactor::default(),
            line,
            key,
            standing,
            slot,
        })
    }

    /// Renews the lease, and returns when the claim is lost. After a success it leaves the procedure to finish.
    async fn keep(&self) {
        let mut standing = Standing::Working;
        while standing.is_live() {
            standing = self.line.change_from(standing).await;
            self.standing.send_replace(standing);
        }
        if standing == Standing::Succeeded {
            std::future::pending().await
        }
    }

    /// Names this claim on a host. The attempt alone comes again when an idempotency key is used again.
    pub(crate) fn stamp(&self) -> String {
        format!(
            "{}-{}",
            self.task.attempt,
            &wire::sha256_hex(self.key.public().as_bytes())[..8]
        )
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.task
            .expires
            .duration_since(Timestamp::now())
            .try_into()
            .unwrap_or_default()
    }

    pub(crate) async fn step(&self, step: Step, message: impl Into<String>) -> Result<(), Stop> {
        self.report(Report::Step {
            step,
            message: message.into(),
        })
        .await
    }

    /// Returns once the coordinator has stored the report.
    pub(crate) async fn report(&self, report: Report) -> Result<(), Stop> {
        let verifying = report == Report::Verify;
        match self
            .line
            .say(Say::Report(self.redactor.report(report)))
            .await
            .standing
        {
            Standing::Succeeded if verifying => Ok(()),
            standing if standing.is_live() => Ok(()),
            _ => Err(Stop::Outvoted),
        }
    }

    pub(crate) async fn say(&self, say: Say) -> Result<Answer, Stop> {
        Some(self.line.say(say).await)
            .filter(|answer| answer.standing.is_live())
            .ok_or(Stop::Outvoted)
    }

    /// What the host records and the job's other hosts have against this machine.
    pub(crate) async fn vet(&self, machine: Machine, intent: Intent) -> Vec<Failure> {
        self.line
            .say(Say::Vet(Box::new(machine), intent))
            .await
            .objections
    }

    /// Reports the checks, and stops at the first that failed and that the job does not waive.
    pub(crate) async fn conclude(
        &self,
        node: Option<NodeName>,
        mut checks: Vec<Check>,
    ) -> Result<(), Stop> {
        checks
            .iter_mut()
            .for_each(|check| check.waive(&self.task.waive));
        checks.retain(|check| self.task.dry_run || check.outcome != Outcome::Passed);
        let failure = checks.iter().find_map(Check::failure);
        if !checks.is_empty() {
            self.report(Report::Checked { node, checks }).await?;
        }
        failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Runs `work` for as long as the job's timeout allows.
    pub(crate) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        tokio::time::timeout(self.time_left(), work)
            .await
            .map_err(|_| Report::TimedOut {
                evidence: Vec::new(),
            })?
    }

    /// Hands over to the watch, frees the slot, and waits for the task to succeed.
    pub(crate) async fn verdict(&self) -> Result<(), Stop> {
        self.report(Report::Verify).await?;
        lock(&self.slot).take();
        let mut standing = self.standing.subscribe();
        standing
            .wait_for(|standing| *standing == Standing::Succeeded)
            .await
            .map(drop)
            .map_err(|_| Stop::Outvoted)
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&self, want: Want) -> Result<T, Failure> {
        Asker {
            bus: &self.line.bus,
            task: &self.task,
            key: &self.key,
        }
        .ask(want)
        .await
    }

    pub(crate) async fn publish_progress(&self, sent: u64, total: u64) {
        let task = &self.task.attempt.task;
        let progress = wire::json(&Progress {
            index: task.target,
            sent,
            total,
        });
        let _ = self
            .line
            .bus
            .client()
            .publish(
                subject::progress(&self.task.cluster, &task.job),
                progress.into(),
            )
            .await;
    }

    /// Publishes an upload's position a few times a second, for as long as it is awaited.
    pub(crate) async fn show_progress(
        &self,
        mut position: watch::Receiver<u64>,
        total: u64,
    ) -> std::convert::Infallible {
        while position.changed().await.is_ok() {
            let sent = *position.borrow_and_update();
            self.publish_progress(sent, total).await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        std::future::pending().await
    }
}
