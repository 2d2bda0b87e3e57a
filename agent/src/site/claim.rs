//! The sole right to act on one attempt, and all that a procedure says and asks while it has that right.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use backon::Retryable;
use jiff::Timestamp;
use muster_bus::SealingKey;
use muster_messages::call::{Report, Say, Standing};
use muster_messages::event::{Progress, Step};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::host::HostRecord;
use muster_messages::task::Task;
use muster_messages::ticket::{Ask, Want};
use muster_messages::{subject, wire};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::Shared;
use crate::host::Redactor;
use crate::line::{Line, patiently};
use crate::pull::Slot;

/// Long enough to mint a token.
const ASK_LIMIT: Duration = Duration::from_secs(45);
/// Long enough to sit out a restart of the API server or of its agent.
const ASK_PATIENCE: Duration = Duration::from_secs(60);

/// Why a procedure did not run to its end.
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
    /// Every report passes through it.
    pub(crate) redactor: Redactor,
    line: Line,
    key: SealingKey,
    standing: watch::Sender<Standing>,
    slot: Mutex<Option<Slot>>,
}

impl Claim {
    pub(super) async fn take(shared: &Shared, task: Task, slot: Slot) -> Result<Self, Standing> {
        let key = SealingKey::ephemeral();
        let (role, attempt) = (task.queue.role.clone(), task.attempt.clone());
        let line = Line { bus: shared.bus.clone(), role, attempt, holder: Some(key.public()) };
        let answer = line.say(Say::Claim { agent: shared.name.clone() }).await;
        if !answer.standing.is_live() {
            return Err(answer.standing);
        }
        let (standing, slot) = (watch::Sender::new(answer.standing), Mutex::new(Some(slot)));
        Ok(Self { task, record: answer.record, redactor: Redactor::default(), line, key, standing, slot })
    }

    /// Renews the lease, and returns when the claim is lost. After a success it leaves the procedure to finish.
    pub(super) async fn keep(&self) {
        let mut standing = Standing::Working;
        while standing.is_live() {
            standing = self.line.change_from(standing).await;
            self.standing.send_replace(standing);
        }
        if standing == Standing::Succeeded {
            std::future::pending().await
        }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.task.expires.duration_since(Timestamp::now()).try_into().unwrap_or_default()
    }

    pub(crate) async fn step(&self, step: Step, message: impl Into<String>) -> Result<(), Stop> {
        self.report(Report::Step { step, message: message.into() }).await
    }

    /// Returns once the coordinator has stored the report.
    pub(crate) async fn report(&self, report: Report) -> Result<(), Stop> {
        let verifying = report == Report::Verify;
        match self.line.say(Say::Report(self.redactor.report(report))).await.standing {
            Standing::Succeeded if verifying => Ok(()),
            standing if standing.is_live() => Ok(()),
            _ => Err(Stop::Outvoted),
        }
    }

    /// Hands over to the watch, frees the slot, and waits for the task to succeed.
    pub(crate) async fn verdict(&self) -> Result<(), Stop> {
        self.report(Report::Verify).await?;
        self.slot.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut standing = self.standing.subscribe();
        standing.wait_for(|standing| *standing == Standing::Succeeded).await.map(drop).map_err(|_| Stop::Outvoted)
    }

    /// Asks the cluster role.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, want: Want) -> Result<T, Failure> {
        let ask = Ask { attempt: self.task.attempt.clone(), want };
        let started = tokio::time::Instant::now();
        let may_pass =
            |failure: &Failure| failure.code == Code::CLUSTER_UNREACHABLE && started.elapsed() < ASK_PATIENCE;
        (|| self.ask_once(&ask)).retry(patiently()).when(may_pass).await
    }

    async fn ask_once<T: DeserializeOwned>(&self, ask: &Ask) -> Result<T, Failure> {
        let cluster = &self.task.cluster;
        let silent = |cause: String| {
            let message = format!("no agent of cluster {cluster} answered: {cause}");
            Failure::new(Code::CLUSTER_UNREACHABLE, message, "check that agent and its log, then run the job again")
        };
        let answer =
            self.line.bus.request::<Option<String>>(subject::tickets(&self.task.queue.lane, cluster), ask, ASK_LIMIT);
        let sealed = answer.await.map_err(|error| silent(describe(&error)))?;
        let sealed = sealed.ok_or_else(|| silent("it could not verify this task's claim".to_owned()))?;
        self.key.open::<Result<T, Failure>>(&sealed).map_err(|error| silent(error.to_string()))?
    }

    /// Publishes an upload's position a few times a second, for as long as it is awaited.
    pub(crate) async fn show_progress(
        &self,
        mut position: watch::Receiver<u64>,
        total: u64,
    ) -> std::convert::Infallible {
        let task = &self.task.attempt.task;
        while position.changed().await.is_ok() {
            let progress = Progress { index: task.target, sent: *position.borrow_and_update(), total };
            let subject = subject::progress(&self.task.cluster, &task.job);
            let _ = self.line.bus.client().publish(subject, wire::json(&progress).into()).await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        std::future::pending().await
    }
}
