//! Reads the host and the cluster, decides what to do, and reserves the Node's name.

use std::time::Duration;

use muster_messages::call::{Intent, Report};
use muster_messages::check::{Check, Outcome};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::Machine;
use muster_messages::job::Method;
use muster_messages::ticket::{Entrance, Lookup, Survey, Want};
use tokio::time::Instant;

use super::Join;
use super::plan::{self, Plan};
use super::preflight::{self, Candidate};
use crate::host::{Facts, Serving, parse_key};
use crate::runtime::Abort;

/// How long a host that holds credentials has to register before its join counts as failed.
const REGISTRATION: Duration = Duration::from_secs(20);

impl Join<'_> {
    pub(super) async fn inspect(&mut self) -> Result<Plan, Abort> {
        self.claim
            .step(Step::Check, "checking the host and the cluster")
            .await?;
        let (mut survey, mut facts) = self.read(None).await?;
        // Where the cluster allows both methods, a member has made its choice.
        if let (None, Some(member)) = (survey.method, &facts.membership) {
            (survey, facts) = self.read(Some(member.method)).await?;
        }
        self.method = facts
            .membership
            .as_ref()
            .map(|member| member.method)
            .or(survey.method);
        self.kubernetes.clone_from(&survey.kubernetes);

        let (plan, mut checks) = match self.decide(&survey, &facts).await {
            Ok((plan, objections)) => (plan, objections),
            Err(failure) if failure.code == Code::HOST_SERVICE_DOWN => {
                return Err(self.with_journal(failure).await.into());
            }
            Err(failure) => (None, vec![failure.into()]),
        };
        checks.extend(self.preflight(&survey, &facts, plan.as_ref()).await?);
        let name = plan.as_ref().map(|plan| plan.name.clone());
        // What leaves no plan can't be waived.
        let obstacle = checks.iter().find_map(Check::failure);
        self.claim.report_checks(name, checks).await?;
        let plan = plan.ok_or_else(|| obstacle.unwrap_or_else(crate::runtime::unsupported))?;
        self.method = Some(plan.method);
        Ok(plan)
    }

    async fn read(&mut self, method: Option<Method>) -> Result<(Survey, Facts), Abort> {
        let survey: Survey = self.claim.request(Want::Survey(method)).await?;
        let places = survey
            .entrance
            .as_ref()
            .map(preflight::places)
            .unwrap_or_default();
        let socket = self
            .order
            .settings
            .runtime_endpoint
            .as_deref()
            .unwrap_or_default();
        let method = survey.method;
        Ok((
            survey,
            self.host
                .settled_facts(self.claim, &places, socket, method)
                .await?,
        ))
    }

    /// The plan, if the cluster has an entrance, and what other machines have against it.
    async fn decide(
        &self,
        survey: &Survey,
        facts: &Facts,
    ) -> Result<(Option<Plan>, Vec<Check>), Failure> {
        let Some(entrance) = &survey.entrance else {
            return Ok((None, Vec::new()));
        };
        let Lookup { node, twin } = self.settled_lookup(facts).await?;
        let plan = plan::plan(
            facts,
            entrance,
            node.as_ref(),
            &self.order.host,
            &self.claim.task.cluster_uid,
        )?;
        let machine = self.machine(&plan)?;
        let mut objections = self.claim.vet(machine.clone(), plan.intent).await;
        objections.extend(
            twin.filter(|_| plan.intent != Intent::Keep)
                .map(|twin| machine.id_is_held_by(&format!("the Node {twin}"))),
        );
        objections.sort_by(|a, b| b.code.cmp(&a.code));
        objections.dedup_by(|a, b| a.code == b.code);
        let free = Check::passed(
            Code::NODE_NAME_TAKEN,
            format!(
                "no other machine has the name {} or this machine id",
                plan.name
            ),
        );
        let checks = if objections.is_empty() {
            vec![free]
        } else {
            objections.into_iter().map(Check::from).collect()
        };
        Ok((Some(plan), checks))
    }

    /// A join that has only just ended has no Node yet, and must not be taken for a failed one.
    async fn settled_lookup(&self, facts: &Facts) -> Result<Lookup, Failure> {
        let name = plan::name_to_ask_about(facts, &self.order.host)?;
        let is_running = facts
            .membership
            .as_ref()
            .is_some_and(|member| member.service_state == "active");
        let (may_register, started) = (
            is_running && facts.unfinished_attempt().is_some(),
            Instant::now(),
        );
        loop {
            let lookup: Lookup = self
                .claim
                .request(Want::Lookup {
                    name: name.clone(),
                    machine_id: facts.machine_id.clone(),
                })
                .await?;
            if lookup.node.is_some() || !may_register || started.elapsed() > REGISTRATION {
                return Ok(lookup);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn preflight(
        &self,
        survey: &Survey,
        facts: &Facts,
        plan: Option<&Plan>,
    ) -> Result<Vec<Check>, Abort> {
        let Some(method) = survey.method else {
            return Ok(survey.checks.clone());
        };
        let candidate = Candidate {
            method,
            survey,
            facts,
            order: self.order,
        };
        match (plan.map(|plan| plan.intent), &facts.membership) {
            // A Node shows Ready for most of a minute after its host has been cut off.
            (Some(Intent::Keep), Some(member)) if member.method == method => Ok(candidate
                .connection()
                .into_iter()
                .chain(candidate.self_signed())
                .collect()),
            (Some(Intent::Keep), _) => Ok(Vec::new()),
            (None, Some(_)) => Ok(survey
                .checks
                .iter()
                .filter(|check| check.outcome != Outcome::Passed)
                .cloned()
                .collect()),
            _ => {
                let own = if self.will_install {
                    candidate.checks_before_install()
                } else {
                    candidate.checks()
                };
                Ok([
                    survey.checks.clone(),
                    own,
                    self.check_software(survey, facts).await?,
                ]
                .concat())
            }
        }
    }

    async fn check_software(&self, survey: &Survey, facts: &Facts) -> Result<Vec<Check>, Abort> {
        let keadm = match &survey.entrance {
            Some(Entrance::Keadm(entrance)) => self.check_keadm(entrance, facts).await?,
            _ => None,
        };
        Ok(keadm
            .into_iter()
            .chain(self.check_images(facts).await)
            .collect())
    }

    pub(super) async fn reserve(&self, plan: &Plan) -> Result<(), Abort> {
        let will_ask = plan.intent != Intent::Keep || plan.facts.serving == Serving::Awaited;
        let awaits_serving =
            self.order.settings.approve_csrs && plan.method == Method::Kubeadm && will_ask;
        self.claim
            .report(Report::Reserve {
                machine: self.machine(plan)?,
                intent: plan.intent,
                awaits_serving,
            })
            .await
    }

    fn machine(&self, plan: &Plan) -> Result<Machine, Failure> {
        let recorded = self
            .claim
            .record
            .as_ref()
            .filter(|_| plan.intent == Intent::Keep);
        let version = match (recorded, &plan.entrance) {
            (Some(record), _) => record.machine.version.clone(),
            (None, Entrance::Keadm(entrance)) if plan.method == Method::Keadm => {
                entrance.version.to_string()
            }
            (None, _) => plan.facts.system.kubeadm_version.clone(),
        };
        Ok(Machine {
            name: plan.name.clone(),
            machine_id: plan.facts.machine_id.clone(),
            host_key: parse_key(self.host.host_key())?,
            hostname: plan.facts.hostname.to_lowercase(),
            addresses: plan.facts.addresses.clone(),
            method: plan.method,
            version,
        })
    }
}
