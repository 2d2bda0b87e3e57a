//! The way to one kubelet: directly where that works, and else through the API server.

use std::time::Duration;

use muster_cluster::kubelet::{Endpoint, Link, Summary};
use muster_cluster::nodes::NodeSummary;
use muster_messages::sample::{Trouble, Via};
use tokio::time::Instant;

use super::ClusterRole;
use crate::stats::trouble;

/// A firewall may drop the direct route's packets, so the proxy does not wait for it to fail.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long the proxy is kept to, once it alone has worked.
const DETOUR: Duration = Duration::from_secs(600);
const USUAL_PORT: u16 = 10250;

#[derive(Default)]
pub(super) struct Route {
    pub(super) link: Link,
    detour_since: Option<Instant>,
}

impl Route {
    /// edgecore listens only on its own loopback.
    pub(super) fn first(&self, node: &NodeSummary, allowed: &[Via]) -> Via {
        let needs_proxy = node.is_edge
            || self
                .detour_since
                .is_some_and(|since| since.elapsed() < DETOUR);
        if allowed.contains(&Via::Proxy) && (needs_proxy || !allowed.contains(&Via::Direct)) {
            Via::Proxy
        } else {
            Via::Direct
        }
    }

    pub(super) async fn summary(
        &mut self,
        role: &ClusterRole,
        node: &NodeSummary,
    ) -> (Via, Result<Summary, Trouble>) {
        let allowed = &role.stats.config.routes;
        let proxy = async {
            role.cluster
                .summary_by_proxy(&node.name)
                .await
                .map_err(|error| trouble(Via::Proxy, error))
        };
        if self.first(node, allowed) == Via::Proxy {
            let since = self.detour_since.take();
            return (
                Via::Proxy,
                proxy.await.inspect(|_| self.detour_since = since),
            );
        }
        let (endpoints, credentials) = (endpoints(node), role.stats.credentials.as_ref());
        let direct = async {
            self.link
                .summary(&endpoints, credentials)
                .await
                .map_err(|error| trouble(Via::Direct, error))
        };
        if !allowed.contains(&Via::Proxy) {
            return (Via::Direct, direct.await);
        }
        let (via, answer) = either(direct, proxy).await;
        self.detour_since = (via == Via::Proxy).then(Instant::now);
        (via, answer)
    }
}

fn endpoints(node: &NodeSummary) -> Vec<Endpoint> {
    let port = node.detail.kubelet_port.unwrap_or(USUAL_PORT);
    node.addresses
        .iter()
        .take(4)
        .map(|ip| Endpoint {
            host: ip.to_string(),
            port,
            tls_name: Some(ip.to_string()),
        })
        .collect()
}

/// The first that succeeds, or the failures of both.
async fn either(
    direct: impl Future<Output = Result<Summary, Trouble>>,
    proxy: impl Future<Output = Result<Summary, Trouble>>,
) -> (Via, Result<Summary, Trouble>) {
    let (mut direct, mut proxy) = (std::pin::pin!(direct), std::pin::pin!(proxy));
    let (mut by_direct, mut by_proxy) = (
        tokio::time::timeout(HEAD_START, &mut direct).await.ok(),
        None,
    );
    loop {
        match (by_direct, by_proxy) {
            (Some(Ok(summary)), _) => return (Via::Direct, Ok(summary)),
            (_, Some(Ok(summary))) => return (Via::Proxy, Ok(summary)),
            (Some(Err(first)), Some(Err(Trouble { message, .. }))) => {
                return (
                    Via::Direct,
                    Err(Trouble {
                        message: format!("{}; {message}", first.message),
                        ..first
                    }),
                );
            }
            unsettled => (by_direct, by_proxy) = unsettled,
        }
        tokio::select! {
            answer = &mut direct, if by_direct.is_none() => by_direct = Some(answer),
            answer = &mut proxy, if by_proxy.is_none() => by_proxy = Some(answer),
        }
    }
}
