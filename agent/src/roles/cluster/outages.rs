//! Tells coordinators when the cluster's API server is down, so that they start no further hosts.

use std::sync::Arc;
use std::time::Duration;

use muster_cluster::node_cache::{Gap, Reader};
use muster_messages::task::Role;

use super::ClusterContext;

/// A shorter outage is not announced, since that costs a write for each task that has not started.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(5);

/// Keeps the agent's list of outages up to date for this cluster. It never returns.
pub(crate) async fn announce_outages(cluster: Arc<ClusterContext>) {
    let name = &cluster.name;
    let role = Role::Cluster(name.clone());
    let outages = &cluster.agent.outages;
    let mut reader = cluster.cache.reader();

    loop {
        wait_until_down(&mut reader).await;
        let recovery = tokio::time::timeout(SHORTEST_OUTAGE, wait_until_up(&mut reader));
        if recovery.await.is_ok() {
            continue;
        }

        tracing::warn!("the API server of cluster {name} does not answer; its tasks wait for it");
        outages.send_if_modified(|roles| roles.insert(role.clone()));
        wait_until_up(&mut reader).await;
        tracing::info!("the API server of cluster {name} is back");
        outages.send_if_modified(|roles| roles.remove(&role));
    }
}

async fn wait_until_down(reader: &mut Reader) {
    while !is_down(reader) {
        reader.changed().await;
    }
}

async fn wait_until_up(reader: &mut Reader) {
    while is_down(reader) {
        reader.changed().await;
    }
}

fn is_down(reader: &mut Reader) -> bool {
    matches!(reader.read(|_| ()), Err(Gap::Outage(_)))
}
