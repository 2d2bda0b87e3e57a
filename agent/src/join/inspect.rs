//! Reads the host and the cluster, decides what to do, and reserves the Node's name.

use std::time::Duration;

use muster_messages::call::{Intent, Report};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::Machine;
use muster_messages::ticket::{Briefing, Entrance, Want};
use tokio::time::Instant;

use super::plan::{self, Plan};
use super::{Join, preflight};
use crate::host::Facts;
use crate::site::Stop;

/// How long a host that holds credentials has to register before its join counts as failed.
const REGISTRATION: Duration = Duration::from_secs(20);

impl Join<'_> {
    pub(super) async fn inspect(&mut self) -> Result<Plan, Stop> {
        self.claim.step(Step::Check, "checking the host and the cluster").await?;
        let facts = self.settled_facts().await?;
        let briefing = self.settled_briefing(&facts).await?;
        self.method = Some(briefing.entrance.method());
        let plan = match plan::plan(facts, briefing, &self.order.target.host, &self.claim.task.cluster_uid) {
            Ok(plan) => plan,
            Err(failure) if failure.code == Code::HOST_SERVICE_DOWN => {
                return Err(self.with_journal(failure).await.into());
            }
            Err(failure) => return Err(failure.into()),
        };
        self.method = Some(plan.method);
        match preflight::check(&plan, self.order).into_iter().next() {
            Some(failure) => Err(failure.into()),
            None => Ok(plan),
        }
    }

    /// Attaches to a join that is running, by waiting for it: what it leaves is then judged like anything else.
    async fn settled_facts(&mut self) -> Result<Facts, Stop> {
        loop {
            let facts = self.host.facts().await?;
            if !facts.busy {
                return Ok(facts);
            }
            self.claim.step(Step::Check, "waiting for a command that is already running on the host").await?;
            self.host.wait_until_idle().await?;
        }
    }

    /// A join that has only just ended has no Node yet, and must not be taken for a failed one.
    async fn settled_briefing(&self, facts: &Facts) -> Result<Briefing, Failure> {
        let name = plan::name_to_ask_about(facts, &self.order.target.host)?;
        let is_running = facts.membership.as_ref().is_some_and(|member| member.service_state == "active");
        let (may_register, started) = (is_running && facts.unfinished_attempt().is_some(), Instant::now());
        loop {
            let briefing: Briefing = self.claim.ask(Want::Briefing(name.clone())).await?;
            if briefing.node.is_some() || !may_register || started.elapsed() > REGISTRATION {
                return Ok(briefing);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub(super) async fn reserve(&self, plan: &Plan) -> Result<(), Stop> {
        let recorded = self.claim.record.as_ref().filter(|_| plan.intent == Intent::Keep);
        let version = match (recorded, &plan.entrance) {
            (Some(record), _) => record.machine.version.clone(),
            (None, Entrance::Keadm(entrance)) => entrance.version.to_string(),
            (None, Entrance::Kubeadm(_)) => plan.facts.kubeadm_version.clone(),
        };
        let host_key = self.host.host_key().parse().map_err(|error| {
            Failure::new(Code::SSH_HOST_KEY_UNKNOWN, format!("{error}"), "give the host an Ed25519 key")
        })?;
        let machine = Machine {
            name: plan.name.clone(),
            machine_id: plan.facts.machine_id.clone(),
            host_key,
            addresses: plan.facts.addresses.clone(),
            method: plan.method,
            version,
        };
        self.claim.report(Report::Reserve { machine, intent: plan.intent }).await
    }
}
