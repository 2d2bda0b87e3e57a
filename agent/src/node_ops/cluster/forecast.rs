//! What would keep a task from draining or deleting a Node.

use std::time::Duration;

use jiff::Timestamp;
use muster_cluster::drain::{DrainablePod, Shortfall, Termination};
use muster_cluster::nodes::NodeSummary;
use muster_messages::check::Check;
use muster_messages::cluster_op::Holdup;
use muster_messages::failure::{Code, name_in_command};
use muster_messages::value::Period;

use super::holdup::{self, Eviction, Kubelet};

/// The finalizers that Kubernetes itself removes from a pod as soon as it has stopped.
const PROMPT_FINALIZERS: [&str; 2] = ["batch.kubernetes.io/job-tracking", "foregroundDeletion"];

/// What a simulated round of evictions has found.
pub(super) struct Forecast<'a> {
    pub(super) evictions: &'a [Eviction],
    /// `None` if the budgets can't be read.
    pub(super) shortfalls: Option<Vec<Shortfall>>,
    pub(super) kubelet: Kubelet,
    pub(super) timeout: Period,
    pub(super) now: Timestamp,
}

impl Forecast<'_> {
    /// Returns the checks of the drain. Each kind of problem is shown for its first pod or budget.
    pub(super) fn checks(&self) -> Vec<Check> {
        if let Some(blocked) = self.evictions.iter().find_map(|it| self.blocked_by(it)) {
            return vec![blocked];
        }

        let mut checks = vec![self.budgets()];
        if self.kubelet == Kubelet::Ready {
            let pods = || self.evictions.iter().map(|eviction| &eviction.pod);
            let slowest = pods().max_by_key(|pod| self.time_to_stop(pod));
            checks.extend(slowest.and_then(|pod| self.long_grace_period(pod)));
            checks.extend(pods().find_map(pod_finalizer));
        }
        checks
    }

    /// Returns whether what blocks the drain may pass by itself, as when another Node's pods are
    /// being replaced. Without the permission to read budgets, that is assumed.
    pub(super) fn may_clear(&self) -> bool {
        let shortfalls = self.shortfalls.as_ref();
        shortfalls.is_none_or(|all| !all.is_empty() && all.iter().all(|it| it.is_degraded))
    }

    /// Fails for a pod whose eviction is refused, or that is stuck already.
    fn blocked_by(&self, eviction: &Eviction) -> Option<Check> {
        let pod = &eviction.pod;
        let remaining = eviction.remaining(self.kubelet, self.now)?;

        let is_blocked = match remaining.holdup {
            Holdup::Denied | Holdup::Refused => true,
            Holdup::Stuck if pod.termination() == Termination::Stopped => {
                pod.is_stopping && !slow_finalizers(pod).is_empty()
            }
            Holdup::Stuck => true,
            _ => false,
        };
        is_blocked.then(|| Check::failed(Code::DRAIN_BLOCKED, remaining.cause, remaining.fix))
    }

    fn budgets(&self) -> Check {
        let Some(shortfalls) = &self.shortfalls else {
            let message = "the disruption budgets allow each eviction on its own";
            return Check::passed(Code::DRAIN_BLOCKED, message);
        };
        let Some(worst) = shortfalls.iter().min_by_key(|it| it.may_recover) else {
            let message = "the disruption budgets allow all evictions";
            return Check::passed(Code::DRAIN_BLOCKED, message);
        };

        let problem = format!(
            "the disruption budget {}/{} allows {} of the {} evictions",
            worst.namespace, worst.budget, worst.allowed, worst.needed
        );
        let fix = format!(
            "make room for the pods on other nodes, or relax the budget with `kubectl -n {} edit \
             pdb {}`",
            worst.namespace,
            name_in_command(&worst.budget)
        );
        if worst.may_recover {
            let message = format!("{problem}, so the rest wait until replacements are Ready");
            Check::warning(Code::DRAIN_BLOCKED, message, fix)
        } else {
            let message = format!("{problem}, and the pods would not be replaced on any Node");
            Check::failed(Code::DRAIN_BLOCKED, message, fix)
        }
    }

    fn time_to_stop(&self, pod: &DrainablePod) -> Duration {
        match pod.termination() {
            Termination::NotStarted => pod.grace_period(),
            Termination::Due(due) => due.duration_since(self.now).try_into().unwrap_or_default(),
            _ => Duration::ZERO,
        }
    }

    /// Warns of a pod that may outlast the drain. Most pods stop long before their time is up.
    fn long_grace_period(&self, pod: &DrainablePod) -> Option<Check> {
        if self.time_to_stop(pod) <= self.timeout.duration() {
            return None;
        }
        let grace = pod.grace_period();
        let message = format!(
            "the pod {pod} has a grace period of {}s, and the drain waits only {}",
            grace.as_secs(),
            self.timeout
        );
        let fix = holdup::allow_time(grace);
        Some(Check::warning(Code::DRAIN_BLOCKED, message, fix))
    }
}

fn slow_finalizers(pod: &DrainablePod) -> Vec<&str> {
    let finalizers = pod.finalizers().iter().map(String::as_str);
    finalizers
        .filter(|finalizer| !PROMPT_FINALIZERS.contains(finalizer))
        .collect()
}

fn pod_finalizer(pod: &DrainablePod) -> Option<Check> {
    let finalizers = slow_finalizers(pod).join(", ");
    if finalizers.is_empty() {
        return None;
    }
    let message = format!("the pod {pod} will stay until the finalizer {finalizers} is removed");
    let fix = holdup::release_pod(pod);
    Some(Check::warning(Code::DRAIN_BLOCKED, message, fix))
}

/// Warns of a finalizer on a Node that is to be deleted, and fails if it keeps the Node already.
pub(super) fn node_finalizer(node: &NodeSummary) -> Option<Check> {
    let finalizers = node.detail.finalizers.join(", ");
    if finalizers.is_empty() {
        return None;
    }

    let message = format!("the Node will stay until the finalizer {finalizers} is removed");
    let fix = holdup::release(&format!("kubectl patch node {}", node.name));
    Some(if node.detail.is_being_deleted {
        Check::failed(Code::NODE_NOT_DELETED, message, fix)
    } else {
        Check::warning(Code::NODE_NOT_DELETED, message, fix)
    })
}
