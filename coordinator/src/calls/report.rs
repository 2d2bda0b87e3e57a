//! The calls in which an agent says what it has done or seen.

use muster_messages::call::{Answer, AttemptStatus, Intent, Report};
use muster_messages::host::Machine;
use muster_messages::watch::Observation;

use super::context::{CallContext, empty_answer, superseded};
use crate::decide::Input;
use crate::error::Error;

impl CallContext<'_> {
    /// Returns the objections to joining the machine that the agent has found.
    pub(super) async fn vet(&self, machine: &Machine, intent: Intent) -> Result<Answer, Error> {
        if !self.is_working().await? {
            return Ok(superseded());
        }
        let kinds = &self.handler.kinds;
        let objections = kinds.on_vet(self.view, self.index, machine, intent).await?;

        // The agent may install packages and reboot before it reserves the name.
        let needs_lease = objections.is_empty() && self.view.record().takes_node_lease();
        if needs_lease && !self.secure_lease_for_join(machine).await? {
            return Ok(empty_answer(self.status().await?));
        }

        if intent == Intent::Keep
            && let Some(warning) = kinds
                .on_keep(&self.view.record(), self.index, machine)
                .await?
        {
            self.apply(Input::Differs(self.caller.clone(), warning))
                .await?;
        }
        Ok(Answer {
            objections,
            ..empty_answer(AttemptStatus::Working)
        })
    }

    pub(super) async fn report(&self, mut report: Report) -> Result<AttemptStatus, Error> {
        let job = self.view.record();
        let is_change = matches!(&report, Report::Step { step, .. } if step.changes_target());
        if is_change && !job.is_dry_run() && self.is_working().await? {
            self.handler.kinds.on_change(self.view, self.index).await?;
        }

        let is_for_kinds =
            matches!(report, Report::Reserve { .. }) || report.completion().is_some();
        if is_for_kinds && job.expects(&report) && !job.is_dry_run() && self.is_working().await? {
            if let Report::Reserve { machine, .. } = &report
                && !self.secure_lease_for_join(machine).await?
            {
                return self.status().await;
            }

            let kinds = &self.handler.kinds;
            if let Some(failure) = kinds.on_report(self.view, self.index, &report).await? {
                report = Report::Failed(failure);
            }

            let checks = kinds.warnings_about(self.view, self.index, &report).await?;
            if !checks.is_empty() {
                let checked = Box::new(Report::Checked { node: None, checks });
                self.apply(Input::Report(self.caller.clone(), checked))
                    .await?;
            }
        }
        self.apply(Input::Report(self.caller.clone(), Box::new(report)))
            .await
    }

    pub(super) async fn observe(&self, observation: Observation) -> Result<AttemptStatus, Error> {
        // The host record is written first, so a join that has succeeded always has one that says
        // so.
        if let Observation::Seen(seen) = &observation
            && let Some(node) = &seen.node
            && node.not_ready.is_none()
            && self.caller.is_watch()
        {
            if !self.has_lease_to_succeed().await? {
                // The watch reports the Node again after its next long poll.
                return self.status().await;
            }
            let kinds = &self.handler.kinds;
            kinds.on_node_ready(self.view, self.index, node).await?;
        }
        self.apply(Input::Observe(self.caller.clone(), observation))
            .await
    }
}
