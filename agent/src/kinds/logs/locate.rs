//! Tells the coordinator where a cluster's logs are, so that it can plan a `Logs` job.

use std::time::Duration;

use futures::{StreamExt, stream};
use muster_cluster::Cluster;
use muster_cluster::logs::Subject;
use muster_messages::failure::Failure;
use muster_messages::job::{LogHost, LogSource, LogTransport};
use muster_messages::query::LogLocations;
use muster_messages::value::{Address, Managed, NodeName};

use crate::roles::cluster::managed::QueryDeadline;
use crate::roles::cluster::{ClusterContext, cluster_failure, reach};

/// How many Nodes are read at once.
const CONCURRENCY: usize = 32;

/// Returns the addresses of `nodes`, and the machines and containers of a workload cluster.
///
/// Only the manager has to answer. If the cluster itself is down, the addresses are left out.
pub(crate) async fn locate(
    own: &ClusterContext,
    managed: Option<&Managed>,
    mut nodes: Vec<NodeName>,
) -> Result<LogLocations, Failure> {
    let manager = own.api.with_patience(Duration::ZERO);
    let deadline = QueryDeadline::start();
    let mut locations = LogLocations::default();

    if let Some(Managed::Workload(workload)) = managed {
        let (namespace, name) = workload.parts();
        let subjects = manager.log_subjects(namespace, name).await;
        let subjects = subjects.map_err(cluster_failure)?;
        locations.parts = subjects.into_iter().filter_map(log_source).collect();
    }

    let Ok(api) = deadline.run(reach(&manager, managed)).await else {
        return Ok(locations);
    };
    locations.uid = Some(api.uid().to_owned());

    for part in &locations.parts {
        if part.host.address.is_none() {
            nodes.extend(part.host.name.clone());
        }
    }
    let reads: Vec<_> = nodes
        .into_iter()
        .map(|name| node_address(&api, name, deadline))
        .collect();
    let addresses: Vec<_> = stream::iter(reads).buffered(CONCURRENCY).collect().await;
    locations.addresses = addresses.into_iter().flatten().collect();

    Ok(locations)
}

async fn node_address(
    api: &Cluster,
    name: NodeName,
    deadline: QueryDeadline,
) -> Option<(NodeName, Address)> {
    let node = deadline.run(api.node(&name)).await.ok().flatten()?;
    let address = node.addresses.first()?.to_string().parse().ok()?;
    Some((name, address))
}

/// Returns how to collect the logs of one part of a workload cluster, if Muster can.
fn log_source(subject: Subject) -> Option<LogSource> {
    let is_infrastructure = subject.folder == Subject::INFRASTRUCTURE;
    let transport = match subject.container {
        Some(_) if is_infrastructure => LogTransport::Balancer,
        Some(_) => LogTransport::Docker,
        // Infrastructure other than Docker keeps its logs with its cloud.
        None if is_infrastructure => return None,
        None => LogTransport::Ssh,
    };

    let mut host = LogHost::default();
    host.name = subject.node.and_then(|name| name.parse().ok());
    host.address = subject.address.and_then(|address| address.parse().ok());

    Some(LogSource {
        folder: subject.folder.parse().ok()?,
        means: transport,
        host,
    })
}
