//! The part of a task's state machine that handles reports from its watch and its probe.
//!
//! The watch is the cluster agent following a machine's Node and CSRs, for a join or a monitor.
//! The probe is a site agent connecting to a monitored machine.

use std::mem;

use muster_messages::call::{AttemptStatus, Report};
use muster_messages::event::{Step, TaskState};
use muster_messages::failure::{Code, Failure};
use muster_messages::host::NodeState;
use muster_messages::stage::{Csr, CsrState, Milestone, Purpose, Stage};
use muster_messages::watch::{NodeObservation, Observation, Probed};

use super::failure::Ending;
use super::milestones::ready_milestone;
use super::task::AgentCaller;
use super::transition::{EventKind, Transition};

const WAITING_FOR_NODE: &str = "waiting for the Node";

/// The watch.
impl Transition<'_> {
    /// Starts a task that no agent claims, and that only its watch can end.
    pub(super) fn start_monitoring(&mut self) {
        self.task.offered = true;
        self.task.observed_mut().is_monitored = true;
        self.task.status.started.get_or_insert(self.now);

        if self.task.status.state != TaskState::Running {
            let progress = self.node_progress();
            let message = progress.as_deref().unwrap_or("waiting for the machine");
            self.enter(TaskState::Running, None, message);
        }
    }

    /// Hands a join over to its watch, once the site agent's part is done.
    pub(super) fn start_verifying(&mut self) {
        let progress = self.node_progress();
        let message = progress.as_deref().unwrap_or(WAITING_FOR_NODE);
        self.enter(TaskState::Verifying, Some(Step::Verify), message);
    }

    pub(super) fn observe(&mut self, caller: &AgentCaller, observation: &Observation) {
        let status = self.task.status_for(caller);
        if !caller.is_watch() || !status.is_live() {
            return;
        }

        match observation {
            Observation::Seen(seen) => self.see(seen, status == AttemptStatus::Verifying),
            Observation::Blind(cause) => self.show_outage(cause),
            Observation::Refused(failure) => self.end_on_refusal(failure),
        }
    }

    /// Ends a task whose watch can't go on. If the host has been changed, the outcome is known
    /// only if the watch has seen the Node, as it has when it can't label it.
    fn end_on_refusal(&mut self, failure: &Failure) {
        let has_seen_node = failure.code == Code::NODE_LABELS;
        if self.task.status.changed && !has_seen_node {
            self.fail(Ending::unknown(failure.clone()));
        } else {
            self.fail(Ending::failed(failure.clone()));
        }
    }

    fn show_outage(&mut self, cause: &str) {
        self.task.observed_mut().latest = None;
        self.set_message(&format!("the API server is not responding: {cause}"));
        self.task.observed_mut().shows_outage |= self.is_shown_by_watch();
    }

    /// Takes in the machine's Node and CSRs. A Ready Node ends the task only if `may_succeed`.
    fn see(&mut self, seen: &NodeObservation, may_succeed: bool) {
        let previous_node = self.own_node().cloned();
        let follows_gap = self
            .task
            .observed_mut()
            .latest
            .replace(seen.clone().into())
            .is_none();
        let node = self.own_node().cloned();
        let csrs = seen.csrs.as_deref();

        if let Some(previous) = previous_node
            && node.as_ref().is_none_or(|node| node.uid != previous.uid)
        {
            self.lose_node(&previous);
        }
        if let Some(name) = node.as_ref().and_then(|node| node.name.parse().ok()) {
            self.task.status.node = Some(name);
        }
        self.update_warnings();

        let observed = &mut self.task.observed_mut();
        for milestone in observed.new_milestones(csrs, node.as_ref(), may_succeed) {
            self.reach(milestone);
        }

        // A join that is verifying and has no news of its Node shows either the outage or
        // `WAITING_FOR_NODE`. A monitor may also show what its probe has found.
        let observed = &self.task.observed;
        let may_show_outage = follows_gap && (observed.shows_outage || !observed.is_monitored);

        if let Some(node) = &node
            && may_succeed
            && self.is_complete(node, csrs.unwrap_or_default())
        {
            self.succeed(ready_milestone(node, csrs));
        } else if let Some(progress) = self.node_progress() {
            self.set_message(&progress);
        } else if may_show_outage {
            self.set_message(WAITING_FOR_NODE);
        }
    }

    /// Returns whether a Node has got as far as the job wants it to.
    fn is_complete(&self, node: &NodeState, csrs: &[Csr]) -> bool {
        // The watch approves a CSR only once it hears that the task goes on.
        let is_approvable = |csr: &Csr| csr.state == CsrState::Pending && csr.rule.is_none();
        let has_csr_to_approve = self.job.approves_csrs() && csrs.iter().any(is_approvable);

        let lacks_certificate =
            self.job.awaits_serving(&self.task) && !node.is_edge && !has_serving_certificate(csrs);
        node.not_ready.is_none() && !has_csr_to_approve && !lacks_certificate
    }

    /// Forgets a Node that was deleted, or that has turned out to be another machine's.
    fn lose_node(&mut self, node: &NodeState) {
        self.task.observed_mut().forget_node_milestones();

        let findings = &self.task.observed.findings;
        self.task.status.stage = if findings.has_kubelet {
            Some(Stage::KubeletRunning)
        } else if findings.is_installing {
            Some(Stage::AssistedAvailable)
        } else {
            None
        };

        let name = &node.name;
        self.set_message(&format!(
            "the Node {name} was deleted, or belongs to another machine"
        ));
    }

    fn succeed(&mut self, ready: Milestone) {
        if self.task.observed.is_monitored {
            self.task.status.step = None;
            self.finish(TaskState::Succeeded, ready.message);
            return;
        }

        let result = if self.task.status.changed {
            "joined"
        } else {
            "already joined"
        };
        self.task.status.step = Some(Step::Verify);
        self.finish(TaskState::Succeeded, format!("{result}; {}", ready.message));
    }

    /// Returns the machine's Node. For a join, it must report the machine id that the site read.
    fn own_node(&self) -> Option<&NodeState> {
        let node = self.task.observed.latest.as_ref()?.node.as_ref()?;
        match &self.task.watch {
            Some(watch) if !node.is_of(&watch.machine.machine_id) => None,
            _ => Some(node),
        }
    }

    /// Describes what the machine's Node still lacks. Returns `None` if there is no such Node, or
    /// if it lacks nothing.
    fn node_progress(&self) -> Option<String> {
        if let Some(reason) = &self.own_node()?.not_ready {
            Some(format!("the Node is not Ready: {reason}"))
        } else if self.job.awaits_serving(&self.task) {
            Some("the Node is Ready; waiting for its serving certificate".to_owned())
        } else {
            None
        }
    }
}

/// The probe.
impl Transition<'_> {
    pub(super) fn handle_probe_report(&mut self, caller: &AgentCaller, report: &Report) {
        match report {
            Report::Listen => self.task.observed_mut().listener.clone_from(&caller.holder),
            Report::Failed(failure) => self.fail(Ending::failed(failure.clone())),
            Report::Probed(probed) => self.update_findings(probed),
            _ => {}
        }
    }

    fn update_findings(&mut self, probed: &Probed) {
        let findings = &probed.clues;
        let previous = mem::replace(&mut self.task.observed_mut().findings, findings.clone());

        if findings.is_installing && !previous.is_installing {
            let message = "the assisted service is available";
            self.reach(Milestone::new(Stage::AssistedAvailable, message));
        }

        // A repeated report has the same memory, and its notes are not announced again.
        if findings.memory != previous.memory {
            for note in &probed.notes {
                // A site may report only these stages.
                if matches!(note.stage, Stage::AssistedInfo | Stage::AssistedWarning) {
                    self.reach(note.clone());
                }
            }
        }

        if findings.has_kubelet && !previous.has_kubelet {
            let message = "the kubelet is running";
            self.reach(Milestone::new(Stage::KubeletRunning, message));
        }
        self.update_warnings();
    }
}

/// What users see of both.
impl Transition<'_> {
    /// Returns whether the watch may set the task's message. While a site agent works on the host,
    /// the message is that agent's.
    fn is_shown_by_watch(&self) -> bool {
        self.task.status.state == TaskState::Verifying || self.is_running_monitor()
    }

    fn is_running_monitor(&self) -> bool {
        self.task.observed.is_monitored && self.task.status.state == TaskState::Running
    }

    fn set_message(&mut self, message: &str) {
        if self.is_shown_by_watch() {
            self.enter(self.task.status.state, self.task.status.step, message);
        }
    }

    /// Announces a milestone, and advances the task's stage if the milestone is progress.
    fn reach(&mut self, milestone: Milestone) {
        if milestone.stage.is_progress() {
            self.task.status.stage = self.task.status.stage.max(Some(milestone.stage));
        }
        if self.is_running_monitor() {
            self.replace_message(milestone.message.clone());
        }
        self.emit(EventKind::Reached(milestone));
    }

    /// Makes the warnings of the watch and the probe a monitor's checks, and announces new ones.
    fn update_warnings(&mut self) {
        if !self.task.observed.is_monitored {
            return;
        }

        let warnings = self.task.observed.warnings();
        let previous = mem::replace(&mut self.task.status.checks, warnings.clone());
        for warning in &warnings {
            if !previous.contains(warning) {
                self.set_message(&warning.message);
            }
        }
    }
}

/// Returns whether the kubelet's latest serving CSR is issued. An older certificate says nothing
/// about a kubelet that has since asked for another.
fn has_serving_certificate(csrs: &[Csr]) -> bool {
    let serving = || csrs.iter().filter(|csr| csr.purpose == Purpose::Serving);
    let latest = serving().map(|csr| csr.created).max();
    serving().any(|csr| Some(csr.created) == latest && csr.state == CsrState::Issued)
}
