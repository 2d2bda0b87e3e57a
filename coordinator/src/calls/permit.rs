//! The call that asks to take a node out of service.

use jiff::Timestamp;
use muster_messages::call::AttemptStatus;

use super::context::CallContext;
use crate::decide::node_lease::Party;
use crate::decide::permit::Permit;
use crate::decide::{Input, TaskRecord, TurnRequest};
use crate::error::Error;

impl CallContext<'_> {
    /// Gives the caller a permit, or else takes its claim until its turn comes.
    pub(super) async fn permit(&self, hosts_agent: bool) -> Result<AttemptStatus, Error> {
        let task = self.task().await?;
        let status = task.status_for(&self.caller);
        let needs_permit = self.view.record().disruption().is_some();
        if status != AttemptStatus::Working || self.caller.is_watch() || !needs_permit {
            return Ok(status);
        }

        if self.take_permit(&task, hosts_agent).await? {
            return self.status().await;
        }
        let caller = self.caller.clone();
        self.apply(Input::Yield {
            caller,
            hosts_agent,
        })
        .await
    }

    async fn take_permit(&self, task: &TaskRecord, hosts_agent: bool) -> Result<bool, Error> {
        let job = self.view.record();
        let sites = self.handler.sites.read().await?;
        self.handler.jobs.ensure_tasks_loaded(self.view).await?;

        let request = TurnRequest {
            job: &job,
            task,
            tasks: &self.view.tasks(),
            hosts_agent,
        };
        if !request.is_due(&sites, Timestamp::now()) {
            return Ok(false);
        }

        let party = Party { job: &job, task };
        let Some(wanted) = Permit::new(party, hosts_agent) else {
            return Ok(false);
        };
        // A late decision of another coordinator can cost a task its lease just before its claim.
        if !self.secure_lease(task, &wanted.node, None).await? {
            return Ok(false);
        }

        let records = &self.handler.permits;
        let granting = records.change(&wanted.cluster_uid, |all| all.grant(party, &wanted));
        Ok(granting.await?.0.contains(&wanted))
    }
}
