//! Reads the host and the cluster, makes the plan, and reserves the Node's name.

use std::time::Duration;

use muster_messages::call::{Intent, Report};
use muster_messages::check::{Check, Outcome};
use muster_messages::cluster_op::{ClusterOp, Lookup, Survey};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::Machine;
use muster_messages::job::Method;
use tokio::time::Instant;

use super::Join;
use super::plan::{self, Plan, Planner};
use super::preflight::Preflight;
use crate::host::{Facts, Membership, Probes, ServingCertificate, cause_of_exit, parse_key};
use crate::methods::{self, Candidate, FactsQuery, KubeletConfig};
use crate::runtime::{Abort, unsupported};

/// How long a host that holds credentials has to register before its join counts as failed.
const REGISTRATION_GRACE: Duration = Duration::from_secs(20);
/// How often a task that waits for cloudcore asks about it.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);

impl Join<'_> {
    /// Runs the preflight, reports its checks, and returns the plan if none of them failed.
    pub(super) async fn inspect(&mut self) -> Result<Plan, Abort> {
        let message = "checking the host and the cluster";
        self.claim.step(Step::Check, message).await?;

        let (mut survey, mut facts) = self.read(None).await?;
        // If the cluster allows several methods, a host that has joined has made the choice.
        if survey.method.is_none()
            && let Some(method) = joined_method(&facts)
        {
            (survey, facts) = self.read(Some(method)).await?;
        }
        self.method = joined_method(&facts).or(survey.method);
        self.kubernetes.clone_from(&survey.kubernetes);

        let mut checks = Vec::new();
        let plan = match self.plan(&survey, &facts, &mut checks).await {
            Ok(plan) => plan,
            Err(failure) if failure.code == Code::HOST_SERVICE_DOWN => {
                return Err(self.with_cause_of_exit(failure).await.into());
            }
            Err(failure) => {
                checks.push(failure.into());
                None
            }
        };
        checks.extend(self.preflight(&survey, &facts, plan.as_ref()).await?);
        let first_failure = checks.iter().find_map(Check::failure);
        for check in &mut checks {
            check.waive(&self.claim.task.waive);
        }

        if let Some(plan) = &plan
            && self.should_rehearse(plan, &checks)
        {
            checks.extend(self.rehearse(plan).await?);
        }
        self.checks.clone_from(&checks);

        let name = plan.as_ref().map(|plan| plan.name.clone());
        self.claim.report_checks(name, checks).await?;

        // A failure that leaves no plan stops the join even if the job waives it.
        let plan = plan.ok_or_else(|| first_failure.unwrap_or_else(unsupported))?;
        self.method = Some(plan.method);
        Ok(plan)
    }

    /// Returns whether to run the join command's own checks now.
    ///
    /// Only a dry run needs that, since the join command runs them itself. They would fail on a
    /// host that still has to be installed, cleared or fixed.
    fn should_rehearse(&self, plan: &Plan, checks: &[Check]) -> bool {
        let is_fit = !self.will_install && checks.iter().all(|check| check.failure().is_none());
        self.claim.is_dry_run() && plan.intent == Intent::Join && is_fit
    }

    /// Binds the Node's name to this machine, which also starts the cluster agent's watch.
    pub(super) async fn reserve(&self, plan: &Plan) -> Result<(), Abort> {
        let is_awaiting_certificate =
            |membership: &Membership| membership.serving_certificate == ServingCertificate::Awaited;
        let will_request_certificate = plan.intent != Intent::Keep
            || (plan.facts.membership.as_ref()).is_some_and(is_awaiting_certificate);
        let approves_csrs = self.order.settings.approve_csrs && plan.method.uses_csrs();

        let report = Report::Reserve {
            machine: self.machine(plan)?,
            intent: plan.intent,
            awaits_serving: approves_csrs && will_request_certificate,
        };
        self.claim.report(report).await
    }

    /// Asks the cluster agent for its half of the preflight, until cloudcore is up if it needs that.
    ///
    /// The task keeps its slot meanwhile, so no further hosts start.
    async fn survey(&self, method: Option<Method>) -> Result<Survey, Abort> {
        let unwaived_failure = |check: &Check| {
            let mut check = check.clone();
            check.waive(&self.claim.task.waive);
            check.failure()
        };
        loop {
            let survey: Survey = self.claim.request(ClusterOp::Survey(method)).await?;

            // A cloudcore that has never run has no endpoint, and waiting would not help.
            let mut failures = survey.checks.iter().filter_map(unwaived_failure);
            let outage = failures.find(|failure| failure.code == Code::CLOUDCORE_ABSENT);
            match outage.filter(|_| survey.entrance.is_some()) {
                Some(Failure { message, fix, .. }) if !self.claim.is_dry_run() => {
                    let message = format!("waiting for cloudcore: {message}; {fix}");
                    self.claim.step(Step::Check, message).await?;
                    tokio::time::sleep(SURVEY_INTERVAL).await;
                }
                _ => return Ok(survey),
            }
        }
    }

    /// Gets the cluster's half of the preflight, then reads the host.
    async fn read(&mut self, method: Option<Method>) -> Result<(Survey, Facts), Abort> {
        let survey = self.claim.with_deadline(self.survey(method)).await?;

        if survey
            .method
            .is_some_and(|method| methods::of(method).runs_kubelet())
        {
            self.kubelet_config = self.read_kubelet_config().await;
        }

        let host = &self.order.host;
        let cluster_resolver = self
            .kubelet_config
            .as_ref()
            .and_then(|it| it.resolv_conf.as_deref());
        let mut probes = Probes {
            addresses: Vec::new(),
            runtime_socket: self.given_socket(),
            node_name: host.name.as_deref(),
            resolver: methods::kubelet_argument(&host.settings, "resolv-conf").or(cluster_resolver),
        };
        if let Some(endpoint) = &survey.entrance {
            let addresses = methods::through(endpoint).addresses();
            probes.addresses = addresses.into_iter().map(|used| used.address).collect();
        }

        let method = survey.method;
        let query = FactsQuery { method, probes };
        let facts = methods::read_facts(&mut self.host, self.claim, &query).await?;
        Ok((survey, facts))
    }

    /// Returns the cluster's settings for kubelets. A cluster agent of the first release has none.
    async fn read_kubelet_config(&self) -> Option<KubeletConfig> {
        let yaml: Option<String> = self.claim.request(ClusterOp::KubeletConfig).await.ok()?;
        KubeletConfig::parse(&yaml?)
    }

    /// Adds the journal to the failure of a service that is down, and its cause to the message.
    async fn with_cause_of_exit(&mut self, failure: Failure) -> Failure {
        let mut failure = self.with_journal(failure).await;
        if let Some(cause) = cause_of_exit(&failure.evidence) {
            failure.message = format!("{}; its last error: {cause}", failure.message);
        }
        failure
    }

    /// Makes the plan, and adds to `checks` whether another machine has this name or machine id.
    ///
    /// Returns `None` if the cluster has no endpoint, which one of its own checks explains.
    async fn plan(
        &self,
        survey: &Survey,
        facts: &Facts,
        checks: &mut Vec<Check>,
    ) -> Result<Option<Plan>, Failure> {
        let Some(endpoint) = &survey.entrance else {
            return Ok(None);
        };
        let lookup = self.look_up_node(facts).await?;
        let planner = Planner {
            facts,
            host: &self.order.host,
            endpoint,
            node: lookup.node.as_ref(),
            cluster_uid: &self.claim.task.cluster_uid,
            is_replacement: self.order.settings.as_replacement,
        };

        let plan = planner.plan()?;
        checks.extend(self.check_uniqueness(&plan, lookup.twin).await?);
        Ok(Some(plan))
    }

    /// Checks that no Node, host record or other host of the job has this name or machine id.
    ///
    /// `twin` is the name of another Node that has this machine id.
    async fn check_uniqueness(
        &self,
        plan: &Plan,
        twin: Option<String>,
    ) -> Result<Vec<Check>, Failure> {
        let machine = self.machine(plan)?;
        let mut objections = self.claim.vet(machine.clone(), plan.intent).await;
        if let Some(twin) = twin
            && plan.intent != Intent::Keep
        {
            objections.push(machine.id_is_held_by(&format!("the Node {twin}")));
        }

        if objections.is_empty() {
            let name = &plan.name;
            let message = format!("no other machine has the name {name} or this machine id");
            return Ok(vec![Check::passed(Code::NODE_NAME_TAKEN, message)]);
        }
        // One for each code is enough. This order puts `node.name_taken` first.
        objections.sort_by(|a, b| b.code.cmp(&a.code));
        objections.dedup_by(|a, b| a.code == b.code);
        Ok(objections.into_iter().map(Check::from).collect())
    }

    /// Looks up the host's Node, and waits briefly for one that is about to register.
    ///
    /// A join that has only just ended has no Node yet, and must not be taken for a failed one.
    async fn look_up_node(&self, facts: &Facts) -> Result<Lookup, Failure> {
        let op = ClusterOp::Lookup {
            name: plan::current_name(facts, &self.order.host)?,
            machine_id: facts.machine_id.clone(),
        };
        let is_running = facts
            .membership
            .as_ref()
            .is_some_and(Membership::is_running);
        let may_register = is_running && facts.history.unfinished_join().is_some();

        let started = Instant::now();
        loop {
            let lookup: Lookup = self.claim.request(op.clone()).await?;
            if lookup.node.is_some() || !may_register || started.elapsed() > REGISTRATION_GRACE {
                return Ok(lookup);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Returns the checks of the cluster and of the host that apply to the plan.
    async fn preflight(
        &mut self,
        survey: &Survey,
        facts: &Facts,
        plan: Option<&Plan>,
    ) -> Result<Vec<Check>, Abort> {
        let mut checks = survey.checks.clone();
        let Some(method) = survey.method else {
            return Ok(checks);
        };
        let kubelet_config = self.kubelet_config.clone();
        let candidate = Candidate {
            facts,
            settings: &self.order.settings,
            cluster: survey,
            host: &self.order.host,
            kubelet_config: kubelet_config.as_ref(),
            will_install: self.will_install,
        };
        let preflight = Preflight::new(method, &candidate);
        self.host_settings = methods::of(method).host_settings(&candidate);

        if let Some(membership) = &facts.membership {
            match plan {
                Some(plan) if plan.intent == Intent::Keep => {
                    let mut checks = preflight.for_joined_host(membership);
                    checks.extend(self.warn_about_labels(survey));
                    return Ok(checks);
                }
                // The host can't join again, so only the cluster's problems are worth adding.
                None => {
                    checks.retain(|check| check.outcome != Outcome::Passed);
                    return Ok(checks);
                }
                Some(_) => {}
            }
        }

        if self.will_install {
            checks.extend(preflight.before_install());
            self.package_checks = self.check_packages(survey, facts).await?;
        } else {
            checks.extend(preflight.before_join());
            if let Some(runtime) = preflight.runtime() {
                checks.extend(self.check_sandbox_image(facts, runtime).await?);
            }
        }
        checks.extend(self.package_checks.iter().cloned());
        if let Some(endpoint) = &survey.entrance {
            checks.extend(self.program(endpoint, facts).check().await?);
            if methods::of(method).runs_kubelet() {
                checks.extend(
                    self.check_proxy(facts, methods::through(endpoint).server())
                        .await?,
                );
            }
        }
        if let Some(earlier) = facts.history.unfinished_join() {
            checks.extend(methods::check_reset(facts, earlier.method));
        }
        checks.extend(self.check_images(facts).await);
        Ok(checks)
    }

    /// Warns, in a dry run for a joined host, if the cluster agent could not add a missing label.
    fn warn_about_labels(&self, survey: &Survey) -> Option<Check> {
        if !self.claim.is_dry_run() {
            return None;
        }
        let check = methods::preflight::label_check(survey, &self.order.host.settings)?;
        let failure = check.failure()?;

        let message = format!(
            "{}; the real run fails unless the Node has them already",
            failure.message
        );
        Some(Check::warning(failure.code, message, failure.fix))
    }

    /// Describes the machine for its host record.
    fn machine(&self, plan: &Plan) -> Result<Machine, Failure> {
        let version = match &self.claim.record {
            Some(record) if plan.intent == Intent::Keep => record.machine.version.clone(),
            _ => methods::of(plan.method).version(&plan.facts, &plan.endpoint),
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

fn joined_method(facts: &Facts) -> Option<Method> {
    Some(facts.membership.as_ref()?.method)
}
