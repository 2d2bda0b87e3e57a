//! Answers about the clusters that this one manages: their health, and where their machines are.

use std::time::Duration;

use futures::{StreamExt, stream};
use muster_cluster::logs::Subject;
use muster_cluster::{Cluster, Error};
use muster_messages::clusters::ClusterStatus;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{LogHost, LogSource, Means};
use muster_messages::task::Whereabouts;
use muster_messages::value::{Managed, NodeName};
use tokio::time::Instant;

use super::{ClusterRole, failure, reach};

const EACH: Duration = Duration::from_secs(8);
/// Less than the coordinator waits.
const IN_ALL: Duration = Duration::from_secs(30);

async fn by<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Failure> {
    let late = |_| {
        Failure::new(
            Code::CLUSTER_UNREACHABLE,
            "it did not answer in time",
            "check its API server",
        )
    };
    tokio::time::timeout_at(deadline.min(Instant::now() + EACH), work)
        .await
        .map_err(late)?
        .map_err(failure)
}

/// An agent that may not list them is not meant to serve them.
fn if_permitted<T>(listed: Result<Vec<T>, Failure>) -> Result<Vec<T>, Failure> {
    listed.or_else(|failure| {
        if failure.code == Code::CLUSTER_FORBIDDEN {
            Ok(Vec::new())
        } else {
            Err(failure)
        }
    })
}

impl ClusterRole {
    pub(super) async fn clusters(&self) -> Vec<ClusterStatus> {
        let (own, deadline) = (
            &self.cluster.with_patience(Duration::ZERO),
            Instant::now() + IN_ALL,
        );
        let (mut first, workloads, members) = tokio::join!(
            self.health(own, None, deadline),
            by(deadline, own.workloads()),
            by(deadline, own.members())
        );
        let (workloads, members) = (if_permitted(workloads), if_permitted(members));
        first.failure = first
            .failure
            .or(workloads.clone().err())
            .or(members.clone().err());
        let workloads = workloads
            .into_iter()
            .flatten()
            .flat_map(|(namespace, name)| {
                format!("{namespace}/{name}").parse().map(Managed::Workload)
            });
        let members = members
            .into_iter()
            .flatten()
            .flat_map(|name| name.parse().map(Managed::Member));
        let checks: Vec<_> = workloads
            .chain(members)
            .map(|managed| self.health(own, Some(managed), deadline))
            .collect();
        [
            vec![first],
            stream::iter(checks).buffered(32).collect().await,
        ]
        .concat()
    }

    async fn health(
        &self,
        own: &Cluster,
        managed: Option<Managed>,
        deadline: Instant,
    ) -> ClusterStatus {
        let cluster = match by(deadline, reach(own, managed.as_ref())).await {
            Ok(cluster) => cluster,
            Err(failure) => return ClusterStatus::unreached(self.name.clone(), managed, failure),
        };
        let (ready, version) = tokio::join!(
            by(deadline, cluster.readiness()),
            by(deadline, cluster.version())
        );
        ClusterStatus {
            cluster: self.name.clone(),
            managed,
            healthy: ready.is_ok(),
            server: Some(cluster.server().to_owned()),
            uid: Some(cluster.uid().to_owned()),
            version: version.ok(),
            failure: ready.err(),
        }
    }

    /// Only the manager has to answer. The cluster itself adds what it can.
    pub(super) async fn whereabouts(
        &self,
        managed: Option<&Managed>,
        mut nodes: Vec<NodeName>,
    ) -> Result<Whereabouts, Failure> {
        let (own, deadline) = (
            self.cluster.with_patience(Duration::ZERO),
            Instant::now() + IN_ALL,
        );
        let mut found = Whereabouts::default();
        if let Some(Managed::Workload(workload)) = managed {
            let (namespace, name) = workload.parts();
            found.parts = own
                .log_subjects(namespace, name)
                .await
                .map_err(failure)?
                .into_iter()
                .filter_map(source)
                .collect();
        }
        let Ok(cluster) = by(deadline, reach(&own, managed)).await else {
            return Ok(found);
        };
        found.uid = Some(cluster.uid().to_owned());
        nodes.extend(
            found
                .parts
                .iter()
                .filter(|part| part.host.address.is_none())
                .filter_map(|part| part.host.name.clone()),
        );
        let address = async |name: NodeName| {
            let node = by(deadline, cluster.node(&name)).await.ok()??;
            Some((name, node.addresses.first()?.to_string().parse().ok()?))
        };
        let reads: Vec<_> = nodes.into_iter().map(address).collect();
        found.addresses = stream::iter(reads)
            .buffered(32)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .flatten()
            .collect();
        Ok(found)
    }
}

/// Other infrastructures keep their logs with their cloud.
fn source(
    Subject {
        folder,
        node,
        address,
        container,
        ..
    }: Subject,
) -> Option<LogSource> {
    let means = match (folder == Subject::INFRASTRUCTURE, container) {
        (true, container) => container.map(|_| Means::Balancer)?,
        (false, Some(_)) => Means::Docker,
        (false, None) => Means::Ssh,
    };
    let mut host = LogHost::default();
    (host.name, host.address) = (
        node.and_then(|name| name.parse().ok()),
        address.and_then(|text| text.parse().ok()),
    );
    Some(LogSource {
        folder: folder.parse().ok()?,
        means,
        host,
    })
}
