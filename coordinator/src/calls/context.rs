//! Finds the task that a call is about, checks the caller's role, and passes the call on.

use muster_bus::Signer;
use muster_messages::call::{Answer, AttemptStatus, Call, CallBody, ClaimAnswer, LocateAnswer};
use muster_messages::failure::Failure;
use muster_messages::subject;
use muster_messages::task::Role;
use muster_messages::watch::{Observation, ProbeFindings};
use serde::Serialize;

use super::limits::Permit;
use crate::agents::Presence;
use crate::decide::{AgentCaller, Input, TaskRecord};
use crate::error::Error;
use crate::kinds::Kinds;
use crate::lifetime::Lifetime;
use crate::node_leases::NodeLeases;
use crate::store::{HostRecords, JobStore, JobView, PermitRecords, Pins, SiteRecords, Transfers};

/// The handles that answering calls takes.
pub(crate) struct CallHandler {
    pub(crate) signer: Signer,
    pub(crate) jobs: JobStore,
    pub(crate) hosts: HostRecords,
    pub(crate) pins: Pins,
    pub(crate) transfers: Transfers,
    pub(crate) presence: Presence,
    pub(crate) leases: NodeLeases,
    pub(crate) permits: PermitRecords,
    pub(crate) sites: SiteRecords,
    pub(crate) kinds: Kinds,
    pub(crate) lifetime: Lifetime,
}

/// What a call is answered with. An agent can read each variant as an [`Answer`].
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Reply {
    Plain(Answer),
    Claimed(ClaimAnswer),
    Located(Box<LocateAnswer>),
}

impl CallHandler {
    /// Answers a call that came on `subject`. Returns `None` if the call is to get no reply.
    pub(super) async fn answer(
        &self,
        subject: &str,
        call: Call,
        permit: Permit,
    ) -> Result<Option<Reply>, Error> {
        let Some(view) = self.jobs.find_job_of(&call.attempt.task).await? else {
            return Ok(Some(Reply::Plain(empty_answer(AttemptStatus::Ended))));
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
            return Ok(Some(Reply::Plain(superseded())));
        }
        match context.answer(call.say, permit).await {
            // With no reply the agent would call again forever.
            Err(Error::Damaged(damage)) => {
                let answer = context.fail(damage.failure()).await?;
                Ok(Some(Reply::Plain(answer)))
            }
            result => result,
        }
    }
}

pub(super) fn empty_answer(status: AttemptStatus) -> Answer {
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
pub(super) fn superseded() -> Answer {
    empty_answer(AttemptStatus::Superseded)
}

/// One caller, and the task that it calls about.
pub(super) struct CallContext<'a> {
    pub(super) handler: &'a CallHandler,
    pub(super) view: &'a JobView,
    pub(super) index: usize,
    pub(super) caller: AgentCaller,
}

impl CallContext<'_> {
    /// Returns the role whose agents may call as this caller does.
    pub(super) fn expected_role(&self) -> Role {
        let job = self.view.record();
        if self.caller.is_watch() {
            job.cluster_role()
        } else {
            job.pulling_role(self.index, &self.view.targets[self.index].site)
        }
    }

    async fn answer(&self, body: CallBody, permit: Permit) -> Result<Option<Reply>, Error> {
        let answer = match body {
            CallBody::Hold(known) => {
                let answer = self.hold(known, permit).await?;
                return Ok(answer.map(Reply::Plain));
            }
            CallBody::Await(known, findings) => {
                let answer = self.await_findings(known, findings, permit).await?;
                return Ok(answer.map(Reply::Plain));
            }
            CallBody::Claim { agent } => return self.claim(agent).await.map(Some),
            CallBody::Locate { tried } => {
                let answer = self.locate(&tried).await?;
                return Ok(Some(Reply::Located(Box::new(answer))));
            }
            CallBody::Moved {
                cluster_uid,
                from,
                to,
            } => self.record_move(&cluster_uid, &from, &to).await?,
            CallBody::Vet(machine, intent) => self.vet(&machine, intent).await?,
            CallBody::Report(report) => empty_answer(self.report(report).await?),
            CallBody::Observe(observation) => empty_answer(self.observe(observation).await?),
            CallBody::Fetch(id) => self.fetch_upload(&id).await?,
            CallBody::Keep(part, bytes) => self.store_output(part, bytes).await?,
            CallBody::Permit { hosts_agent } => empty_answer(self.permit(hosts_agent).await?),
            CallBody::Vouch => self.sign_grant().await?,
            _ => superseded(),
        };
        Ok(Some(Reply::Plain(answer)))
    }

    /// Fails the task, if the caller is one of the agents that work on it.
    async fn fail(&self, failure: Failure) -> Result<Answer, Error> {
        let caller = self.caller.clone();
        let input = if caller.is_watch() {
            Input::Observe(caller, Observation::Refused(failure))
        } else {
            Input::Refuse(caller, failure)
        };
        Ok(empty_answer(self.apply(input).await?))
    }

    pub(super) async fn task(&self) -> Result<TaskRecord, Error> {
        self.handler.jobs.task(self.view, self.index).await
    }

    /// Reads where the caller's attempt stands.
    pub(super) async fn status(&self) -> Result<AttemptStatus, Error> {
        Ok(self.task().await?.status_for(&self.caller))
    }

    /// Applies an input to the task, and returns where the caller's attempt then stands.
    pub(super) async fn apply(&self, input: Input) -> Result<AttemptStatus, Error> {
        let jobs = &self.handler.jobs;
        let task = jobs.apply(self.view, self.index, &input).await?;
        Ok(task.status_for(&self.caller))
    }

    /// Returns whether the caller holds the claim and has not finished its part.
    pub(super) async fn is_working(&self) -> Result<bool, Error> {
        if self.caller.is_watch() {
            return Ok(false);
        }
        Ok(self.status().await? == AttemptStatus::Working)
    }
}
