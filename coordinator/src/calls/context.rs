//! Answers one call of an agent about one task.

use jiff::Timestamp;
use muster_bus::Signer;
use muster_messages::call::{
    Answer, AttemptStatus, Call, CallBody, Grant, HOLD, Intent, LEASE, Report,
};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::host::{HostRecord, Machine};
use muster_messages::subject;
use muster_messages::task::{Attempt, Role, Task};
use muster_messages::transfer::{PART_BYTES, PartId};
use muster_messages::value::{HostKey, TransferId};
use muster_messages::watch::{Observation, ProbeFindings};

use crate::agents::Presence;
use crate::decide::{AgentCaller, Input, TaskRecord};
use crate::error::Error;
use crate::kinds::{self, Kinds};
use crate::lifetime::Lifetime;
use crate::store::{HostRecords, JobStore, JobView, Pins, Transfers};

/// The handles that answering calls takes.
pub(crate) struct CallHandler {
    pub(crate) signer: Signer,
    pub(crate) jobs: JobStore,
    pub(crate) hosts: HostRecords,
    pub(crate) pins: Pins,
    pub(crate) transfers: Transfers,
    pub(crate) presence: Presence,
    pub(crate) kinds: Kinds,
    pub(crate) lifetime: Lifetime,
}

impl CallHandler {
    /// Answers a call that came on `subject`.
    pub(super) async fn answer(&self, subject: &str, call: Call) -> Result<Answer, Error> {
        let Some(view) = self.jobs.find_job_of(&call.attempt.task).await? else {
            return Ok(empty_answer(AttemptStatus::Ended));
        };
        let context = CallContext {
            handler: self,
            view: &view,
            index: call.attempt.task.target,
            caller: AgentCaller {
                attempt: call.attempt.number,
                holder: call.holder,
            },
        };

        // NATS permissions go by subject, so an agent speaks only for the role in the subject.
        if subject != subject::calls(&context.expected_role()) {
            return Ok(superseded());
        }
        context.answer(call.say).await
    }
}

fn empty_answer(status: AttemptStatus) -> Answer {
    Answer {
        standing: status,
        record: None,
        pinned: None,
        objections: Vec::new(),
        clues: ProbeFindings::default(),
        grant: None,
        part: None,
    }
}

/// Returns the answer to a caller that has no right to what it asks for.
fn superseded() -> Answer {
    empty_answer(AttemptStatus::Superseded)
}

/// One caller, and the task that it calls about.
struct CallContext<'a> {
    handler: &'a CallHandler,
    view: &'a JobView,
    index: usize,
    caller: AgentCaller,
}

impl CallContext<'_> {
    fn expected_role(&self) -> Role {
        let job = self.view.record();
        if self.caller.is_watch() {
            job.cluster_role()
        } else {
            job.pulling_role(self.index, &self.view.targets[self.index].site)
        }
    }

    async fn answer(&self, body: CallBody) -> Result<Answer, Error> {
        match body {
            CallBody::Claim { agent } => self.claim(agent).await,
            CallBody::Hold(known) => self.hold(known).await,
            CallBody::Await(known, findings) => self.await_findings(known, findings).await,
            CallBody::Vet(machine, intent) => self.vet(&machine, intent).await,
            CallBody::Report(report) => self.report(report).await.map(empty_answer),
            CallBody::Observe(observation) => self.observe(observation).await.map(empty_answer),
            CallBody::Fetch(id) => self.fetch_upload(&id).await,
            CallBody::Keep(part, bytes) => self.store_output(part, bytes).await,
            CallBody::Vouch => self.sign_grant().await,
            _ => Ok(superseded()),
        }
    }

    async fn task(&self) -> Result<TaskRecord, Error> {
        self.handler.jobs.task(self.view, self.index).await
    }

    /// Applies an input to the task, and returns where the caller's attempt then stands.
    async fn apply(&self, input: Input) -> Result<AttemptStatus, Error> {
        let jobs = &self.handler.jobs;
        let task = jobs.apply(self.view, self.index, &input).await?;
        Ok(task.status_for(&self.caller))
    }

    /// Returns whether the caller holds the claim and has not finished its part.
    async fn is_working(&self) -> Result<bool, Error> {
        if self.caller.is_watch() {
            return Ok(false);
        }
        Ok(self.task().await?.status_for(&self.caller) == AttemptStatus::Working)
    }
}

/// Claims.
impl CallContext<'_> {
    /// Gives the caller the claim if it can have it, with what is known of the task's host.
    async fn claim(&self, agent: String) -> Result<Answer, Error> {
        let status = if self.has_current_agents(&agent) {
            self.apply(Input::Claim(self.caller.clone(), agent)).await?
        } else {
            self.task().await?.status_for(&self.caller)
        };
        if !status.is_live() {
            return Ok(empty_answer(status));
        }

        let job = self.view.record();
        let record = self.host_record().await?;
        Ok(Answer {
            objections: self
                .handler
                .kinds
                .on_claim(&job.job, record.as_ref())
                .await?,
            pinned: self.pinned_key(record.as_ref()).await?,
            record,
            ..empty_answer(status)
        })
    }

    /// Returns whether the agent of this name, and every other that may take part in the task,
    /// supports the job. An older agent may have come online since the task was queued.
    fn has_current_agents(&self, agent: &str) -> bool {
        let job = self.view.record();
        let site = &self.view.targets[self.index].site;
        let required = job.job.required_features();

        let presence = &self.handler.presence;
        let outdated = presence.outdated_agents(&job.lane, &required);
        presence.supports(job.queue(self.expected_role()), agent, &required)
            && job
                .outdated_agent_for(self.index, site, &outdated)
                .is_none()
    }

    /// Returns the host record of the Node name that the job gives the target.
    async fn host_record(&self) -> Result<Option<HostRecord>, Error> {
        let job = self.view.record();
        match (&job.cluster_uid, &self.view.targets[self.index].node) {
            (Some(cluster_uid), Some(name)) => self.handler.hosts.get(cluster_uid, name).await,
            _ => Ok(None),
        }
    }

    async fn pinned_key(&self, record: Option<&HostRecord>) -> Result<Option<HostKey>, Error> {
        let route = record.map(|record| &record.route);
        let Some(host) = self.view.record().job.spec().host(self.index, route) else {
            return Ok(None);
        };
        let site = &self.view.targets[self.index].site;
        self.handler.pins.get(site, &host).await
    }

    /// Signs a statement that the attempt is live, which the cluster agent needs before it serves
    /// a site's request.
    async fn sign_grant(&self) -> Result<Answer, Error> {
        let job = self.view.record();
        let task = self.task().await?;
        if task.status.attempt != self.caller.attempt || job.is_cancelled() {
            return Ok(superseded());
        }

        let now = Timestamp::now();
        let (holder, expires) = match (&task.claim, &task.observed.listener) {
            (Some(claim), _) if claim.until > now => (claim.holder.clone(), claim.until),
            (_, Some(probe)) if task.wanted_probe().is_some() => (probe.clone(), LEASE.after(now)),
            _ => return Ok(superseded()),
        };
        let Some(work) = job.work(&task) else {
            return Ok(superseded());
        };

        let grant = Grant {
            task: Task { expires, ..work },
            holder,
            joining: task.joining().cloned(),
        };
        Ok(Answer {
            grant: Some(self.handler.signer.sign(&grant)),
            ..empty_answer(AttemptStatus::Working)
        })
    }
}

/// Long polls.
impl CallContext<'_> {
    /// Renews the caller's claim, and waits until its attempt's status is no longer `known`.
    async fn hold(&self, known: AttemptStatus) -> Result<Answer, Error> {
        let status = self.long_poll(known, |_| false).await?;
        Ok(empty_answer(status))
    }

    /// Waits like [`Self::hold`], but also until the probe's findings differ from `findings`.
    async fn await_findings(
        &self,
        known: AttemptStatus,
        findings: Option<Box<ProbeFindings>>,
    ) -> Result<Answer, Error> {
        let has_news = |task: &TaskRecord| findings.as_deref() != Some(&task.observed.findings);
        let status = self.long_poll(known, has_news).await?;
        Ok(Answer {
            clues: self.view.task(self.index).observed.findings.clone(),
            ..empty_answer(status)
        })
    }

    async fn long_poll(
        &self,
        known: AttemptStatus,
        has_news: impl Fn(&TaskRecord) -> bool + Sync,
    ) -> Result<AttemptStatus, Error> {
        let is_over = |task: &TaskRecord| task.status_for(&self.caller) != known || has_news(task);

        // The view may lag, so it is brought up to date before it ends a wait. The same read
        // renews the claim. A monitor has no claim, and so is usually spared the read.
        let cached = self.view.task(self.index);
        if !cached.observed.is_monitored || is_over(&cached) {
            self.apply(Input::Renew(self.caller.clone())).await?;
        }

        let change = self.view.wait_for_task(self.index, &is_over);
        self.handler.lifetime.wait(HOLD.duration(), change).await;
        Ok(self.view.task(self.index).status_for(&self.caller))
    }
}

/// Reports.
impl CallContext<'_> {
    async fn vet(&self, machine: &Machine, intent: Intent) -> Result<Answer, Error> {
        if !self.is_working().await? {
            return Ok(superseded());
        }
        let kinds = &self.handler.kinds;
        Ok(Answer {
            objections: kinds.on_vet(self.view, self.index, machine, intent).await?,
            ..empty_answer(AttemptStatus::Working)
        })
    }

    async fn report(&self, mut report: Report) -> Result<AttemptStatus, Error> {
        let job = self.view.record();
        let is_for_kinds =
            matches!(report, Report::Reserve { .. }) || report.completion().is_some();
        if is_for_kinds && job.expects(&report) && !job.is_dry_run() && self.is_working().await? {
            let kinds = &self.handler.kinds;
            if let Some(failure) = kinds.on_report(self.view, self.index, &report).await? {
                report = Report::Failed(failure);
            }
        }
        self.apply(Input::Report(self.caller.clone(), Box::new(report)))
            .await
    }

    async fn observe(&self, observation: Observation) -> Result<AttemptStatus, Error> {
        // The host record is written first, so a join that has succeeded always has one that says
        // so.
        if let Observation::Seen(seen) = &observation
            && let Some(node) = &seen.node
            && node.not_ready.is_none()
            && self.caller.is_watch()
        {
            let kinds = &self.handler.kinds;
            kinds.on_node_ready(self.view, self.index, node).await?;
        }
        self.apply(Input::Observe(self.caller.clone(), observation))
            .await
    }
}

/// Transfers.
impl CallContext<'_> {
    /// Returns a part of one of the job's own uploads.
    async fn fetch_upload(&self, id: &PartId) -> Result<Answer, Error> {
        let is_own = kinds::has_upload(&self.view.record().job, &id.transfer);
        if !is_own || !self.is_working().await? {
            return Ok(superseded());
        }
        Ok(Answer {
            part: self.handler.transfers.get(id).await?,
            ..empty_answer(AttemptStatus::Working)
        })
    }

    /// Stores a part of the attempt's output. The answer has an objection if that fails.
    async fn store_output(&self, part: u64, bytes: Vec<u8>) -> Result<Answer, Error> {
        if !self.is_working().await? {
            return Ok(superseded());
        }
        let mut answer = empty_answer(AttemptStatus::Working);
        if let Err(failure) = self.store_output_part(part, bytes).await {
            answer.objections.push(failure);
        }
        Ok(answer)
    }

    async fn store_output_part(&self, part: u64, bytes: Vec<u8>) -> Result<(), Failure> {
        let job = self.view.record();
        if kinds::output_limit(&job.job).is_none_or(|limit| part > last_part_within(limit)) {
            return Err(Failure::new(
                Code::TRANSFER_LOST,
                "the output is longer than the job allows",
                "ask for less",
            ));
        }

        let attempt = Attempt {
            task: job.task_id(self.index),
            number: self.caller.attempt,
        };
        let transfer = TransferId::of(attempt);
        let id = PartId { transfer, part };
        let stored = self.handler.transfers.put(&id, bytes).await;
        stored.map_err(|error| {
            let fix = "check that NATS has room, and run the job again";
            Failure::new(Code::STORE_UNAVAILABLE, describe(&error), fix)
        })
    }
}

/// Returns the highest part number that `bytes` of output can need.
fn last_part_within(bytes: u64) -> u64 {
    /// JSON writes a control character as `\u0000`.
    const WORST_JSON_GROWTH: u64 = 6;
    const SPARE_PARTS: u64 = 16;

    bytes * WORST_JSON_GROWTH / PART_BYTES as u64 + SPARE_PARTS
}
