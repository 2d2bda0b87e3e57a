//! CSRs that belong to no job: those of hosts that were joined with approval are approved for as long as they stay.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use muster_cluster::csr::{Request, State};
use muster_cluster::mirror::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::failure::describe;
use muster_messages::stage::{Csr, CsrState};
use muster_messages::subject;
use muster_messages::watch::{Mandate, RenewalCall};
use tokio::time::Instant;

use super::ClusterRole;
use super::approval::{self, Breach, Entitlement, Registration};

/// How soon a pending request is judged again, since its host's record may have changed.
const REVIEW: Duration = Duration::from_secs(30);
const CALL_LIMIT: Duration = Duration::from_secs(5);
pub(super) const AT_ONCE: usize = 16;

/// A pending request, with the Node that it names.
pub(super) type Pending = (Request, Option<NodeSummary>);

pub(super) fn pending(view: &View<'_>, wanted: impl Fn(&Request) -> bool) -> Vec<Pending> {
    let node = |name: &str| view.node(name).cloned();
    let all = view
        .requests()
        .filter(|request| request.state == State::Pending && wanted(request));
    all.map(|request| (request.clone(), request.node().and_then(node)))
        .collect()
}

impl ClusterRole {
    pub(super) async fn approve_renewals(self: Arc<Self>) {
        let mut reader = self.mirror.reader();
        // By UID: when it was last judged, and the breach that was published.
        let mut judged = HashMap::<String, (Instant, Option<Breach>)>::new();
        loop {
            let is_due = |request: &Request| {
                request.requesting_node().is_some()
                    && judged
                        .get(&request.uid)
                        .is_none_or(|(at, _)| at.elapsed() >= REVIEW)
            };
            let due = reader
                .read(|view| pending(view, is_due))
                .unwrap_or_default();
            let renewals: Vec<_> = due
                .iter()
                .map(|due| {
                    self.renew(
                        due,
                        judged
                            .get(&due.0.uid)
                            .and_then(|(_, breach)| breach.clone()),
                    )
                })
                .collect();
            let breaches: Vec<_> = stream::iter(renewals).buffered(AT_ONCE).collect().await;
            judged.retain(|_, (at, _)| at.elapsed() < REVIEW * 10);
            judged.extend(
                due.into_iter()
                    .zip(breaches)
                    .map(|((request, _), breach)| (request.uid, (Instant::now(), breach))),
            );
            let _ = tokio::time::timeout(REVIEW / 2, reader.changed()).await;
        }
    }

    /// Returns the breach that has been published for the request.
    async fn renew(&self, pending: &Pending, published: Option<Breach>) -> Option<Breach> {
        let request = &pending.0;
        let (csr, breach) = match self
            .judge(pending)
            .await
            .inspect_err(|error| tracing::debug!("{}", describe(error)))
        {
            Ok(Some(Ok(()))) => {
                let approved = self
                    .approve(request)
                    .await
                    .inspect_err(|error| tracing::warn!("{}", describe(error)));
                approved.ok().filter(|approved| *approved)?;
                (
                    Csr {
                        state: CsrState::Approved,
                        ..approval::describe(request, None)
                    },
                    None,
                )
            }
            Ok(Some(Err(breach))) if published.as_ref() != Some(&breach) => (
                approval::describe(request, Some(breach.clone())),
                Some(breach),
            ),
            _ => return published,
        };
        self.call(&RenewalCall::Verdict(self.name.clone(), Box::new(csr)))
            .await
            .ok()
            .and(breach)
    }

    /// `None` if no host record asks for its approval.
    pub(super) async fn judge(
        &self,
        (request, node): &Pending,
    ) -> Result<Option<Result<(), Breach>>, muster_bus::Error> {
        let Some(name) = request.node().and_then(|name| name.parse().ok()) else {
            return Ok(None);
        };
        let signed = self
            .call(&RenewalCall::Mandate {
                cluster_uid: self.cluster.uid().to_owned(),
                name,
            })
            .await?;
        let mandate =
            signed.and_then(|signed| self.shared.coordinator.verify::<Mandate>(&signed).ok());
        let Some((mandate, name)) = mandate
            .filter(|mandate| mandate.expires > Timestamp::now())
            .zip(request.node())
        else {
            return Ok(None);
        };
        let registration = match node {
            Some(node) if node.uid == mandate.node_uid => Registration::Own(node.created),
            Some(_) => Registration::Foreign,
            None => Registration::None,
        };
        let never = Timestamp::MAX..=Timestamp::MIN;
        Ok(Some(
            Entitlement {
                name,
                hosts: &mandate.hosts,
                bootstrappers: &[],
                window: never,
                registration,
            }
            .judge(request),
        ))
    }

    async fn call(&self, call: &RenewalCall) -> Result<Option<Vec<u8>>, muster_bus::Error> {
        self.shared
            .bus
            .request(subject::renewals(&self.name), call, CALL_LIMIT)
            .await
    }
}
