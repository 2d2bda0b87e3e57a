//! The HTTP server for `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use parking_lot::RwLock;
use tokio::net::TcpListener;

use crate::page::Page;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The callbacks through which a running service reports.
struct Service {
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    add_gauges: Box<dyn Fn(&mut Page) + Send + Sync>,
}

/// A handle on the HTTP server, which runs for as long as the process does.
///
/// `/healthz` succeeds at once. `/readyz` succeeds while a service is shown and says it is ready.
#[derive(Clone)]
pub struct Server(Arc<RwLock<Option<Service>>>);

impl Server {
    /// Starts to answer requests on `listener`.
    pub fn start(listener: TcpListener) -> Self {
        let server = Self(Arc::default());
        let routes = Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .with_state(server.clone());

        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }

    /// Shows a service that has started: `is_ready` answers `/readyz`, and `gauges` adds to
    /// `/metrics`.
    pub fn show(
        &self,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
        gauges: impl Fn(&mut Page) + Send + Sync + 'static,
    ) {
        *self.0.write() = Some(Service {
            is_ready: Box::new(is_ready),
            add_gauges: Box::new(gauges),
        });
    }

    /// Stops showing the service, when that is about to stop.
    pub fn withdraw(&self) {
        *self.0.write() = None;
    }

    fn is_ready(&self) -> bool {
        self.0
            .read()
            .as_ref()
            .is_some_and(|service| (service.is_ready)())
    }

    fn metrics_text(&self) -> String {
        let version = ("version", env!("CARGO_PKG_VERSION").to_owned());

        let mut page = Page::default();
        page.gauge("muster_build_info", "Always 1.", [([version], 1.0)]);
        page.gauge(
            "muster_ready",
            "Whether this process has started, is connected to NATS, and can use the store if it needs that.",
            [([], self.is_ready().into())],
        );
        page.add_families(&prometheus::gather());
        if let Some(service) = &*self.0.read() {
            (service.add_gauges)(&mut page);
        }
        page.into()
    }
}

async fn metrics(State(server): State<Server>) -> Result<impl IntoResponse, StatusCode> {
    // The page of a large fleet takes long enough to hold up other tasks.
    let text = tokio::task::spawn_blocking(move || server.metrics_text())
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text))
}

async fn readiness(State(server): State<Server>) -> (StatusCode, &'static str) {
    if server.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        let reason = "starting, stopping, not connected to NATS, or without its store\n";
        (StatusCode::SERVICE_UNAVAILABLE, reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_counts_only_while_it_is_shown() {
        let server = Server(Arc::default());
        assert!(server.metrics_text().contains("\nmuster_ready 0\n"));

        server.show(|| true, |page| page.gauge("jobs", "Jobs.", [([], 3.0)]));
        let text = server.metrics_text();
        assert!(text.contains("\nmuster_ready 1\n"));
        assert!(text.contains("\njobs 3\n"));

        server.withdraw();
        assert!(!server.is_ready());
        assert!(!server.metrics_text().contains("\njobs 3\n"));
    }
}
