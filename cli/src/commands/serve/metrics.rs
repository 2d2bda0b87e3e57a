//! The HTTP server on which a service shows its metrics and its health.

use std::net::{Ipv4Addr, SocketAddr};

use muster_metrics::{Page, Server};
use tokio::net::TcpListener;

use crate::error::{Error, Result};

pub(super) const COORDINATOR_PORT: u16 = 9464;
pub(super) const AGENT_PORT: u16 = 9465;

/// The flag that says where the server listens.
#[derive(clap::Args)]
pub(super) struct MetricsFlags {
    /// Address for /metrics, /healthz and /readyz [default: 127.0.0.1:9464, or a free port if that is taken]
    #[arg(long, env = "MUSTER_METRICS_LISTEN", value_name = "IP:PORT", value_parser = parse_address)]
    metrics_listen: Option<SocketAddr>,
}

impl MetricsFlags {
    /// Starts the server. It reports that the service is not ready until [`serve_until`] runs.
    pub(super) async fn listen(&self, default_port: u16) -> Result<Server> {
        let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let candidates = match self.metrics_listen {
            Some(address) => vec![address],
            None => vec![loopback(default_port), loopback(0)],
        };

        let unusable = |error| {
            Error::bad_input(format!(
                "could not listen on {}: {error}; change --metrics-listen",
                candidates[0]
            ))
        };
        let listener = TcpListener::bind(&candidates[..]).await.map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;

        tracing::info!("metrics at http://{address}/metrics");
        Ok(Server::start(listener))
    }
}

/// Parses `IP:PORT`. IPv4 may have brackets too, since a pod's spec can't know if it needs them.
fn parse_address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    text.parse()
        .or_else(|_| text.replace(['[', ']'], "").parse())
        .map_err(|_| "write it as in 0.0.0.0:9464")
}

/// Shows the service's gauges, and reports it as ready while `is_ready` says so, until `stop`.
pub(super) async fn serve_until(
    stop: impl Future,
    server: &Server,
    is_ready: impl Fn() -> bool + Send + Sync + 'static,
    gauges: impl Fn(&mut Page) + Send + Sync + 'static,
) {
    server.show(is_ready, gauges);
    tracing::info!("ready");

    stop.await;

    tracing::info!("stopping");
    server.withdraw();
}
