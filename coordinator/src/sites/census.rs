//! Asks every cluster for its nodes, to count them by site.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use muster_messages::failure::Code;
use muster_messages::fleet::{FleetNode, FleetRequest};
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{ClusterName, Managed};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::agents::Presence;
use crate::decide::site::Census;
use crate::error::Error;
use crate::fleet::Fleet;

/// How long a cluster has for each page of its nodes. One that hangs must not hide the others.
const PAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a census serves the further pages of a list of sites.
const REUSE_PERIOD: Duration = Duration::from_secs(10);

/// Takes a [`Census`], and keeps the last one.
pub(crate) struct CensusTaker {
    fleet: Fleet,
    presence: Presence,
    last: Mutex<Option<Taken>>,
}

#[derive(Clone)]
struct Taken {
    lane: QueueScope,
    at: Instant,
    census: Arc<Census>,
}

/// A cluster that an agent serves, or one that such a cluster manages.
type ClusterId = (ClusterName, Option<Managed>);

/// All nodes of one cluster.
struct Listing {
    cluster_uid: String,
    nodes: Vec<FleetNode>,
}

impl CensusTaker {
    pub(crate) fn new(fleet: Fleet, presence: Presence) -> Self {
        Self {
            fleet,
            presence,
            last: Mutex::default(),
        }
    }

    /// Returns a census that is a few seconds old, or else takes one.
    pub(crate) async fn recent(&self, lane: &QueueScope) -> Result<Arc<Census>, Error> {
        let last = self.last.lock().clone();
        match last {
            Some(last) if last.lane == *lane && last.at.elapsed() < REUSE_PERIOD => Ok(last.census),
            _ => self.take(lane).await,
        }
    }

    /// Counts the nodes of all clusters. Those of a cluster that does not answer count as unknown.
    pub(crate) async fn take(&self, lane: &QueueScope) -> Result<Arc<Census>, Error> {
        let stored = self.fleet.stored().await?;
        let online = self.presence.online_roles(lane);

        let mut clusters = HashSet::<ClusterId>::new();
        for role in &online {
            if let Role::Cluster(name) = role {
                clusters.insert((name.clone(), None));
            }
        }
        clusters.extend(
            stored
                .iter()
                .map(|node| (node.cluster.clone(), node.managed.clone())),
        );
        let listings = clusters.iter().map(|id| self.list(lane, id, &online));

        // Two names may lead to one cluster, so its UID says whether it has been counted.
        let mut census = Census::default();
        let mut counted = HashSet::new();
        let mut failures = HashMap::new();
        for (id, listing) in clusters.iter().zip(join_all(listings).await) {
            match listing {
                Ok(listing) if counted.insert(listing.cluster_uid.clone()) => {
                    listing.nodes.iter().for_each(|node| census.add(node));
                }
                Ok(_) => {}
                Err(why) => {
                    failures.insert(id, why);
                }
            }
        }

        // What is left after this is from an earlier cluster of the same name.
        for node in stored {
            if !counted.contains(&node.cluster_uid)
                && let Some(why) = failures.get(&(node.cluster, node.managed))
            {
                census.add_unknown(&node.node, why);
            }
        }

        let census = Arc::new(census);
        *self.last.lock() = Some(Taken {
            lane: lane.clone(),
            at: Instant::now(),
            census: census.clone(),
        });
        Ok(census)
    }

    /// Returns a cluster's nodes, or says why they are not known.
    async fn list(
        &self,
        lane: &QueueScope,
        (cluster, managed): &ClusterId,
        online: &HashSet<Role>,
    ) -> Result<Listing, String> {
        let role = Role::Cluster(cluster.clone());
        if !online.contains(&role) {
            return Err(format!("{role} has no agent online"));
        }

        let mut request = FleetRequest::new(cluster.clone(), managed.clone());
        let mut nodes = Vec::new();
        loop {
            let answer = tokio::time::timeout(PAGE_TIMEOUT, self.fleet.page(lane, &request));
            let page = match answer.await {
                Ok(Ok(page)) => page,
                Ok(Err(error)) if error.code == Code::TASK_UNSUPPORTED => {
                    return Err(format!("the agent of {role} needs an upgrade"));
                }
                Ok(Err(error)) => return Err(format!("{role} could not be read ({})", error.code)),
                Err(_) => return Err(format!("{role} did not answer")),
            };

            nodes.extend(page.items);
            request.from = page.next;
            if request.from.is_none() {
                let cluster_uid = page.cluster_uid;
                return Ok(Listing { cluster_uid, nodes });
            }
        }
    }
}
