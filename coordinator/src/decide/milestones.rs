//! Turns the observed state of a machine into the milestones that it has passed.
//!
//! A watch can miss a state, so each stage is inferred from any later one: an issued CSR was once
//! pending, and then approved.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use muster_messages::check::Check;
use muster_messages::host::NodeState;
use muster_messages::stage::{Csr, CsrState, Milestone, Purpose, Stage};
use muster_messages::watch::{NodeObservation, ProbeFindings};
use serde::{Deserialize, Serialize};

/// All that has been observed of a task's machine. The names of its fields are part of the
/// storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Observed {
    /// Whether the task only follows the machine, and has no claim.
    pub(crate) is_monitored: bool,
    /// The watch's last report. It is `None` before the first, and during an API server outage.
    #[serde(rename = "sighting")]
    pub(crate) latest: Option<Box<NodeObservation>>,
    /// What the probe has found.
    #[serde(rename = "clues")]
    pub(crate) findings: ProbeFindings,
    /// The public key of a probe that wants an answer from the cluster agent.
    pub(crate) listener: Option<String>,
    announced: BTreeSet<MilestoneKey>,
    /// Whether the task's message is about an API server outage, and must go when that ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) shows_outage: bool,
}

impl Observed {
    /// Returns the value of a task that has observed nothing, which all such tasks share.
    pub(super) fn nothing() -> Arc<Self> {
        static NOTHING: LazyLock<Arc<Observed>> = LazyLock::new(Arc::default);
        NOTHING.clone()
    }

    /// Returns the warnings of the watch and of the probe.
    pub(super) fn warnings(&self) -> Vec<Check> {
        let of_watch = self.latest.iter().flat_map(|seen| &seen.doubts);
        of_watch.chain(&self.findings.doubts).cloned().collect()
    }

    /// Forgets which of the Node's milestones were announced, so that another Node's will be.
    pub(super) fn forget_node_milestones(&mut self) {
        self.announced.retain(|key| key.csr.is_some());
    }

    /// Returns the milestones that have not been announced, and marks them as announced.
    ///
    /// `node` is the machine's own Node. It counts as Ready only if `may_be_ready`.
    pub(super) fn new_milestones(
        &mut self,
        csrs: Option<&[Csr]>,
        node: Option<&NodeState>,
        may_be_ready: bool,
    ) -> Vec<Milestone> {
        if let Some(csrs) = csrs {
            self.forget_csrs_except(csrs);
        }
        let mut milestones = all_milestones(csrs, node, may_be_ready);
        milestones.retain(|milestone| self.announced.insert(MilestoneKey::of(milestone)));
        milestones
    }

    /// Forgets the milestones of CSRs that are gone, which keeps the record small.
    fn forget_csrs_except(&mut self, existing: &[Csr]) {
        self.announced.retain(|key| match &key.csr {
            Some(name) => existing.iter().any(|csr| csr.name == *name),
            None => true,
        });
    }
}

/// Identifies a milestone, so that it is announced once.
///
/// It is stored as one string: `LABEL` for a Node's milestone, and `LABEL CSR` for a CSR's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct MilestoneKey {
    /// The stage, or the approval rule that the CSR breaks. It has no spaces.
    label: String,
    /// The name of the CSR that the milestone is about.
    csr: Option<String>,
}

impl MilestoneKey {
    fn of(milestone: &Milestone) -> Self {
        let csr = milestone.csr.as_ref();
        let label = match csr.and_then(|csr| csr.rule.as_ref()) {
            Some(rule) => rule.replace(' ', "_"),
            None => milestone.stage.to_string(),
        };
        Self {
            label,
            csr: csr.map(|csr| csr.name.clone()),
        }
    }
}

impl From<String> for MilestoneKey {
    fn from(stored: String) -> Self {
        match stored.split_once(' ') {
            Some((label, csr)) => Self {
                label: label.to_owned(),
                csr: Some(csr.to_owned()),
            },
            None => Self {
                label: stored,
                csr: None,
            },
        }
    }
}

impl From<MilestoneKey> for String {
    fn from(key: MilestoneKey) -> Self {
        match key.csr {
            Some(csr) => format!("{} {csr}", key.label),
            None => key.label,
        }
    }
}

/// Returns every milestone that a machine has passed, in the order in which machines pass them.
fn all_milestones(
    csrs: Option<&[Csr]>,
    node: Option<&NodeState>,
    may_be_ready: bool,
) -> Vec<Milestone> {
    let (serving_csrs, client_csrs): (Vec<_>, Vec<_>) = csrs
        .unwrap_or_default()
        .iter()
        .partition(|csr| csr.purpose == Purpose::Serving);

    let mut milestones: Vec<_> = client_csrs.into_iter().flat_map(csr_milestones).collect();
    if let Some(node) = node {
        let message = format!("the Node {} has joined", node.name);
        milestones.push(Milestone::new(Stage::Joined, message));
    }
    milestones.extend(serving_csrs.into_iter().flat_map(csr_milestones));
    if let Some(node) = node
        && may_be_ready
        && node.not_ready.is_none()
    {
        milestones.push(ready_milestone(node, csrs));
    }
    milestones
}

/// Returns the milestone of a Node that is Ready. `csrs` is `None` if they can't be watched.
pub(super) fn ready_milestone(node: &NodeState, csrs: Option<&[Csr]>) -> Milestone {
    let ready = format!("the Node {} is Ready", node.name);
    if csrs.is_none() && !node.is_edge {
        return Milestone::new(Stage::Ready, format!("{ready}; its CSRs could not be read"));
    }

    let pending: Vec<&str> = csrs
        .unwrap_or_default()
        .iter()
        .filter(|csr| csr.state == CsrState::Pending)
        .map(|csr| csr.name.as_str())
        .collect();
    if pending.is_empty() {
        return Milestone::new(Stage::Ready, ready);
    }
    let message = format!("{ready}, with CSRs pending: {}", pending.join(", "));
    Milestone::new(Stage::ReadyCsrsPending, message)
}

/// Returns the milestones that a CSR has passed on the way to its present state.
fn csr_milestones(csr: &Csr) -> Vec<Milestone> {
    let pending_stage = match csr.purpose {
        Purpose::Client => Stage::ClientCsrPending,
        Purpose::Renewal => Stage::RenewalCsrPending,
        Purpose::Serving => Stage::ServingCsrPending,
    };
    let requested = format!(
        "is pending (requester {}, signer {})",
        csr.requester, csr.signer
    );
    let pending = earlier_milestone(csr, CsrState::Pending, pending_stage, &requested);
    let approved = || earlier_milestone(csr, CsrState::Approved, Stage::CsrApproved, "is approved");
    let present = |stage, what: &str| csr_milestone(csr.clone(), stage, what);

    let reason = csr.reason.as_deref().unwrap_or_default();
    match (csr.state, &csr.rule) {
        (CsrState::Pending, None) => vec![pending],
        (CsrState::Pending, Some(rule)) => {
            let held = format!("violates the rule {rule}: {reason}");
            vec![pending, present(Stage::CsrHeld, &held)]
        }
        (CsrState::Approved, _) => vec![pending, present(Stage::CsrApproved, "is approved")],
        (CsrState::Issued, _) => vec![pending, approved(), present(Stage::CsrIssued, "is issued")],
        (CsrState::Denied, _) => {
            let denied = format!("is denied: {reason}");
            vec![pending, present(Stage::CsrDenied, &denied)]
        }
        (CsrState::Failed, _) => {
            let failed = format!("has failed: {reason}");
            vec![pending, approved(), present(Stage::CsrFailed, &failed)]
        }
    }
}

/// Returns a milestone with the CSR as it was in `state`, before it had any rule or reason.
fn earlier_milestone(csr: &Csr, state: CsrState, stage: Stage, what: &str) -> Milestone {
    let earlier = Csr {
        state,
        rule: None,
        reason: None,
        ..csr.clone()
    };
    csr_milestone(earlier, stage, what)
}

fn csr_milestone(csr: Csr, stage: Stage, what: &str) -> Milestone {
    Milestone {
        stage,
        message: format!("the {} CSR {} {what}", csr.purpose, csr.name),
        csr: Some(csr),
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::wire;

    use super::*;

    #[test]
    fn the_stored_keys_of_nodes_and_of_csrs_are_told_apart_and_written_back_unchanged() {
        let stored = wire::encode(&["csr_issued a name", "joined", "serving_names csr-1"]);
        let mut observed = Observed {
            announced: wire::decode(&stored).unwrap(),
            ..Observed::default()
        };
        assert_eq!(wire::encode(&observed.announced), stored);

        observed.forget_node_milestones();
        let csrs: Vec<_> = observed.announced.into_iter().map(|key| key.csr).collect();
        assert_eq!(csrs, [Some("a name".into()), Some("csr-1".into())]);
    }
}
