//! Answers a request for a page: with the whole page, or with the stream of its changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response, Sse};
use axum::routing::{MethodRouter, get};
use serde_json::json;
use tokio::sync::mpsc;

use super::Console;
use crate::data::{Freshness, Reader};
use crate::live;
use crate::pages::{Problem, Rendered, Screen};
use crate::security::Session;
use crate::view::Params;

/// The query parameter with the version that a page shows. A browser can't set `Last-Event-ID` itself.
const SHOWN: &str = "shown";

type Texts = BTreeMap<String, String>;

/// Returns the route of a page that updates itself.
pub(super) fn page(screen: Screen) -> MethodRouter<Arc<Console>> {
    get(
        move |State(console): State<Arc<Console>>,
              Extension(session): Extension<Arc<Session>>,
              Path(path): Path<Texts>,
              Query(mut query): Query<Texts>,
              headers: HeaderMap| async move {
            let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok());
            let shown = resumed.map(str::to_owned).or(query.remove(SHOWN));
            let params = Params { path, query };
            if headers
                .get(ACCEPT)
                .is_some_and(|accept| accept == "text/event-stream")
            {
                return stream(console, session, screen, params, shown);
            }

            let reader = Reader::new(&console.renderer.data);
            let page = console.renderer.render(screen, &reader, &params).await;
            document(
                &console,
                Some(&session),
                &page,
                Some(live::version_of(&page)),
            )
        },
    )
}

fn stream(
    console: Arc<Console>,
    session: Arc<Session>,
    screen: Screen,
    params: Params,
    shown: Option<String>,
) -> Response {
    let Ok(permit) = console.streams.clone().try_acquire_owned() else {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            "Too many pages are open.\n",
        )
            .into_response();
    };
    let (sender, mut events) = mpsc::channel(1);

    tokio::spawn(async move {
        let is_logged_in = || console.sessions.is_open(&session);
        live::follow(
            &console.renderer,
            screen,
            &params,
            shown,
            sender,
            is_logged_in,
        )
        .await;
        drop(permit);
    });
    Sse::new(futures::stream::poll_fn(move |context| {
        events.poll_recv(context)
    }))
    .into_response()
}

/// Puts a page into the layout. With a `version`, the page updates itself.
pub(super) fn document(
    console: &Console,
    session: Option<&Session>,
    page: &Rendered,
    version: Option<String>,
) -> Response {
    let renderer = &console.renderer;
    let client = &renderer.data.client;
    let rights = match client.user() {
        Some(user) if user.scope.is_limited() => format!("{} of {}", user.role, user.scope),
        Some(user) => user.role.to_string(),
        None if client.is_read_only() => "subscriber".to_owned(),
        None if renderer.data.is_embedded() => "embedded mode".to_owned(),
        None => "unverified".to_owned(),
    };
    let user = session.map(
        |session| json!({"name": client.author(), "rights": rights, "csrf": session.csrf_token}),
    );

    let values = json!({
        "title": page.title,
        "section": page.section,
        "content": page.regions.concat(),
        "version": version,
        "user": user,
    });
    (page.status, Html(renderer.fill("layout.html", &values))).into_response()
}

pub(super) fn problem(console: &Console, session: Option<&Session>, problem: Problem) -> Response {
    document(
        console,
        session,
        &console
            .renderer
            .render_page(problem.into(), &Freshness::default()),
        None,
    )
}

pub(super) async fn not_found(
    State(console): State<Arc<Console>>,
    Extension(session): Extension<Arc<Session>>,
) -> Response {
    problem(
        &console,
        Some(&session),
        Problem::not_found("There is no such page."),
    )
}
