//! Shares a cluster's nodes among its agents, with no election: each works out the same owner from their names.

use std::collections::HashMap;

use muster_messages::call::{HEARTBEAT, Heartbeat};
use muster_messages::wire::sha256_hex;
use tokio::time::Instant;

/// The other agents that read this cluster's kubelets, and when each was last heard.
#[derive(Default)]
pub(super) struct Peers(HashMap<String, Instant>);

impl Peers {
    pub(super) fn note(&mut self, Heartbeat { agent, leaving, .. }: Heartbeat) {
        self.0
            .retain(|other, heard| *other != agent && is_recent(*heard));
        self.0.extend((!leaving).then(|| (agent, Instant::now())));
    }

    /// When an agent comes or goes, only its own share moves.
    pub(super) fn leave_to(&self, agent: &str, node: &str) -> bool {
        let claim = |agent: &str| sha256_hex(format!("{agent} {node}").as_bytes());
        self.0.iter().all(|(other, heard)| {
            other == agent || !is_recent(*heard) || claim(other) < claim(agent)
        })
    }
}

fn is_recent(heard: Instant) -> bool {
    heard.elapsed() < HEARTBEAT.duration() * 5 / 2
}
