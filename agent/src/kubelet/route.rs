//! Chooses the route to one kubelet: direct where that works, and else through the API server.

use std::pin::pin;
use std::time::Duration;

use futures::TryFutureExt;
use muster_cluster::Cluster;
use muster_cluster::kubelet::{Credentials, Endpoint, Link, Summary};
use muster_cluster::nodes::NodeSummary;
use muster_messages::sample::{Trouble, Via};
use tokio::time::Instant;

use super::{DEFAULT_PORT, scrape};

/// How long the direct route is tried alone.
///
/// A firewall may drop its packets, so the proxy does not wait for it to fail.
const DIRECT_HEAD_START: Duration = Duration::from_secs(1);

/// How long the proxy is preferred after it has worked where the direct route did not.
const PREFER_PROXY_FOR: Duration = Duration::from_secs(600);

/// How many of a Node's addresses the direct route tries.
const MAX_ADDRESSES: usize = 4;

/// The routes that an agent may take to its cluster's kubelets, and what each needs.
pub(super) struct Routes {
    pub(super) allowed: Vec<Via>,
    /// For the proxy route.
    pub(super) api: Cluster,
    /// For the direct route.
    pub(super) credentials: Option<Credentials>,
}

/// The connection to one kubelet, and which route has worked for it.
#[derive(Default)]
pub(super) struct Route {
    pub(super) link: Link,
    prefers_proxy_since: Option<Instant>,
}

impl Route {
    /// Returns the route to try first.
    pub(super) fn preferred(&self, routes: &Routes, node: &NodeSummary) -> Via {
        let prefers_proxy = self
            .prefers_proxy_since
            .is_some_and(|since| since.elapsed() < PREFER_PROXY_FOR);
        // edgecore listens only on its own loopback address.
        let needs_proxy = node.is_edge || prefers_proxy || !routes.allowed.contains(&Via::Direct);

        if needs_proxy && routes.allowed.contains(&Via::Proxy) {
            Via::Proxy
        } else {
            Via::Direct
        }
    }

    /// Fetches the kubelet's summary, and returns it with the route that it came by.
    pub(super) async fn fetch_summary(
        &mut self,
        routes: &Routes,
        node: &NodeSummary,
    ) -> (Via, Result<Summary, Trouble>) {
        let proxy = routes
            .api
            .summary_by_proxy(&node.name)
            .map_err(|error| scrape::explain(Via::Proxy, error));

        if self.preferred(routes, node) == Via::Proxy {
            // The preference is taken out first, so that it also ends if this request is dropped.
            let since = self.prefers_proxy_since.take();
            let answer = proxy.await;
            if answer.is_ok() {
                self.prefers_proxy_since = since;
            }
            return (Via::Proxy, answer);
        }

        let endpoints = endpoints(node);
        let direct = self
            .link
            .summary(&endpoints, routes.credentials.as_ref())
            .map_err(|error| scrape::explain(Via::Direct, error));
        if !routes.allowed.contains(&Via::Proxy) {
            return (Via::Direct, direct.await);
        }

        let (via, answer) = race(direct, proxy).await;
        self.prefers_proxy_since = match via {
            Via::Proxy => Some(Instant::now()),
            _ => None,
        };
        (via, answer)
    }
}

fn endpoints(node: &NodeSummary) -> Vec<Endpoint> {
    let port = node.detail.kubelet_port.unwrap_or(DEFAULT_PORT);
    node.addresses
        .iter()
        .take(MAX_ADDRESSES)
        .map(|ip| Endpoint {
            host: ip.to_string(),
            port,
            tls_name: Some(ip.to_string()),
        })
        .collect()
}

/// Returns the first summary that arrives by either route, or the errors of both.
async fn race(
    direct: impl Future<Output = Result<Summary, Trouble>>,
    proxy: impl Future<Output = Result<Summary, Trouble>>,
) -> (Via, Result<Summary, Trouble>) {
    let mut direct = pin!(direct);
    let mut proxy = pin!(proxy);

    // Each branch returns a summary, or waits for the other route.
    let (direct_error, proxy_answer) = tokio::select! {
        biased;
        answer = &mut direct => match answer {
            Ok(summary) => return (Via::Direct, Ok(summary)),
            Err(direct_error) => (direct_error, proxy.await),
        },
        answer = after(DIRECT_HEAD_START, &mut proxy) => match answer {
            Ok(summary) => return (Via::Proxy, Ok(summary)),
            Err(proxy_error) => match direct.await {
                Ok(summary) => return (Via::Direct, Ok(summary)),
                Err(direct_error) => (direct_error, Err(proxy_error)),
            },
        },
    };

    match proxy_answer {
        Ok(summary) => (Via::Proxy, Ok(summary)),
        Err(proxy_error) => {
            let both = Trouble {
                reason: direct_error.reason,
                message: format!("{}; {}", direct_error.message, proxy_error.message),
            };
            (Via::Direct, Err(both))
        }
    }
}

/// Starts `work` after `delay`.
async fn after<T>(delay: Duration, work: impl Future<Output = T>) -> T {
    tokio::time::sleep(delay).await;
    work.await
}
