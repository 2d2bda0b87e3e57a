//! Where a service shows its metrics and its health.

use std::net::{Ipv4Addr, SocketAddr};

use muster_metrics::Server;
use tokio::net::TcpListener;

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(super) struct ListenFlags {
    /// Where /metrics, /healthz and /readyz are served [default: 127.0.0.1:9464, for an agent 9465, or a free port]
    #[arg(long, env = "MUSTER_METRICS_LISTEN", value_name = "IP:PORT", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
}

impl ListenFlags {
    pub(super) async fn serve(&self, usual_port: u16) -> Result<Server> {
        let local = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let wanted = self
            .metrics_listen
            .map_or_else(|| vec![local(usual_port), local(0)], |given| vec![given]);
        let unusable = |error| {
            Error::bad_input(format!(
                "could not listen on {}: {error}; change --metrics-listen",
                wanted[0]
            ))
        };
        let listener = TcpListener::bind(&wanted[..]).await.map_err(unusable)?;
        tracing::info!(
            "metrics at http://{}/metrics",
            listener.local_addr().map_err(unusable)?
        );
        Ok(Server::start(listener))
    }
}

/// A pod's spec can't know whether its address needs brackets, so IPv4 may have them too.
fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    text.parse()
        .or_else(|_| text.replace(['[', ']'], "").parse())
        .map_err(|_| "write it as in 0.0.0.0:9464")
}
