//! Divides a cluster's nodes among its agents, by rendezvous hashing.
//!
//! There is no election: each agent works out the same owner from the names alone. When an agent
//! comes or goes, only its own share of the nodes moves.

use std::collections::HashMap;

use muster_messages::call::{HEARTBEAT, Heartbeat};
use muster_messages::wire::sha256_hex;
use tokio::time::Instant;

/// The agents that read this cluster's kubelets.
#[derive(Default)]
pub(super) struct Peers {
    last_seen: HashMap<String, Instant>,
}

impl Peers {
    /// Notes an agent's heartbeat, and forgets the agents that have gone silent.
    pub(super) fn record(&mut self, heartbeat: Heartbeat) {
        self.last_seen.retain(|_, seen| is_recent(*seen));

        if heartbeat.leaving {
            self.last_seen.remove(&heartbeat.agent);
        } else {
            self.last_seen.insert(heartbeat.agent, Instant::now());
        }
    }

    /// Returns whether `agent` is the one that reads `node`'s kubelet.
    pub(super) fn is_owner(&self, agent: &str, node: &str) -> bool {
        let own_score = score(agent, node);
        self.last_seen
            .iter()
            .filter(|(peer, seen)| *peer != agent && is_recent(**seen))
            .all(|(peer, _)| score(peer, node) < own_score)
    }
}

fn score(agent: &str, node: &str) -> String {
    sha256_hex(format!("{agent} {node}").as_bytes())
}

fn is_recent(seen: Instant) -> bool {
    seen.elapsed() < HEARTBEAT.duration() * 5 / 2
}
