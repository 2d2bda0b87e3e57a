//! The cluster agent's watch on one machine. Only a watch can report that a machine has joined.
//!
//! It reports each change of the machine's Node and CSRs, approves the CSRs that pass the rules,
//! sets the job's labels, and has a join's bootstrap tokens deleted.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use muster_cluster::Error;
use muster_cluster::csr::Request;
use muster_cluster::node_cache::{Gap, Reader};
use muster_cluster::nodes::NodeSummary;
use muster_messages::call::{AttemptStatus, CallBody};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::task::{Task, Work};
use muster_messages::watch::{Observation, ProbeFindings, Subject, WatchOrder};
use tokio::time::Instant;

use super::assessment::Assessment;
use super::matching::{Match, Search};
use crate::duties::csr;
use crate::methods::bootstrap_token;
use crate::roles::cluster::{ClusterContext, ClusterRegistry, cluster_failure};
use crate::runtime::CoordinatorClient;
use crate::runtime::pull::Ack;

/// How soon a watch is delivered again after a problem with the cluster.
const REDELIVER_AFTER: Duration = Duration::from_secs(5);

/// How long a Node that is older than the job is ignored.
///
/// It gives the site's probe time to find that the machine is still being installed, in which case
/// the Node is an earlier machine's.
const PROBE_GRACE: Duration = Duration::from_secs(3);

/// Watches a machine until its task ends, and then deletes the task's bootstrap tokens.
pub(crate) async fn watch(clusters: &ClusterRegistry, task: &Task, order: &WatchOrder) -> Ack {
    let cluster = match clusters.for_task(task).await {
        Ok(cluster) => cluster,
        Err(failure) => {
            tracing::warn!("refused a task: {}", failure.message);
            return if has_expired(task) {
                Ack::Done
            } else {
                Ack::Redeliver(REDELIVER_AFTER)
            };
        }
    };
    let mut watch = Watch::new(&cluster, task, order);

    if !has_expired(task) {
        // A monitor may last for hours, so an agent that is shutting down does not wait for it.
        let shutdown = if watch.is_join() {
            &cluster.agent.stopping
        } else {
            &cluster.agent.draining
        };
        let ended = shutdown.run_until_cancelled(Box::pin(watch.follow())).await;
        if ended.is_none() {
            return Ack::Redeliver(Duration::ZERO);
        }
    }

    match watch.delete_tokens().await {
        Ok(()) | Err(Error::Forbidden { .. }) => Ack::Done,
        Err(_) => Ack::Redeliver(REDELIVER_AFTER),
    }
}

fn has_expired(task: &Task) -> bool {
    task.expires <= Timestamp::now()
}

struct Watch<'a> {
    cluster: &'a ClusterContext,
    task: &'a Task,
    order: &'a WatchOrder,
    coordinator: CoordinatorClient,
    cache: Reader,
    /// Whether the tokens were deleted when the Node turned Ready.
    deleted_tokens_early: bool,
}

impl<'a> Watch<'a> {
    fn new(cluster: &'a ClusterContext, task: &'a Task, order: &'a WatchOrder) -> Self {
        Self {
            cluster,
            task,
            order,
            coordinator: cluster.coordinator(&task.attempt),
            cache: cluster.cache.reader(),
            deleted_tokens_early: false,
        }
    }

    /// Returns whether this is the watch of a join, and not that of a monitor.
    fn is_join(&self) -> bool {
        matches!(self.order.subject, Subject::Probed { .. })
    }

    /// Reports each change of the machine, until the task ends.
    async fn follow(&mut self) {
        let first = CallBody::Await(AttemptStatus::Working, None);
        let answer = self.coordinator.call(first).await;
        let mut status = answer.standing;
        let mut findings = answer.clues;

        let mut last_sent = None;
        let grace_ends = Instant::now() + PROBE_GRACE;
        while status.is_live() {
            let is_in_grace = Instant::now() < grace_ends;
            if let Some(assessment) = self.assess(&findings, is_in_grace).await {
                // Approval always follows a report, whose answer shows that the task is still live.
                if !assessment.approvable.is_empty()
                    || is_news(&assessment.observation, last_sent.as_ref())
                {
                    last_sent = Some(assessment.observation.clone());
                    status = self.send(assessment.observation).await;
                }
                if status.is_live() {
                    status = self.approve(&assessment.approvable).await.unwrap_or(status);
                }
            }
            if !status.is_live() {
                return;
            }

            let task_changed = CallBody::Await(status, Some(Box::new(findings.clone())));
            tokio::select! {
                biased;
                () = self.cache.changed() => {}
                () = tokio::time::sleep_until(grace_ends), if is_in_grace => {}
                answer = self.coordinator.call(task_changed) => {
                    status = answer.standing;
                    findings = answer.clues;
                    // A Ready Node ends a join only once the site has handed the task over, so the
                    // same observation may count now that did not before.
                    if self.is_join() {
                        last_sent = None;
                    }
                }
            }
        }
    }

    /// Reads the machine's Node and CSRs. Returns `None` if there is nothing to report yet.
    async fn assess(&mut self, findings: &ProbeFindings, is_in_grace: bool) -> Option<Assessment> {
        let search = Search {
            subject: &self.order.subject,
            findings,
            since: self.order.since,
        };
        let read = self.cache.read(|view| {
            let csr_refusal = view.csr_refusal().map(str::to_owned);
            (search.in_view(view), csr_refusal)
        });

        let (mut found, csr_refusal) = match read {
            Ok(read) => read,
            Err(Gap::Listing) => return None,
            Err(Gap::Outage(cause)) => return Some(Observation::Blind(cause).into()),
            Err(Gap::Forbidden(reason)) => return Some(forbidden("watch Nodes", reason).into()),
        };
        if self.order.needs_csrs
            && let Some(reason) = csr_refusal
        {
            return Some(forbidden("watch CSRs", reason).into());
        }

        if self.is_join() {
            self.confirm_ready(&mut found).await.ok()?;
        } else if is_in_grace
            && found
                .node
                .as_ref()
                .is_some_and(|node| search.predates_job(node))
        {
            return None;
        }

        if let Some(node) = found.ready_node()
            && let Err(problem) = self.label(node).await
        {
            return Some(problem.into());
        }
        Some(Assessment::of(self.task, self.order, found, csr_refusal))
    }

    /// Reads a Ready Node again from the API server, since the cache may be stale.
    ///
    /// If it really is Ready, the tokens are deleted, so that none outlives the report of success.
    async fn confirm_ready(&mut self, found: &mut Match) -> Result<(), Error> {
        let Some(cached) = found.ready_node() else {
            return Ok(());
        };
        let current = self.cluster.api.node(&cached.name).await;
        found.node = current.inspect_err(log_warning)?;

        if found.ready_node().is_some() && !self.deleted_tokens_early {
            // After a failure, the end of the watch tries again.
            self.deleted_tokens_early = self.delete_tokens().await.is_ok();
        }
        Ok(())
    }

    /// Sets the task's labels, if `node` is its machine's. The error is what to report instead.
    async fn label(&self, node: &NodeSummary) -> Result<(), Observation> {
        let Work::WatchAndLabel { labels, .. } = &self.task.work else {
            return Ok(());
        };
        if let Subject::Probed { machine_id, .. } = &self.order.subject
            && node.machine_id != *machine_id
        {
            return Ok(());
        }

        let labels = labels
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()));
        let labels = labels.collect();
        let api = &self.cluster.api;
        match api.retry(|| api.label_node(node, &labels)).await {
            Ok(()) => Ok(()),
            Err(error) if error.is_transient() => Err(Observation::Blind(describe(&error))),
            Err(error) => Err(Observation::Refused(unlabeled(node, &labels, &error))),
        }
    }

    /// Deletes the bootstrap tokens of this attempt and of earlier ones, if the task mints any.
    async fn delete_tokens(&self) -> Result<(), Error> {
        if !self.order.tokens {
            return Ok(());
        }
        bootstrap_token::delete_up_to(&self.cluster.api, &self.task.attempt)
            .await
            .inspect_err(log_warning)
    }

    /// Approves requests. If the agent may not, reports that and returns the task's new status.
    ///
    /// After any other error, the request is tried again at the next change.
    async fn approve(&self, requests: &[Request]) -> Option<AttemptStatus> {
        for request in requests {
            match csr::approve(&self.cluster.api, request).await {
                Ok(_) => {}
                Err(error @ Error::Forbidden { .. }) => {
                    let refusal = Observation::Refused(cluster_failure(error));
                    return Some(self.send(refusal).await);
                }
                Err(error) => log_warning(&error),
            }
        }
        None
    }

    /// Reports an observation, and returns the task's status after it.
    async fn send(&self, observation: Observation) -> AttemptStatus {
        let answer = self.coordinator.call(CallBody::Observe(observation)).await;
        answer.standing
    }
}

/// Returns whether `observation` adds to the last one. An outage is reported only once.
fn is_news(observation: &Observation, last_sent: Option<&Observation>) -> bool {
    match (observation, last_sent) {
        (Observation::Blind(_), Some(Observation::Blind(_))) => false,
        _ => last_sent != Some(observation),
    }
}

/// Explains why a Ready Node lacks its labels.
fn unlabeled(node: &NodeSummary, labels: &BTreeMap<String, String>, error: &Error) -> Failure {
    let name = &node.name;
    let pairs: Vec<_> = labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let remedy = match error {
        Error::Forbidden { .. } => {
            "grant patch on nodes to the kubeconfig's user (RBAC; features.labelNodes in the Helm \
             chart)"
        }
        _ => "fix the error that the API server reported",
    };

    Failure::new(
        Code::NODE_LABELS,
        format!(
            "the Node {name} is Ready, but its labels could not be set: {}",
            describe(error)
        ),
        format!(
            "{remedy} and run the job again, or run `kubectl label node {name} --overwrite {}`",
            pairs.join(" ")
        ),
    )
}

fn forbidden(operation: &str, reason: String) -> Observation {
    let operation = operation.to_owned();
    Observation::Refused(cluster_failure(Error::Forbidden { operation, reason }))
}

fn log_warning(error: &Error) {
    tracing::warn!("{}", describe(error));
}
