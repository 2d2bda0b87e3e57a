//! Which of the online agents take part in sites' stats, and which of a site's agents has a node.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use muster_messages::job::Feature;
use muster_messages::task::Role;
use muster_messages::value::{ClusterName, NodeName, SiteName};
use muster_messages::wire::sha256_hex;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::agents::Presence;

/// How long a list of agents is reused, so that a call's cost does not grow with the fleet.
const REUSE_FOR: Duration = Duration::from_millis(500);

/// Provides a recent [`Online`].
pub(super) struct OnlineAgents {
    presence: Presence,
    latest: Mutex<Option<(Instant, Arc<Online>)>>,
}

/// The service's online agents at one moment.
#[derive(Default)]
pub(super) struct Online {
    /// The clusters all of whose agents take sites' readings.
    clusters: Vec<ClusterName>,
    /// Each site that has an agent, with the names of those agents that measure nodes.
    sites: HashMap<SiteName, Vec<String>>,
}

impl OnlineAgents {
    pub(super) fn new(presence: Presence) -> Self {
        Self {
            presence,
            latest: Mutex::default(),
        }
    }

    pub(super) fn current(&self) -> Arc<Online> {
        let mut latest = self.latest.lock();
        latest.take_if(|(made, _)| made.elapsed() > REUSE_FOR);
        let (_, online) = latest.get_or_insert_with(|| (Instant::now(), Arc::new(self.list())));
        online.clone()
    }

    fn list(&self) -> Online {
        let mut online = Online::default();
        for (role, agents) in self.presence.support_for(&Feature::site_stats()) {
            match role {
                Role::Cluster(name) if agents.iter().all(|(_, has_feature)| *has_feature) => {
                    online.clusters.push(name);
                }
                Role::Site(name) => {
                    let measuring = agents.into_iter().filter(|(_, has_feature)| *has_feature);
                    let names = measuring.map(|(agent, _)| agent);
                    online.sites.insert(name, names.collect());
                }
                _ => {}
            }
        }
        online
    }
}

impl Online {
    /// Returns the clusters whose agents take sites' readings.
    pub(super) fn clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.clusters.iter()
    }

    pub(super) fn has_agent(&self, site: &SiteName) -> bool {
        self.sites.contains_key(site)
    }

    /// Returns the names of a site's agents that measure nodes.
    pub(super) fn measuring(&self, site: &SiteName) -> &[String] {
        self.sites.get(site).map_or(&[], Vec::as_slice)
    }
}

/// Returns the one of a site's `agents` that has `node`, by rendezvous hashing.
///
/// Every coordinator gets the same result. When an agent comes or goes, only its own share moves.
pub(super) fn owner<'a>(agents: &'a [String], node: &NodeName) -> Option<&'a String> {
    if let [only] = agents {
        return Some(only);
    }
    let score = |agent: &&String| sha256_hex(format!("{agent} {node}").as_bytes());
    agents.iter().max_by_key(score)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_share_the_nodes_and_only_those_of_one_that_stops_move() {
        let three = ["a", "b", "c"].map(str::to_owned);
        let two = ["b", "a"].map(str::to_owned);

        let mut moved = 0;
        for number in 0..300 {
            let node = format!("till-{number}").parse().unwrap();
            match owner(&three, &node).unwrap().as_str() {
                "c" => moved += 1,
                stays => assert_eq!(owner(&two, &node).unwrap(), stays),
            }
        }
        assert!((70..130).contains(&moved), "{moved}");
    }
}
