//! The routes, and the listener.

mod actions;
mod guard;
mod show;

use std::io;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get, post};
use axum::{Router, middleware};
use tls_listener::TlsListener;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use crate::Options;
use crate::data::Data;
use crate::pages::{Renderer, Screen};
use crate::security::{Announce, Origins, Sessions};
use crate::view;

/// The most pages that are kept up to date at once. A tab in the background does not count.
const MAX_STREAMS: usize = 200;
const MAX_BODY_BYTES: usize = 4096;

/// What all requests share.
struct Console {
    renderer: Renderer,
    origins: Origins,
    sessions: Sessions,
    submissions: actions::Submissions,
    streams: Arc<Semaphore>,
}

pub(crate) async fn serve(
    data: Data,
    listener: TcpListener,
    options: Options,
    announce: Announce,
) -> io::Result<()> {
    let templates = view::load_templates().map_err(io::Error::other)?;
    let origins = Origins::new(
        listener.local_addr()?,
        options.tls.is_some(),
        options.public_url,
    )?;
    let routes = routes(Arc::new(Console {
        renderer: Renderer { data, templates },
        sessions: Sessions::new(origins.url().clone(), announce),
        origins,
        submissions: actions::Submissions::default(),
        streams: Arc::new(Semaphore::new(MAX_STREAMS)),
    }));

    match options.tls {
        Some(tls) => axum::serve(TlsListener::new(TlsAcceptor::from(tls), listener), routes).await,
        None => axum::serve(listener, routes).await,
    }
}

fn routes(console: Arc<Console>) -> Router {
    let for_sessions = Router::new()
        .route("/", show::page(Screen::Fleet))
        .route("/sites/{site}", show::page(Screen::Site))
        .route("/nodes", show::page(Screen::Nodes))
        .route("/nodes/{cluster}/{node}", show::page(Screen::Node))
        .route("/jobs", show::page(Screen::Jobs))
        .route("/jobs/{job}", show::page(Screen::Job))
        .route(
            "/jobs/{job}/{action}",
            get(actions::confirm).post(actions::perform),
        )
        .route("/csrs", show::page(Screen::Csrs))
        .route("/audit", show::page(Screen::Audit))
        .route("/session", get(StatusCode::NO_CONTENT))
        .route("/logout", post(actions::log_out).get(show::not_found))
        .fallback(show::not_found)
        .layer(middleware::from_fn_with_state(
            console.clone(),
            guard::require_session,
        ));

    Router::new()
        .route("/login", get(guard::log_in))
        .route(
            "/assets/console.css",
            asset("text/css", include_str!("../../assets/console.css")),
        )
        .route(
            "/assets/console.js",
            asset("text/javascript", include_str!("../../assets/console.js")),
        )
        .route(
            "/assets/icon.svg",
            asset("image/svg+xml", include_str!("../../assets/icon.svg")),
        )
        .merge(for_sessions)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(
            console.clone(),
            guard::check_origin,
        ))
        .with_state(console)
}

fn asset(media_type: &str, text: &'static str) -> MethodRouter<Arc<Console>> {
    get((
        [(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))],
        text,
    ))
}
