//! What every request must pass, and the login.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::header::{COOKIE, HOST, HeaderName, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::{Console, show};
use crate::pages::Problem;
use crate::security::{RESPONSE_HEADERS, Session};

/// Returns a header's text. One that is not text counts as empty, and not as missing.
fn text_of(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}

/// Refuses a request for another host or from another website, and adds the security headers.
pub(super) async fn check_origin(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let host = text_of(request.headers(), HOST).unwrap_or_default();
    let mut response = if console
        .origins
        .allow(host, text_of(request.headers(), ORIGIN))
    {
        next.run(request).await
    } else {
        let reason = "This request is for another host name, or comes from another website. To reach the \
                      console under another name, start it with `muster console --url URL`.\n";
        (StatusCode::FORBIDDEN, reason).into_response()
    };

    for (name, value) in RESPONSE_HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn find_session(console: &Console, headers: &HeaderMap) -> Option<Arc<Session>> {
    console.sessions.find(text_of(headers, COOKIE)?)
}

/// Refuses a request without a session, and passes the session on to the handler.
pub(super) async fn require_session(
    State(console): State<Arc<Console>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(session) = find_session(&console, request.headers()) else {
        return refuse_login(&console, "You are not logged in");
    };
    request.extensions_mut().insert(session);
    next.run(request).await
}

/// Exchanges the one-time token for a session's cookie.
pub(super) async fn log_in(
    State(console): State<Arc<Console>>,
    method: Method,
    Query(query): Query<BTreeMap<String, String>>,
) -> Response {
    // A program that only checks the link must not use the token up.
    if method == Method::HEAD {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    match query
        .get("token")
        .and_then(|token| console.sessions.log_in(token))
    {
        Some(cookie) => ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response(),
        None => refuse_login(&console, "This login link is no longer valid"),
    }
}

fn refuse_login(console: &Console, title: &str) -> Response {
    let advice = "Open the last link that `muster console` has printed. Each link works once, and the \
                  command then prints a new one.";
    show::problem(
        console,
        None,
        Problem::new(StatusCode::UNAUTHORIZED, title, advice),
    )
}
