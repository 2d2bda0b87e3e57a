//! Lists pending CSRs for `muster csrs`. It approves nothing.

use futures::{StreamExt, stream};
use muster_cluster::Error;
use muster_cluster::node_cache::View;
use muster_messages::api::Page;
use muster_messages::failure::{Failure, describe};
use muster_messages::stage::Csr;

use super::describe::describe_csr;
use super::renewal::{self, CONCURRENCY, PendingCsr, Review};
use super::rules;
use crate::roles::cluster::{ClusterContext, cluster_failure};

const PAGE_SIZE: usize = 200;

/// Returns the page of pending CSRs that starts at `from`, oldest first, each with why it waits.
pub(crate) async fn list_pending(
    cluster: &ClusterContext,
    from: u64,
) -> Result<Page<Csr>, Failure> {
    let listed = cluster.cache.read(all_pending).await.flatten();
    let mut pending = listed.map_err(cluster_failure)?;
    pending.sort_by_cached_key(|csr| (csr.request.created, csr.request.name.clone()));

    let explanations: Vec<_> = pending
        .iter()
        .skip(from as usize)
        .take(PAGE_SIZE)
        .map(|csr| explain(cluster, csr))
        .collect();
    let items = stream::iter(explanations)
        .buffered(CONCURRENCY)
        .collect()
        .await;

    let end = from.saturating_add(PAGE_SIZE as u64);
    let has_more = end < pending.len() as u64;
    Ok(Page {
        items,
        next: has_more.then_some(end),
    })
}

fn all_pending(view: &View<'_>) -> Result<Vec<PendingCsr>, Error> {
    match view.csr_refusal() {
        Some(reason) => Err(Error::Forbidden {
            operation: "watch CSRs".to_owned(),
            reason: reason.to_owned(),
        }),
        None => Ok(renewal::pending(view, |_| true)),
    }
}

/// Describes a CSR, with the reason why it is still pending.
async fn explain(cluster: &ClusterContext, csr: &PendingCsr) -> Csr {
    let request = &csr.request;
    if let Err(violation) = rules::content_of(request) {
        return describe_csr(request, Some(&violation));
    }

    let described = describe_csr(request, None);
    let reason = match renewal::review(cluster, csr).await {
        Ok(Review::Breaks(violation)) => return describe_csr(request, Some(&violation)),
        Ok(Review::Passes) => {
            "it passes every rule; a service's cluster agent or a join with --approve-csrs will \
             approve it"
                .to_owned()
        }
        Ok(Review::NoMandate) => format!(
            "automatic approval is not enabled for this node; if you trust the request, run `{}`",
            described.approve_command()
        ),
        Err(error) => describe(&error),
    };
    Csr {
        reason: Some(reason),
        ..described
    }
}
