//! Turns how things are into what has happened.
//!
//! A watch can miss a state, so each stage follows from any later one: an issued CSR was once pending and approved.

use std::collections::BTreeSet;

use muster_messages::host::NodeState;
use muster_messages::stage::{Csr, CsrState, Milestone, Purpose, Stage};
use muster_messages::watch::{Clues, Sighting};
use serde::{Deserialize, Serialize};

/// All that has been seen of a task's machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trail {
    /// Whether the task only follows the machine.
    pub(crate) is_monitored: bool,
    /// `None` until the watch has looked, and while it can't.
    pub(crate) sighting: Option<Sighting>,
    pub(crate) clues: Clues,
    /// The key of a probe that wants an answer from the cluster role.
    pub(crate) listener: Option<String>,
    announced: BTreeSet<String>,
}

impl Trail {
    /// Another Node's stages are news again.
    pub(super) fn forget_node(&mut self) {
        self.announced.retain(|key| key.contains(' '));
    }

    /// The stages that have not been announced. `node` is the machine's own, and counts as Ready only if `may_be_ready`.
    pub(super) fn advance(
        &mut self,
        csrs: Option<&[Csr]>,
        node: Option<&NodeState>,
        may_be_ready: bool,
    ) -> Vec<Milestone> {
        let of = |serving: bool| {
            csrs.into_iter()
                .flatten()
                .filter(move |csr| (csr.purpose == Purpose::Serving) == serving)
        };
        let joined = node.map(|node| {
            Milestone::new(Stage::Joined, format!("the Node {} has joined", node.name))
        });
        let ready = node
            .filter(|node| may_be_ready && node.not_ready.is_none())
            .map(|node| readiness(node, csrs));
        let mut all: Vec<_> = of(false)
            .flat_map(history)
            .chain(joined)
            .chain(of(true).flat_map(history))
            .chain(ready)
            .collect();
        // What is said of a CSR is forgotten when the CSR goes, so that the record stays small.
        if let Some(csrs) = csrs {
            self.announced.retain(|key| {
                key.split_once(' ')
                    .is_none_or(|(_, name)| csrs.iter().any(|csr| csr.name == name))
            });
        }
        all.retain(|milestone| self.announced.insert(key(milestone)));
        all
    }
}

fn key(Milestone { stage, csr, .. }: &Milestone) -> String {
    match csr {
        Some(Csr {
            name,
            rule: Some(rule),
            ..
        }) => format!("{rule} {name}"),
        Some(Csr { name, .. }) => format!("{stage} {name}"),
        None => stage.to_string(),
    }
}

pub(super) fn readiness(node: &NodeState, csrs: Option<&[Csr]>) -> Milestone {
    let ready = format!("the Node {} is Ready", node.name);
    let pending = csrs.map(|csrs| {
        csrs.iter()
            .filter(|csr| csr.state == CsrState::Pending)
            .map(|csr| &*csr.name)
            .collect::<Vec<_>>()
    });
    match pending.as_deref() {
        None if !node.is_edge => {
            Milestone::new(Stage::Ready, format!("{ready}; its CSRs are unknown"))
        }
        None | Some([]) => Milestone::new(Stage::Ready, ready),
        Some(names) => Milestone::new(
            Stage::ReadyCsrsPending,
            format!("{ready}, with CSRs pending: {}", names.join(", ")),
        ),
    }
}

fn history(csr: &Csr) -> Vec<Milestone> {
    let Csr {
        name,
        purpose,
        signer,
        requester,
        rule,
        ..
    } = csr;
    let reason = csr.reason.as_deref().unwrap_or_default();
    let at = |stage, state, what: &str| {
        let (rule, reason) = if state == csr.state && stage > Stage::RenewalCsrPending {
            (rule.clone(), csr.reason.clone())
        } else {
            (None, None)
        };
        Milestone {
            stage,
            message: format!("the {purpose} CSR {name} {what}"),
            csr: Some(Csr {
                state,
                rule,
                reason,
                ..csr.clone()
            }),
        }
    };
    let first = match purpose {
        Purpose::Client => Stage::ClientCsrPending,
        Purpose::Renewal => Stage::RenewalCsrPending,
        Purpose::Serving => Stage::ServingCsrPending,
    };
    let approved = || at(Stage::CsrApproved, CsrState::Approved, "is approved");
    let later = match (csr.state, rule) {
        (CsrState::Pending, None) => vec![],
        (CsrState::Pending, Some(rule)) => {
            vec![at(
                Stage::CsrHeld,
                csr.state,
                &format!("breaks the rule {rule}: {reason}"),
            )]
        }
        (CsrState::Approved, _) => vec![approved()],
        (CsrState::Issued, _) => vec![approved(), at(Stage::CsrIssued, csr.state, "is issued")],
        (CsrState::Denied, _) => vec![at(
            Stage::CsrDenied,
            csr.state,
            &format!("is denied: {reason}"),
        )],
        (CsrState::Failed, _) => vec![
            approved(),
            at(
                Stage::CsrFailed,
                csr.state,
                &format!("has failed: {reason}"),
            ),
        ],
    };
    [
        vec![at(
            first,
            CsrState::Pending,
            &format!("is pending, from {requester} to {signer}"),
        )],
        later,
    ]
    .concat()
}
