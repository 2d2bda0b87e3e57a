//! `muster clusters`: lists the clusters that can be reached, and their health.

use muster_messages::clusters::{ClusterStatus, ClustersRequest};

use crate::display::{self, OrWarn, or_dash};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::run::cluster_query::with_cluster_agent;

pub(crate) async fn run(global: &GlobalFlags) -> Result<Status> {
    let request = ClustersRequest {
        cluster: global.cluster.flag(),
    };
    let mut clusters = with_cluster_agent(global, async |client, scope| {
        Ok(client.clusters(&request, scope).await?.or_warn())
    })
    .await?;
    clusters.retain(|status| global.cluster.selects_managed(status.managed.as_ref()));

    let header = ["CLUSTER", "MANAGES", "HEALTH", "VERSION", "DETAIL"];
    display::list(global.output, &clusters, header, row);
    Ok(Status::Success)
}

fn row(status: &ClusterStatus) -> [String; 5] {
    let health = if status.healthy {
        "healthy"
    } else {
        "unhealthy"
    };
    let detail = match &status.failure {
        Some(failure) => failure.to_string(),
        None => or_dash(status.server.as_ref()),
    };

    [
        status.cluster.to_string(),
        or_dash(status.managed.as_ref()),
        health.to_owned(),
        or_dash(status.version.as_ref()),
        detail,
    ]
}
