//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::{Arc, PoisonError, RwLock};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::Page;

/// What a running service shows.
struct Source {
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    gauges: Box<dyn Fn(&mut Page) + Send + Sync>,
}

/// Serves for as long as the process runs. It is healthy at once, and ready while it has a service to show.
#[derive(Clone)]
pub struct Server(Arc<RwLock<Option<Source>>>);

impl Server {
    /// Starts to answer.
    pub fn start(listener: TcpListener) -> Self {
        let server = Self(Arc::default());
        let routes = Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness));
        tokio::spawn(axum::serve(listener, routes.with_state(server.clone())).into_future());
        server
    }

    /// Shows a service that has started.
    pub fn show(
        &self,
        is_ready: impl Fn() -> bool + Send + Sync + 'static,
        gauges: impl Fn(&mut Page) + Send + Sync + 'static,
    ) {
        let source = Source {
            is_ready: Box::new(is_ready),
            gauges: Box::new(gauges),
        };
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(source);
    }

    /// Stops showing it, as it is about to stop.
    pub fn withdraw(&self) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn is_ready(&self) -> bool {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .is_some_and(|source| (source.is_ready)())
    }

    fn page(&self) -> String {
        let mut page = Page::default();
        page.gauge(
            "muster_build_info",
            "Always 1.",
            [([("version", env!("CARGO_PKG_VERSION").to_owned())], 1.0)],
        );
        page.gauge(
            "muster_ready",
            "Whether this process has started and is connected.",
            [([], self.is_ready().into())],
        );
        page.add(&prometheus::gather());
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(|source| (source.gauges)(&mut page));
        page.into()
    }
}

async fn metrics(State(server): State<Server>) -> Result<impl IntoResponse, StatusCode> {
    // A fleet's page takes long enough to hold up other work.
    let page = tokio::task::spawn_blocking(move || server.page())
        .await
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        page,
    ))
}

async fn readiness(State(server): State<Server>) -> (StatusCode, &'static str) {
    if server.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "starting, stopping, or not connected to NATS\n",
        )
    }
}
