//! Approves one CSR that has passed the rules.

use muster_cluster::csr::Request;
use muster_cluster::{Cluster, Error};
use muster_messages::stage::Purpose;

use super::rules::purpose;

/// Approves a request that has passed the rules, and returns whether this call approved it.
pub(crate) async fn approve(api: &Cluster, request: &Request) -> Result<bool, Error> {
    // A first certificate for an existing Node would take that Node over. The rules checked this
    // against the cache, which may be stale.
    if purpose(request) == Purpose::Client
        && let Some(name) = request.node()
        && api.node(name).await?.is_some()
    {
        return Ok(false);
    }

    let approved = api.approve(request).await?;
    if approved {
        tracing::info!(csr = ?request.name, requester = ?request.requester, "approved");
    }
    Ok(approved)
}
