//! Decides from a series of observations whether a changed node works. It does no I/O.
//!
//! A Node stays Ready for most of a minute after its kubelet has died. So the service on the host
//! counts as much as the Node does.

use std::time::Duration;

use jiff::Timestamp;
use muster_messages::cluster_op::NodeHealth;
use muster_messages::host::NodeState;

use crate::host::{BootId, Reply};

/// A service that has run for this long is not in a crash loop.
const SETTLED_AFTER: Duration = Duration::from_secs(10);
/// This is three starts, at the `RestartSec=10` of the kubelet's and edgecore's units.
const CRASH_LOOP_AFTER: Duration = Duration::from_secs(22);

/// What a Node must report once its change has worked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expectation {
    /// Its `kubeletVersion` is this, or ends in `-kubeedge-` and this.
    pub(crate) version: Option<String>,
    /// The boot that the change has begun.
    pub(crate) boot: Option<BootId>,
}

/// One look at a node.
pub(super) struct Observation {
    pub(super) node: Option<NodeHealth>,
    pub(super) service: ServiceRun,
}

/// The latest run of the kubelet or of edgecore, as `service.sh` reports it.
#[derive(Clone, Debug)]
pub(super) struct ServiceRun {
    boot: BootId,
    is_running: bool,
    /// When it began, since the boot. This tells one run from the next.
    start: Duration,
    uptime: Duration,
    /// The host's clock.
    now: Timestamp,
}

impl ServiceRun {
    pub(super) fn read(reply: &Reply) -> Self {
        let start = reply.text("ExecMainStartTimestampMonotonic").parse();
        let uptime = reply.text("uptime");
        let uptime = uptime.split(' ').next().and_then(|it| it.parse().ok());
        let uptime = uptime.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let now = reply.text("now").parse().ok();
        let now = now.and_then(|seconds| Timestamp::from_second(seconds).ok());

        Self {
            boot: BootId::read(reply),
            is_running: reply.get("SubState") == Some("running"),
            start: Duration::from_micros(start.unwrap_or_default()),
            uptime: uptime.unwrap_or_default(),
            now: now.unwrap_or_default(),
        }
    }

    /// Returns whether it runs, and has not just started.
    pub(super) fn is_settled(&self) -> bool {
        self.is_running && self.age() >= SETTLED_AFTER
    }

    fn age(&self) -> Duration {
        self.uptime.saturating_sub(self.start)
    }

    /// Returns when it began, by the host's clock.
    fn started(&self) -> Timestamp {
        self.now.saturating_sub(self.age()).unwrap_or(self.now)
    }
}

/// What an observation shows. Each text says what is wrong.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Healthy,
    Waiting(String),
    /// Waiting longer would not help.
    Failed(String),
}

/// Judges the observations of one node, in order.
pub(super) struct Judge {
    before: NodeState,
    service: &'static str,
    expected: Expectation,
    /// The run in the last observation, and the Lease's time when that run was first seen.
    run: Option<(ServiceRun, Option<Timestamp>)>,
    /// When the service was first seen down, since it last ran steadily.
    down_since: Option<Duration>,
}

impl Judge {
    pub(super) fn new(before: &NodeState, service: &'static str, expected: &Expectation) -> Self {
        Self {
            before: before.clone(),
            service,
            expected: expected.clone(),
            run: None,
            down_since: None,
        }
    }

    /// Judges a node that has not been healthy yet, `elapsed` after its change.
    pub(super) fn decide(&mut self, seen: &Observation, elapsed: Duration) -> Verdict {
        let service = self.service;
        let Some(node) = seen.node.as_ref().filter(|it| self.is_same_node(it)) else {
            let problem = "the Node was deleted, or now belongs to another machine";
            return Verdict::Failed(problem.to_owned());
        };
        if self.has_rebooted(&seen.service) {
            return Verdict::Failed("the host rebooted unexpectedly".to_owned());
        }

        let is_down = !seen.service.is_running || self.has_restarted(&seen.service);
        if self.is_crash_loop(is_down, &seen.service, elapsed) {
            return Verdict::Failed(format!("the {service} keeps stopping"));
        }

        if self.run.is_none() || is_down {
            self.run = Some((seen.service.clone(), node.lease_renewed));
        }
        match self.problem(node, &seen.service) {
            Some(problem) => Verdict::Waiting(problem),
            None => Verdict::Healthy,
        }
    }

    /// Returns what has gone wrong with a node that has been healthy, if anything has.
    pub(super) fn relapse(&mut self, seen: &Observation) -> Option<String> {
        let has_stopped = !seen.service.is_running || self.has_restarted(&seen.service);
        match self.decide(seen, Duration::ZERO) {
            Verdict::Failed(problem) => Some(problem),
            _ if has_stopped => Some(format!("the {} started, and then stopped", self.service)),
            Verdict::Waiting(problem) => Some(format!("the node did not stay healthy: {problem}")),
            Verdict::Healthy => None,
        }
    }

    fn is_same_node(&self, node: &NodeHealth) -> bool {
        node.state.uid == self.before.uid && node.state.machine_id == self.before.machine_id
    }

    fn has_rebooted(&self, run: &ServiceRun) -> bool {
        let last_seen = self.run.as_ref().map(|(last, _)| &last.boot);
        let boot = self.expected.boot.as_ref().or(last_seen);
        boot.is_some_and(|boot| *boot != run.boot)
    }

    fn has_restarted(&self, run: &ServiceRun) -> bool {
        let last_seen = self.run.as_ref();
        last_seen.is_some_and(|(last, _)| last.start != run.start)
    }

    fn is_crash_loop(&mut self, is_down: bool, run: &ServiceRun, elapsed: Duration) -> bool {
        // After a boot, a kubelet exits until its container runtime is up, however long that takes.
        if self.expected.boot.is_some() || run.is_settled() {
            self.down_since = None;
            return false;
        }
        is_down && elapsed >= *self.down_since.get_or_insert(elapsed) + CRASH_LOOP_AFTER
    }

    /// Returns the first thing that keeps the node from being healthy.
    fn problem(&self, node: &NodeHealth, run: &ServiceRun) -> Option<String> {
        let reported = &node.kubelet_version;
        let is_reported = |version: &String| {
            reported == version || reported.ends_with(&format!("-kubeedge-{version}"))
        };

        if !run.is_running {
            Some(format!("the {} is not running", self.service))
        } else if !self.expected.version.as_ref().is_none_or(is_reported) {
            Some(format!("the Node still reports {reported}"))
        } else if self.expected.boot.is_some() && node.boot_id != run.boot.as_str() {
            Some("the Node has not reported since the reboot".to_owned())
        } else if let Some(reason) = &node.state.not_ready {
            Some(format!("the Node is not Ready: {reason}"))
        } else if !self.is_lease_renewed(node, run) {
            Some(format!("the {} has not renewed its Lease", self.service))
        } else {
            None
        }
    }

    /// Returns whether this run has renewed the Lease. An old edgecore keeps none.
    fn is_lease_renewed(&self, node: &NodeHealth, run: &ServiceRun) -> bool {
        let first_seen = self.run.as_ref().and_then(|(_, lease)| *lease);
        node.lease_renewed
            .is_none_or(|renewed| renewed >= run.started() || Some(renewed) != first_seen)
    }
}

#[cfg(test)]
mod tests;
