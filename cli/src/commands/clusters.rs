//! `muster clusters`: what can be reached, and its health.

use muster_messages::clusters::ClustersRequest;

use super::inquiry;
use crate::display;
use crate::error::{Result, Status};
use crate::flags::Common;

pub(super) async fn run(common: &Common) -> Result<Status> {
    let request = ClustersRequest {
        cluster: common.cluster(),
    };
    let mut clusters = inquiry::with_cluster_agent(common, async |client, lane| {
        client.clusters(&request, lane).await
    })
    .await?;
    clusters.retain(|status| {
        common
            .place
            .managed()
            .is_none_or(|managed| status.managed == Some(managed))
    });
    display::list(
        common.output,
        &clusters,
        ["CLUSTER", "MANAGES", "HEALTH", "VERSION", "DETAIL"],
        |status| {
            let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
            [
                status.cluster.to_string(),
                or_dash(status.managed.as_ref().map(ToString::to_string)),
                if status.healthy {
                    "healthy"
                } else {
                    "unhealthy"
                }
                .to_owned(),
                or_dash(status.version.clone()),
                or_dash(
                    status
                        .failure
                        .as_ref()
                        .map(ToString::to_string)
                        .or(status.server.clone()),
                ),
            ]
        },
    );
    Ok(Status::Success)
}
