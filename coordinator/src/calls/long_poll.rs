//! The calls that wait for a change of the task. They also renew the caller's claim.

use muster_messages::call::{Answer, AttemptStatus, HOLD};
use muster_messages::watch::ProbeFindings;

use super::context::{CallContext, empty_answer};
use super::limits::Permit;
use crate::decide::{Input, TaskRecord};
use crate::error::Error;

impl CallContext<'_> {
    /// Renews the caller's claim, and waits until its attempt's status is no longer `known`.
    pub(super) async fn hold(
        &self,
        known: AttemptStatus,
        permit: Permit,
    ) -> Result<Option<Answer>, Error> {
        let status = self.long_poll(known, |_| false, permit).await?;
        Ok(status.map(empty_answer))
    }

    /// Waits like [`Self::hold`], but also until the probe's findings differ from `findings`.
    pub(super) async fn await_findings(
        &self,
        known: AttemptStatus,
        findings: Option<Box<ProbeFindings>>,
        permit: Permit,
    ) -> Result<Option<Answer>, Error> {
        let has_news = |task: &TaskRecord| findings.as_deref() != Some(&task.observed.findings);
        let status = self.long_poll(known, has_news, permit).await?;
        Ok(status.map(|status| Answer {
            clues: self.view.task(self.index).observed.findings.clone(),
            ..empty_answer(status)
        }))
    }

    /// Returns the attempt's status after the wait, or `None` if the role has too many calls waiting.
    /// A reply at once would make the agent call again at once.
    async fn long_poll(
        &self,
        known: AttemptStatus,
        has_news: impl Fn(&TaskRecord) -> bool + Sync,
        permit: Permit,
    ) -> Result<Option<AttemptStatus>, Error> {
        let is_over = |task: &TaskRecord| task.status_for(&self.caller) != known || has_news(task);

        // The view may lag, so it is brought up to date before it ends a wait. The same read
        // renews the claim. A monitor has no claim, and so is usually spared the read.
        let cached = self.view.task(self.index);
        if !cached.observed.is_monitored || is_over(&cached) {
            self.apply(Input::Renew(self.caller.clone())).await?;
        }

        if !is_over(&self.view.task(self.index)) {
            let Some(_waiting) = permit.start_waiting() else {
                return Ok(None);
            };
            let change = self.view.wait_for_task(self.index, &is_over);
            self.handler.lifetime.wait(HOLD.duration(), change).await;
        }
        Ok(Some(self.view.task(self.index).status_for(&self.caller)))
    }
}
