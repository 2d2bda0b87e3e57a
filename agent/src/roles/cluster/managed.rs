//! Reaches the clusters that the agent's own cluster manages, and reports their health.
//!
//! A managed cluster is a Cluster API workload cluster or a Karmada member.

use std::time::Duration;

use futures::{StreamExt, stream};
use muster_cluster::{Cluster, Error};
use muster_messages::clusters::ClusterStatus;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::{ClusterName, Managed};
use tokio::time::Instant;

use super::context::ClusterContext;
use super::convert::cluster_failure;

/// How many clusters are checked at once.
const CONCURRENCY: usize = 32;

/// Connects to a cluster that `cluster` manages, or returns `cluster` itself for `None`.
pub async fn reach(cluster: &Cluster, managed: Option<&Managed>) -> Result<Cluster, Error> {
    match managed {
        None => Ok(cluster.clone()),
        Some(Managed::Member(name)) => cluster.member(name).await,
        Some(Managed::Workload(workload)) => {
            let (namespace, name) = workload.parts();
            cluster.workload(namespace, name).await
        }
    }
}

/// The time limits of a query that reads clusters which may be down.
#[derive(Clone, Copy)]
pub(crate) struct QueryDeadline(Instant);

impl QueryDeadline {
    /// The limit for the whole query. It is less than the coordinator waits.
    const TOTAL: Duration = Duration::from_secs(30);
    /// The limit for one operation, so that one silent cluster does not use up the total.
    const EACH: Duration = Duration::from_secs(8);

    pub(crate) fn start() -> Self {
        Self(Instant::now() + Self::TOTAL)
    }

    /// Runs one operation, and fails if it exceeds either limit.
    pub(crate) async fn run<T>(
        self,
        operation: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let deadline = self.0.min(Instant::now() + Self::EACH);
        match tokio::time::timeout_at(deadline, operation).await {
            Ok(result) => result.map_err(cluster_failure),
            Err(_) => Err(Failure::new(
                Code::CLUSTER_UNREACHABLE,
                "the cluster did not answer in time",
                "check the cluster's API server",
            )),
        }
    }
}

/// Returns the health of the agent's own cluster, followed by that of each cluster it manages.
pub(crate) async fn statuses(own: &ClusterContext) -> Vec<ClusterStatus> {
    let manager = own.api.with_patience(Duration::ZERO);
    let deadline = QueryDeadline::start();

    let (mut own_status, workloads, members) = tokio::join!(
        status(&own.name, &manager, None, deadline),
        deadline.run(manager.workloads()),
        deadline.run(manager.members()),
    );

    let mut managed = Vec::new();
    for (namespace, name) in listed_or_noted(workloads, &mut own_status) {
        managed.extend(format!("{namespace}/{name}").parse().map(Managed::Workload));
    }
    for name in listed_or_noted(members, &mut own_status) {
        managed.extend(name.parse().map(Managed::Member));
    }

    let checks: Vec<_> = managed
        .into_iter()
        .map(|managed| status(&own.name, &manager, Some(managed), deadline))
        .collect();
    let managed_statuses: Vec<_> = stream::iter(checks).buffered(CONCURRENCY).collect().await;

    let mut statuses = vec![own_status];
    statuses.extend(managed_statuses);
    statuses
}

/// Returns the listed clusters, or notes in their manager's status why they could not be listed.
fn listed_or_noted<T>(listed: Result<Vec<T>, Failure>, manager: &mut ClusterStatus) -> Vec<T> {
    match listed {
        Ok(clusters) => clusters,
        // An agent that may not list them is not meant to serve them.
        Err(failure) if failure.code == Code::CLUSTER_FORBIDDEN => Vec::new(),
        Err(failure) => {
            manager.failure.get_or_insert(failure);
            Vec::new()
        }
    }
}

async fn status(
    name: &ClusterName,
    manager: &Cluster,
    managed: Option<Managed>,
    deadline: QueryDeadline,
) -> ClusterStatus {
    let api = match deadline.run(reach(manager, managed.as_ref())).await {
        Ok(api) => api,
        Err(failure) => return ClusterStatus::unreached(name.clone(), managed, failure),
    };

    let (readiness, version) =
        tokio::join!(deadline.run(api.readiness()), deadline.run(api.version()));
    ClusterStatus {
        cluster: name.clone(),
        managed,
        healthy: readiness.is_ok(),
        server: Some(api.server().to_owned()),
        uid: Some(api.uid().to_owned()),
        version: version.ok(),
        failure: readiness.err(),
    }
}
