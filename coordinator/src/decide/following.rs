//! What a task makes of the reports of its watch and its probe. A join and a monitor share this.

use muster_messages::call::{Report, Standing};
use muster_messages::check::Check;
use muster_messages::event::{Step, TaskState};
use muster_messages::host::NodeState;
use muster_messages::stage::{Csr, CsrState, Milestone, Purpose, Stage};
use muster_messages::watch::{Observation, Probed, Sighting};

use super::Caller;
use super::change::Change;
use super::trail::readiness;

impl Change<'_> {
    pub(super) fn start_following(&mut self) {
        (self.task.offered, self.task.trail.is_monitored) = (true, true);
        self.task.status.started.get_or_insert(self.now);
        if self.task.status.state != TaskState::Running {
            self.enter(
                TaskState::Running,
                None,
                &self
                    .situation()
                    .unwrap_or_else(|| "waiting for the machine".to_owned()),
            );
        }
    }

    pub(super) fn observe(&mut self, standing: Standing, observation: &Observation) {
        match observation {
            _ if !standing.is_live() => {}
            Observation::Seen(sighting) => self.see(sighting, standing == Standing::Verifying),
            Observation::Blind(cause) => {
                self.task.trail.sighting = None;
                self.say(&format!("the API server does not answer: {cause}"));
            }
            Observation::Refused(failure) if self.task.status.changed => {
                self.end((TaskState::Unknown, failure.clone()))
            }
            Observation::Refused(failure) => self.end((TaskState::Failed, failure.clone())),
        }
    }

    /// The site's part of a join is done.
    pub(super) fn verify(&mut self) {
        self.enter(
            TaskState::Verifying,
            Some(Step::Verify),
            &self
                .situation()
                .unwrap_or_else(|| "waiting for the Node".to_owned()),
        );
    }

    fn see(&mut self, sighting: &Sighting, may_succeed: bool) {
        let earlier = self.own_node().cloned();
        let before = self.task.trail.sighting.replace(sighting.clone());
        let (node, csrs) = (self.own_node().cloned(), sighting.csrs.as_deref());
        if let Some(earlier) =
            earlier.filter(|earlier| node.as_ref().is_none_or(|node| node.uid != earlier.uid))
        {
            self.lose(&earlier);
        }
        self.task.status.node = node
            .as_ref()
            .and_then(|node| node.name.parse().ok())
            .or(self.task.status.node.take());
        self.note_doubts();
        for milestone in self.task.trail.advance(csrs, node.as_ref(), may_succeed) {
            self.reach(milestone);
        }
        let is_served = is_served(csrs.unwrap_or_default());
        // The watch approves only once it hears that the task goes on.
        let is_approving = self.job.approves_csrs()
            && csrs
                .into_iter()
                .flatten()
                .any(|csr| csr.state == CsrState::Pending && csr.rule.is_none());
        match node.filter(|node| may_succeed && !is_approving && node.not_ready.is_none()) {
            Some(node) if is_served || node.is_edge || !self.job.awaits_serving(&self.task) => {
                self.succeed(&readiness(&node, csrs))
            }
            _ => match self.situation() {
                Some(situation) => self.say(&situation),
                None if before.is_none()
                    && self.task.status.message.starts_with("the API server") =>
                {
                    self.say("waiting for the Node")
                }
                None => {}
            },
        }
    }

    /// The Node was deleted, or has turned out to be another machine's.
    fn lose(&mut self, node: &NodeState) {
        self.task.trail.forget_node();
        let clues = &self.task.trail.clues;
        let probed = [
            (clues.has_kubelet, Stage::KubeletRunning),
            (clues.is_installing, Stage::AssistedAvailable),
        ];
        self.task.status.stage = probed
            .into_iter()
            .find_map(|(is_seen, stage)| is_seen.then_some(stage));
        self.say(&format!(
            "the Node {} is gone, or is not this machine's",
            node.name
        ));
    }

    fn succeed(&mut self, readiness: &Milestone) {
        let status = &mut self.task.status;
        status.message = match (self.task.trail.is_monitored, status.changed) {
            (true, _) => readiness.message.clone(),
            (false, true) => format!("joined; {}", readiness.message),
            (false, false) => format!("already joined; {}", readiness.message),
        };
        status.step = Some(Step::Verify).filter(|_| !self.task.trail.is_monitored);
        self.finish(TaskState::Succeeded);
    }

    /// For a join, only a Node with the machine id that the site read.
    fn own_node(&self) -> Option<&NodeState> {
        let node = self.task.trail.sighting.as_ref()?.node.as_ref()?;
        self.task
            .watch
            .as_ref()
            .is_none_or(|watch| node.is_of(&watch.machine.machine_id))
            .then_some(node)
    }

    fn situation(&self) -> Option<String> {
        match self.own_node()? {
            NodeState {
                not_ready: Some(reason),
                ..
            } => Some(format!("the Node is not Ready: {reason}")),
            _ => self
                .job
                .awaits_serving(&self.task)
                .then(|| "the Node is Ready; waiting for its serving certificate".to_owned()),
        }
    }

    /// While a site is at work, the task's message is the site's.
    fn say(&mut self, message: &str) {
        let (state, step) = (self.task.status.state, self.task.status.step);
        if state == TaskState::Verifying
            || (self.task.trail.is_monitored && state == TaskState::Running)
        {
            self.enter(state, step, message);
        }
    }

    fn reach(&mut self, milestone: Milestone) {
        let status = &mut self.task.status;
        status.stage = status
            .stage
            .max(Some(milestone.stage).filter(|stage| stage.is_progress()));
        if self.task.trail.is_monitored && status.state == TaskState::Running {
            status.message.clone_from(&milestone.message);
        }
        self.emit(false, Some(milestone));
    }

    fn note_doubts(&mut self) {
        let trail = &self.task.trail;
        if !trail.is_monitored {
            return;
        }
        let doubts: Vec<Check> = trail
            .sighting
            .iter()
            .flat_map(|seen| &seen.doubts)
            .chain(&trail.clues.doubts)
            .cloned()
            .collect();
        let known = std::mem::replace(&mut self.task.status.checks, doubts.clone());
        doubts
            .iter()
            .filter(|doubt| !known.contains(doubt))
            .for_each(|doubt| self.say(&doubt.message));
    }

    pub(super) fn probed(&mut self, caller: &Caller, report: &Report) {
        match report {
            Report::Listen => self.task.trail.listener.clone_from(&caller.holder),
            Report::Failed(failure) => self.end((TaskState::Failed, failure.clone())),
            Report::Probed(probed) => self.take_clues(probed),
            _ => {}
        }
    }

    fn take_clues(&mut self, Probed { clues, notes }: &Probed) {
        let before = std::mem::replace(&mut self.task.trail.clues, clues.clone());
        if clues.is_installing && !before.is_installing {
            self.reach(Milestone::new(
                Stage::AssistedAvailable,
                "the assisted service is available",
            ));
        }
        // A report that is repeated has the same memory, and a site has no say in the other stages.
        let is_new = |note: &&Milestone| {
            clues.memory != before.memory
                && matches!(note.stage, Stage::AssistedInfo | Stage::AssistedWarning)
        };
        notes
            .iter()
            .filter(is_new)
            .for_each(|note| self.reach(note.clone()));
        if clues.has_kubelet && !before.has_kubelet {
            self.reach(Milestone::new(
                Stage::KubeletRunning,
                "the kubelet is running",
            ));
        }
        self.note_doubts();
    }
}

/// An older certificate says nothing of a kubelet that has since asked for another.
fn is_served(csrs: &[Csr]) -> bool {
    let serving = || csrs.iter().filter(|csr| csr.purpose == Purpose::Serving);
    let latest = serving().map(|csr| csr.created).max();
    serving().any(|csr| Some(csr.created) == latest && csr.state == CsrState::Issued)
}
