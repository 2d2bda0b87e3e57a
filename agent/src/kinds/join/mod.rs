//! Joins one host to a cluster over SSH.
//!
//! Each step checks before it acts, so any attempt may follow any other. What differs between
//! kubeadm and keadm is in [`crate::methods`]. The join's bootstrap token is minted and deleted by
//! the cluster agent, in [`crate::methods::bootstrap_token`].

mod cause;
mod describe;
mod execute;
mod images;
mod inspect;
mod packages;
mod plan;
mod preflight;
mod prepare;
mod probes;
mod verify;

use muster_messages::call::Intent;
use muster_messages::check::Check;
use muster_messages::cluster_op::{ClusterOp, JoinEndpoint};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{HostSettings, Method};
use muster_messages::task::JoinOrder;

use self::plan::Plan;
use crate::host::{Facts, Remote};
use crate::methods::KubeletConfig;
use crate::methods::programs::Program;
use crate::methods::{self, NewNode};
use crate::node_ops::relocate::connect_or_follow;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// One attempt at one host.
struct Join<'a> {
    site: &'a Site,
    claim: &'a Claim,
    order: &'a JoinOrder,
    host: Remote,
    /// The method whose journal explains a failure. It is known once the host has been read.
    method: Option<Method>,
    /// The API server's version. It is known once the host has been read.
    kubernetes: String,
    /// Whether `--install` has yet to prepare the host.
    will_install: bool,
    /// The cluster's CAs in PEM, if the join command needs them. They are fetched after the checks.
    cluster_ca: Option<String>,
    /// The cluster's settings for kubelets, if they have been read.
    kubelet_config: Option<KubeletConfig>,
    /// The job's settings for this host, with what the preflight has filled in.
    host_settings: HostSettings,
    /// The checks of `--install`. They run once, and are reported again after the installation.
    package_checks: Vec<Check>,
    /// The checks that were last reported.
    checks: Vec<Check>,
}

/// Runs one attempt.
pub(crate) async fn run(site: &Site, claim: &Claim, order: &JoinOrder) -> Result<Outcome, Abort> {
    let order = &with_secrets(site, claim, order)?;
    let accept_new_key = order.settings.accept_new_host_keys;
    let mut join = Join {
        site,
        claim,
        order,
        host: connect_or_follow(site, claim, &order.host, accept_new_key).await?,
        method: None,
        kubernetes: String::new(),
        will_install: order.settings.install,
        cluster_ca: None,
        kubelet_config: None,
        host_settings: order.host.settings.clone(),
        package_checks: Vec::new(),
        checks: Vec::new(),
    };

    let result = match tokio::time::timeout(claim.time_left(), join.steps()).await {
        Ok(result) => result,
        Err(_) => Err(join.timed_out().await),
    };
    join.host.close().await;
    result
}

/// Returns the order with its encrypted settings put back, and keeps those out of all reports.
fn with_secrets(site: &Site, claim: &Claim, order: &JoinOrder) -> Result<JoinOrder, Failure> {
    let mut order = order.clone();
    let settings = &mut order.settings;

    for sealed in settings.sealed_settings.values() {
        settings.keadm.set.extend(site.open_settings(sealed)?.set);
    }
    for (_, value) in settings.keadm.secrets() {
        claim.redactor.hide(value);
    }
    Ok(order)
}

impl<'a> Join<'a> {
    async fn steps(&mut self) -> Result<Outcome, Abort> {
        let mut plan = self.inspect().await?;
        self.check_host_settings(&plan)?;
        self.cluster_ca = self.fetch_cluster_ca(&plan).await?;
        if self.claim.is_dry_run() {
            let mut steps = self.describe(&plan).await?;
            steps.extend(self.describe_labels(&plan));
            return Ok(Outcome::Planned(steps));
        }

        if self.will_install && plan.intent != Intent::Keep {
            self.prepare(&plan).await?;
            self.will_install = false;
            plan = self.inspect().await?;
        }

        self.reserve(&plan).await?;
        if plan.intent == Intent::Keep {
            return self.verify(plan.method).await;
        }

        let program = self.program(&plan.endpoint, &plan.facts);
        program.install(&mut self.host).await?;
        self.import_images(&plan).await?;
        self.execute_and_verify(&plan).await
    }

    /// Returns the method's own program, such as keadm, for this host.
    fn program<'b>(&self, endpoint: &'b JoinEndpoint, facts: &'b Facts) -> Program<'b>
    where
        'a: 'b,
    {
        Program {
            artifacts: &self.site.artifacts,
            claim: self.claim,
            settings: &self.order.settings,
            endpoint,
            system: &facts.system,
        }
    }

    /// Returns the host as the join command sees it.
    fn new_node<'b>(&'b self, plan: &'b Plan) -> NewNode<'b> {
        NewNode {
            name: &plan.name,
            facts: &plan.facts,
            host: &self.host_settings,
            settings: &self.order.settings,
            waived: &self.claim.task.waive,
            cluster_ca: self.cluster_ca.as_deref(),
        }
    }

    /// Returns the cluster's CAs, without which a node can't stay with the job's `--api-server`.
    async fn fetch_cluster_ca(&self, plan: &Plan) -> Result<Option<String>, Failure> {
        if self.order.settings.kubeadm.api_server.is_none() || plan.intent == Intent::Keep {
            return Ok(None);
        }

        match self.claim.request(ClusterOp::ClusterCa {}).await {
            // The join still works if the host also reaches the advertised address.
            Err(failure) if failure.code == Code::TASK_UNSUPPORTED => {
                let warning = "the cluster agent is too old to keep --api-server after the join, \
                               so the host must also reach the address in cluster-info; upgrade \
                               that agent";
                tracing::warn!("{}: {warning}", plan.name);
                Ok(None)
            }
            answer => answer,
        }
    }

    /// Describes the labels that the cluster agent's watch will set, if there are any.
    fn describe_labels(&self, plan: &Plan) -> Option<String> {
        let labels = self.order.host.settings.labels_through_api(plan.method);
        if labels.is_empty() {
            return None;
        }

        let pairs: Vec<_> = labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        Some(format!(
            "label the Node {} with {}",
            plan.name,
            pairs.join(", ")
        ))
    }

    /// Fails if the join command could not apply the host's own settings.
    fn check_host_settings(&self, plan: &Plan) -> Result<(), Failure> {
        let endpoint = methods::through(&plan.endpoint);
        match endpoint.host_problem(&self.order.host.settings, &self.order.settings) {
            Some(problem) if plan.intent != Intent::Keep => Err(Failure::new(
                Code::TASK_UNSUPPORTED,
                problem.to_string(),
                "correct that setting in the job",
            )),
            _ => Ok(()),
        }
    }

    /// Returns the path of the runtime's socket, if the job gives one.
    fn given_socket(&self) -> Option<&'a str> {
        let endpoint = self.order.settings.runtime_endpoint.as_deref()?;
        Some(endpoint.trim_start_matches("unix://"))
    }
}
