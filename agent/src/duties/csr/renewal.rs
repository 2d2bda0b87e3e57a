//! Approves the CSRs with which kubelets renew their certificates, outside any job.
//!
//! This applies to hosts that were joined with `--approve-csrs`, for as long as they have a host
//! record. The coordinator confirms that with a signed [`Mandate`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use muster_cluster::csr::{Request, State};
use muster_cluster::node_cache::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::failure::describe;
use muster_messages::stage::{Csr, CsrState};
use muster_messages::subject;
use muster_messages::watch::{Mandate, RenewalCall};
use tokio::time::Instant;

use super::approve::approve;
use super::describe::describe_csr;
use super::rules::{Entitlement, Registration, Violation};
use crate::roles::cluster::ClusterContext;

/// How often a pending request is reviewed, since its host record may have changed.
const REVIEW_INTERVAL: Duration = Duration::from_secs(30);

const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// How many requests are reviewed at once.
pub(super) const CONCURRENCY: usize = 16;

/// A pending request, with the Node that it names if that exists.
pub(super) struct PendingCsr {
    pub(super) request: Request,
    node: Option<NodeSummary>,
}

/// The result of checking a pending request against its host record.
pub(super) enum Review {
    /// No host record asks for its approval.
    NoMandate,
    Passes,
    Breaks(Violation),
}

/// The last review of a request.
struct LastReview {
    at: Instant,
    /// The violation that has been reported to the coordinator, which is not reported again.
    reported: Option<Violation>,
}

/// Returns the pending requests for which `is_wanted` returns true.
pub(super) fn pending(view: &View<'_>, is_wanted: impl Fn(&Request) -> bool) -> Vec<PendingCsr> {
    view.requests()
        .filter(|request| request.state == State::Pending && is_wanted(request))
        .map(|request| PendingCsr {
            request: request.clone(),
            node: request.node().and_then(|name| view.node(name)).cloned(),
        })
        .collect()
}

/// Reviews nodes' pending requests and approves those that pass, for as long as it is awaited.
pub(crate) async fn approve_renewals(cluster: Arc<ClusterContext>) {
    let mut cache = cluster.cache.reader();
    let mut reviews_by_uid: HashMap<String, LastReview> = HashMap::new();

    loop {
        let is_due = |request: &Request| {
            let last = reviews_by_uid.get(&request.uid);
            request.requesting_node().is_some()
                && last.is_none_or(|last| last.at.elapsed() >= REVIEW_INTERVAL)
        };
        let due = cache.read(|view| pending(view, is_due)).unwrap_or_default();

        let mut handlers = Vec::new();
        for csr in &due {
            let last = reviews_by_uid.get(&csr.request.uid);
            let reported = last.and_then(|last| last.reported.clone());
            handlers.push(handle(&cluster, csr, reported));
        }
        let reports: Vec<_> = stream::iter(handlers).buffered(CONCURRENCY).collect().await;

        reviews_by_uid.retain(|_, last| last.at.elapsed() < REVIEW_INTERVAL * 10);
        for (csr, reported) in due.into_iter().zip(reports) {
            let at = Instant::now();
            reviews_by_uid.insert(csr.request.uid, LastReview { at, reported });
        }

        let _ = tokio::time::timeout(REVIEW_INTERVAL / 2, cache.changed()).await;
    }
}

/// Approves a request, or reports the rule that it breaks unless that is `already_reported`.
///
/// Returns the violation that the coordinator knows of afterward.
async fn handle(
    cluster: &ClusterContext,
    csr: &PendingCsr,
    already_reported: Option<Violation>,
) -> Option<Violation> {
    match review(cluster, csr).await {
        Ok(Review::Passes) => {
            approve_and_report(cluster, &csr.request).await;
            None
        }
        Ok(Review::Breaks(violation)) if already_reported.as_ref() != Some(&violation) => {
            let description = describe_csr(&csr.request, Some(&violation));
            report(cluster, description).await.ok()?;
            Some(violation)
        }
        Ok(Review::Breaks(_) | Review::NoMandate) => already_reported,
        Err(error) => {
            tracing::debug!("{}", describe(&error));
            already_reported
        }
    }
}

async fn approve_and_report(cluster: &ClusterContext, request: &Request) {
    match approve(&cluster.api, request).await {
        Ok(true) => {
            let mut description = describe_csr(request, None);
            description.state = CsrState::Approved;
            let _ = report(cluster, description).await;
        }
        Ok(false) => {}
        Err(error) => tracing::warn!("{}", describe(&error)),
    }
}

/// Checks a pending request against what its node's host record allows.
pub(super) async fn review(
    cluster: &ClusterContext,
    csr: &PendingCsr,
) -> Result<Review, muster_bus::Error> {
    let Some(name) = csr.request.node() else {
        return Ok(Review::NoMandate);
    };
    let Some(mandate) = fetch_mandate(cluster, name).await? else {
        return Ok(Review::NoMandate);
    };

    let registration = match &csr.node {
        Some(node) if node.uid == mandate.node_uid => Registration::Own(node.created),
        Some(_) => Registration::Foreign,
        None => Registration::None,
    };
    // With no bootstrap user and an empty window, no first certificate can pass.
    let entitlement = Entitlement {
        name,
        hosts: &mandate.hosts,
        bootstrappers: &[],
        window: Timestamp::MAX..=Timestamp::MIN,
        registration,
    };

    match entitlement.check(&csr.request) {
        Ok(()) => Ok(Review::Passes),
        Err(violation) => Ok(Review::Breaks(violation)),
    }
}

/// Returns the coordinator's mandate for a node's requests, if it gives a valid one.
async fn fetch_mandate(
    cluster: &ClusterContext,
    node: &str,
) -> Result<Option<Mandate>, muster_bus::Error> {
    let Ok(name) = node.parse() else {
        return Ok(None);
    };
    let cluster_uid = cluster.api.uid().to_owned();
    let Some(signed) = call(cluster, &RenewalCall::Mandate { cluster_uid, name }).await? else {
        return Ok(None);
    };

    let mandate = cluster.agent.coordinator.verify::<Mandate>(&signed).ok();
    Ok(mandate.filter(|mandate| mandate.expires > Timestamp::now()))
}

/// Tells the coordinator what became of a request, so that it can publish an event.
async fn report(cluster: &ClusterContext, csr: Csr) -> Result<(), muster_bus::Error> {
    let verdict = RenewalCall::Verdict(cluster.name.clone(), Box::new(csr));
    call(cluster, &verdict).await?;
    Ok(())
}

async fn call(
    cluster: &ClusterContext,
    call: &RenewalCall,
) -> Result<Option<Vec<u8>>, muster_bus::Error> {
    let subject = subject::renewals(&cluster.name);
    cluster.agent.bus.request(subject, call, CALL_TIMEOUT).await
}
