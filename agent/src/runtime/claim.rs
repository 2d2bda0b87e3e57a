//! An agent's hold on one attempt, which gives it the sole right to act.
//!
//! A procedure reports and makes requests only through its [`Claim`]. The claim is renewed in the
//! background, and the procedure is dropped as soon as the claim is lost.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use muster_bus::SealingKey;
use muster_messages::call::{Answer, AttemptStatus, CLAIM_DURATION, CallBody, Intent, Report};
use muster_messages::check::{self, Check};
use muster_messages::cluster_op::ClusterOp;
use muster_messages::event::{Progress, Step};
use muster_messages::exec::ExecAccess;
use muster_messages::failure::Failure;
use muster_messages::fleet::Assignment;
use muster_messages::host::{HostRecord, Machine};
use muster_messages::task::{Task, Work};
use muster_messages::value::{Address, HostKey, NodeName};
use muster_messages::{subject, wire};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::cluster_client::ClusterClient;
use super::context::AgentContext;
use super::coordinator_client::CoordinatorClient;
use super::outcome::{Abort, Outcome, SeenReady};
use super::panic::fail_on_panic;
use super::pull::{Ack, Slot};
use super::redact::Redactor;

/// How soon a task is delivered again if it could not be claimed yet.
const CLAIM_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// The shortest time between two progress events of one upload.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// A role that runs claimed tasks.
pub(crate) trait Procedures: Sync {
    /// Runs the procedure for the claim's kind of task.
    fn run(&self, claim: &Claim) -> impl Future<Output = Result<Outcome, Abort>> + Send;
}

/// Claims a task, runs its procedure for as long as the claim lasts, and reports how it ended.
pub(crate) async fn run_claimed(
    agent: &AgentContext,
    procedures: &impl Procedures,
    task: Task,
    slot: Slot,
) -> Ack {
    if task.expires <= Timestamp::now() {
        tracing::warn!("refused a task that expired at {}", task.expires);
        return Ack::Done;
    }

    let claiming = Claim::take(agent, task, slot);
    let claim = match agent.stopping.run_until_cancelled(claiming).await {
        Some(Ok(claim)) => claim,
        Some(Err(AttemptStatus::Deferred)) | None => return Ack::Redeliver(CLAIM_AGAIN_AFTER),
        Some(Err(_)) => {
            tracing::info!(
                "skipped a task that was cancelled, has ended, or was claimed by another agent"
            );
            return Ack::Done;
        }
    };

    let result = tokio::select! {
        biased;
        result = fail_on_panic(procedures.run(&claim)) => result,
        () = claim.renew_until_lost() => Err(Abort::ClaimLost),
        () = agent.stopping.cancelled() => Err(Abort::Retry("stopped".to_owned())),
    };

    let final_report = match result {
        Ok(outcome) => outcome.into_report(),
        Err(abort) => abort.into_report(),
    };
    if let Some(report) = final_report {
        // If the report never arrives, the claim expires and the task gets another attempt.
        let _ = tokio::time::timeout(CLAIM_DURATION.duration(), claim.report(report)).await;
    }
    agent.stopping.run_until_cancelled(claim.clean_up()).await;
    Ack::Done
}

/// The right to act on one attempt, with what the coordinator knows about its target.
pub(crate) struct Claim {
    pub(crate) task: Task,
    /// The host record under the target's name, if the job gave a name and it has a record.
    pub(crate) record: Option<HostRecord>,
    /// For a task on a joined node: its site, and the only labels and taints that may be removed.
    pub(crate) assigned: Option<Assignment>,
    /// The SSH host key that is pinned for the host's address.
    pub(crate) pinned: Option<HostKey>,
    /// Whether a leave has dropped that pin. The key is then trusted, and no longer required.
    pub(crate) is_pin_dropped: bool,
    /// The coordinator's reasons why the task should not go ahead.
    pub(crate) objections: Vec<Failure>,
    /// Whether an earlier attempt has taken the node out of service, and begun to change its host.
    pub(crate) has_acted: bool,
    /// For an `Exec` task: its keys, and what earlier attempts have done.
    pub(crate) exec_access: Option<ExecAccess>,
    /// Removes secrets from every report.
    pub(crate) redactor: Redactor,
    /// `None` with a coordinator of the first release.
    run_id: Option<String>,
    /// Whether the coordinator can say where a node has moved to.
    can_locate: bool,
    /// The warnings that stay with the task, whatever checks it reports later.
    warnings: Mutex<Vec<Check>>,
    coordinator: CoordinatorClient,
    /// Identifies this claim's holder, and decrypts the cluster agent's answers to it.
    key: SealingKey,
    /// The attempt's status as of the last renewal, or its final status.
    status: watch::Sender<AttemptStatus>,
    /// `None` once the task is only waiting, and has made room for another.
    slot: Mutex<Option<Slot>>,
    /// What is left to do once the task has ended.
    cleanup: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Claim {
    /// Asks the coordinator for the claim. If it is refused, returns the attempt's status.
    async fn take(agent: &AgentContext, task: Task, slot: Slot) -> Result<Self, AttemptStatus> {
        let key = SealingKey::ephemeral();
        let coordinator = CoordinatorClient::for_holder(&agent.bus, &task, &key);

        let claimed = coordinator.claim(agent.name.clone()).await;
        let answer = claimed.answer;
        if !answer.standing.is_live() {
            return Err(answer.standing);
        }

        Ok(Self {
            task,
            record: answer.record,
            assigned: claimed.assigned,
            pinned: answer.pinned,
            is_pin_dropped: claimed.is_pin_dropped,
            objections: answer.objections,
            exec_access: claimed.sealed_access.and_then(|text| key.open(&text).ok()),
            has_acted: claimed.has_acted,
            redactor: Redactor::default(),
            run_id: claimed.run_id,
            can_locate: claimed.can_locate,
            warnings: Mutex::default(),
            coordinator,
            key,
            status: watch::Sender::new(answer.standing),
            slot: Mutex::new(Some(slot)),
            cleanup: Mutex::default(),
        })
    }

    /// Keeps renewing the claim, and returns when it is lost.
    ///
    /// It never returns once the task has succeeded, so that the procedure can finish.
    async fn renew_until_lost(&self) {
        let mut status = AttemptStatus::Working;
        while status.is_live() {
            status = self.coordinator.wait_for_change(status).await;
            self.status.send_replace(status);
        }

        if status == AttemptStatus::Succeeded {
            std::future::pending().await
        }
    }

    /// Sets what to do once the task has ended in any way, also by being canceled.
    ///
    /// It is not done if the task goes on in another attempt, or if this agent stops first.
    pub(crate) fn after_task(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        *self.cleanup.lock() = Some(Box::pin(cleanup));
    }

    async fn clean_up(&self) {
        let status = *self.status.borrow();
        let cleanup = self.cleanup.lock().take();
        if let Some(cleanup) = cleanup
            && matches!(status, AttemptStatus::Succeeded | AttemptStatus::Ended)
        {
            *self.slot.lock() = None;
            cleanup.await;
        }
    }

    /// Notes the status in an answer if it is final, since no renewal may follow to report it.
    fn note_if_final(&self, status: AttemptStatus) {
        if !status.is_live() {
            self.status.send_replace(status);
        }
    }

    /// Returns whether the task must change nothing.
    pub(crate) fn is_dry_run(&self) -> bool {
        self.task.dry_run
    }

    /// Returns an id for this claim's marker on a host.
    ///
    /// The attempt's id is not unique enough: a reused idempotency key repeats it.
    pub(crate) fn marker_id(&self) -> String {
        let key_hash = wire::sha256_hex(self.key.public().as_bytes());
        format!("{}-{}", self.task.attempt, &key_hash[..8])
    }

    /// Returns the id that this task's attempts share, until a user retries the task.
    ///
    /// With a coordinator of the first release, each attempt has its own. Its kinds of job have no
    /// command that is unsafe to repeat.
    pub(crate) fn run_id(&self) -> String {
        self.run_id.clone().unwrap_or_else(|| self.marker_id())
    }

    /// Returns the time until the task's deadline, or zero if that has passed.
    pub(crate) fn time_left(&self) -> Duration {
        let left = self.task.expires.duration_since(Timestamp::now());
        left.try_into().unwrap_or_default()
    }

    /// Runs `work` until the task's deadline, and then aborts with a timeout.
    pub(crate) async fn with_deadline<T>(
        &self,
        work: impl Future<Output = Result<T, Abort>>,
    ) -> Result<T, Abort> {
        match tokio::time::timeout(self.time_left(), work).await {
            Ok(result) => result,
            Err(_) => Err(Abort::TimedOut(Vec::new())),
        }
    }

    /// Returns the step under which this task gets software to its host.
    pub(crate) fn transfer_step(&self) -> Step {
        match self.task.work {
            Work::Join(_) => Step::Upload,
            _ => Step::Download,
        }
    }

    /// Reports that a step begins.
    pub(crate) async fn step(&self, step: Step, message: impl Into<String>) -> Result<(), Abort> {
        let message = message.into();
        self.report(Report::Step { step, message }).await
    }

    /// Sends a report with its secrets removed, and returns once the coordinator has stored it.
    pub(crate) async fn report(&self, report: Report) -> Result<(), Abort> {
        let is_verify = report == Report::Verify;
        let body = CallBody::Report(self.redactor.report(report));
        let status = self.coordinator.call(body).await.standing;
        self.note_if_final(status);

        // If the Node is already Ready, the task succeeds on the report that hands it over.
        if status.is_live() || (is_verify && status == AttemptStatus::Succeeded) {
            Ok(())
        } else {
            Err(Abort::ClaimLost)
        }
    }

    /// Reports the results of checks, and fails with the first failure that the job does not waive.
    ///
    /// Checks that passed are reported only in a dry run.
    pub(crate) async fn report_checks(
        &self,
        node: Option<NodeName>,
        mut checks: Vec<Check>,
    ) -> Result<(), Abort> {
        checks.splice(..0, self.warnings.lock().clone());
        for check in &mut checks {
            check.waive(&self.task.waive);
        }
        if !self.is_dry_run() {
            checks.retain(|check| check.outcome != check::Outcome::Passed);
        }

        let first_failure = checks.iter().find_map(Check::failure);
        if !checks.is_empty() {
            self.report(Report::Checked { node, checks }).await?;
        }

        match first_failure {
            Some(failure) => Err(failure.into()),
            None => Ok(()),
        }
    }

    /// Reports a warning, and adds it to every later report of checks.
    pub(crate) async fn warn(&self, warning: Check) -> Result<(), Abort> {
        self.warnings.lock().push(warning);
        self.report_checks(None, Vec::new()).await
    }

    /// Returns the node's host record with the address that its Node reports, if the coordinator
    /// thinks that the machine has moved there from `tried`.
    pub(crate) async fn locate(&self, tried: &Address) -> Option<HostRecord> {
        if !self.can_locate {
            return None;
        }
        self.coordinator.locate(tried.clone()).await.moved
    }

    /// Confirms a result of [`Self::locate`]. The coordinator stores it, except in a dry run.
    pub(crate) async fn report_move(
        &self,
        from: &Address,
        moved: &HostRecord,
    ) -> Result<(), Abort> {
        let body = CallBody::Moved {
            cluster_uid: moved.cluster_uid.clone(),
            from: from.clone(),
            to: moved.route.address.clone(),
        };
        self.call(body).await?;
        Ok(())
    }

    /// Returns this machine's conflicts with the host records and with the job's other hosts.
    pub(crate) async fn vet(&self, machine: Machine, intent: Intent) -> Vec<Failure> {
        let body = CallBody::Vet(Box::new(machine), intent);
        self.coordinator.call(body).await.objections
    }

    /// Asks to take the task's node out of service. `hosts_agent` says whether this agent runs on it.
    ///
    /// If it is not the node's turn, the claim is lost, and the task starts over when it is.
    pub(crate) async fn permit_disruption(&self, hosts_agent: bool) -> Result<(), Abort> {
        self.call(CallBody::Permit { hosts_agent }).await?;
        Ok(())
    }

    /// Hands the task over to the cluster agent's watch, and waits until that sees the Node Ready.
    ///
    /// The task's slot is freed, since it only waits from here on.
    pub(crate) async fn wait_for_ready(&self) -> Result<Outcome, Abort> {
        self.report(Report::Verify).await?;
        *self.slot.lock() = None;

        let mut status = self.status.subscribe();
        match status
            .wait_for(|status| *status == AttemptStatus::Succeeded)
            .await
        {
            Ok(_) => Ok(Outcome::Joined(SeenReady(()))),
            Err(_) => Err(Abort::ClaimLost),
        }
    }

    /// Asks the cluster agent to do `op` for this task, and returns its answer.
    pub(crate) async fn request<T: DeserializeOwned>(&self, op: ClusterOp) -> Result<T, Failure> {
        let cluster = ClusterClient::new(self.coordinator.bus(), &self.task, &self.key);
        cluster.request(op).await
    }

    /// Calls the coordinator, and aborts if its answer shows that the claim is lost.
    pub(super) async fn call(&self, body: CallBody) -> Result<Answer, Abort> {
        let answer = self.coordinator.call(body).await;
        self.note_if_final(answer.standing);
        if answer.standing.is_live() {
            Ok(answer)
        } else {
            Err(Abort::ClaimLost)
        }
    }

    /// Tells whoever follows the job how far a transfer has got. Progress is not stored.
    pub(crate) async fn publish_progress(&self, sent: u64, total: u64) {
        let id = &self.task.attempt.task;
        let subject = subject::progress(&self.task.cluster, &id.job);
        let progress = Progress {
            index: id.target,
            sent,
            total,
        };

        let client = self.coordinator.bus().client();
        let _ = client.publish(subject, wire::json(&progress).into()).await;
    }

    /// Publishes an upload's position a few times a second, for as long as it is awaited.
    pub(crate) async fn show_progress(
        &self,
        mut position: watch::Receiver<u64>,
        total: u64,
    ) -> Infallible {
        while position.changed().await.is_ok() {
            let sent = *position.borrow_and_update();
            self.publish_progress(sent, total).await;
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
        std::future::pending().await
    }
}
