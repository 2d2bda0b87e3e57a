//! The calls that ask for a claim, and for proof of one.

use jiff::Timestamp;
use muster_messages::call::{Answer, AttemptStatus, CLAIM_DURATION, ClaimAnswer, Grant};
use muster_messages::host::HostRecord;
use muster_messages::job::Host;
use muster_messages::task::{Role, Task};
use muster_messages::value::HostKey;

use super::context::{CallContext, Reply, empty_answer, superseded};
use crate::decide::Input;
use crate::error::Error;

impl CallContext<'_> {
    /// Gives the caller the claim if it can have it, with what is known of the task's host.
    pub(super) async fn claim(&self, agent: String) -> Result<Reply, Error> {
        let status = if self.has_current_agents(&agent) && self.secure_lease_for_claim().await? {
            self.apply(Input::Claim(self.caller.clone(), agent)).await?
        } else {
            self.status().await?
        };
        if !status.is_live() {
            return Ok(Reply::Plain(empty_answer(status)));
        }

        let job = self.view.record();
        let record = self.host_record().await?;
        let (pinned, is_pin_dropped) = self.pinned_key(record.as_ref()).await?;
        let answer = Answer {
            objections: self
                .handler
                .kinds
                .on_claim(&job.job, record.as_ref())
                .await?,
            pinned,
            record,
            ..empty_answer(status)
        };
        let task = self.task().await?;
        let mut claimed = ClaimAnswer::new(answer, job.run_id(&task));
        let holder = self.caller.holder.as_deref();
        let kinds = &self.handler.kinds;
        claimed.sealed_access = kinds.access_for_claim(&job, &task, holder).await?;
        claimed.is_pin_dropped = is_pin_dropped;
        claimed.has_acted = task.has_acted();

        match kinds.assignment_for_claim(&job, self.index).await? {
            Ok(assigned) => claimed.assigned = assigned,
            Err(objection) => claimed.answer.objections.push(objection),
        }
        Ok(Reply::Claimed(claimed))
    }

    /// Returns whether the agent of this name, and every other that may take part in the task,
    /// supports the job. An older agent may have come online since the task was queued.
    fn has_current_agents(&self, agent: &str) -> bool {
        let job = self.view.record();
        let site = &self.view.targets[self.index].site;
        let required = &self.view.required_features;

        let presence = &self.handler.presence;
        let outdated = |role: &Role| presence.outdated_agent(&job.queue(role.clone()), required);
        presence.supports(job.queue(self.expected_role()), agent, required)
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

    /// Returns the key that is or was pinned to the task's host, and whether a leave has dropped it.
    async fn pinned_key(
        &self,
        record: Option<&HostRecord>,
    ) -> Result<(Option<HostKey>, bool), Error> {
        let Some(host) = self.host(record).await else {
            return Ok((None, false));
        };
        let site = &self.view.targets[self.index].site;
        self.handler.pins.get_or_dropped(site, &host).await
    }

    /// Returns the host that the task logs in to. Without a record, that may be at its Node's address.
    async fn host(&self, record: Option<&HostRecord>) -> Option<Host> {
        let job = self.view.record();
        let spec = job.job.spec();
        let known = spec.host(self.index, record.map(|record| &record.route));
        let runs_at_site = matches!(self.expected_role(), Role::Site(_));
        if known.is_some() || !job.policy().targets_nodes || !runs_at_site {
            return known;
        }

        let target = &self.view.targets[self.index];
        let fleet = &self.handler.kinds.fleet;
        let node = fleet
            .node(&job.lane, job.job.common(), target.node.as_ref()?)
            .await?;
        spec.host(self.index, Some(&node.route_in(&target.site)?))
    }

    /// Signs a statement that the attempt is live, which the cluster agent needs before it serves
    /// a site's request.
    pub(super) async fn sign_grant(&self) -> Result<Answer, Error> {
        let job = self.view.record();
        let task = self.task().await?;
        let is_canceled = job.is_canceled() && !task.outlasts_cancel();
        if task.status.attempt != self.caller.attempt || is_canceled {
            return Ok(superseded());
        }

        let now = Timestamp::now();
        let claim_time = self.handler.jobs.clock.now();
        let (holder, expires) = match (&task.claim, &task.observed.listener) {
            (Some(claim), _) if claim.until > claim_time => {
                let until = now.checked_add(claim.until.duration_since(claim_time));
                (claim.holder.clone(), until.unwrap_or(now))
            }
            (_, Some(probe)) if task.wanted_probe().is_some() => {
                (probe.clone(), CLAIM_DURATION.after(now))
            }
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
