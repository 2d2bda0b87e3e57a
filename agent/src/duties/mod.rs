//! Work that a service's agent does outside any job.

pub(crate) mod csr;
pub(crate) mod stats;

use std::sync::Arc;

use muster_bus::Error;

use crate::roles::cluster::ClusterContext;

/// Starts the cluster agent's duties: approving kubelets' renewals, and publishing node stats.
pub(crate) async fn start(cluster: &Arc<ClusterContext>) -> Result<(), Error> {
    let renewals = csr::approve_renewals(cluster.clone());
    cluster.agent.spawn_until_draining(renewals);

    stats::start(cluster).await
}
