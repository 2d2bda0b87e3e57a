//! Reads the assisted service's REST API.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use muster_messages::sealed::Secret;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use serde_json::Value;

const PORT: u16 = 8090;
const MAX_BODY_BYTES: usize = 8 << 20;

/// The header for a watcher's token, from OpenShift 4.18. Neither header takes a scheme.
const WATCHER_HEADER: &str = "Watcher-Authorization";

/// The header for the one token of OpenShift 4.17. A watcher's token in it gets 403, whatever
/// other headers the request has.
const USER_HEADER: &str = "Authorization";

/// A client that uses no proxy and follows no redirect, so that the token goes nowhere else.
static CLIENT: LazyLock<Option<Client>> = LazyLock::new(|| {
    Client::builder()
        .no_proxy()
        .redirect(Policy::none())
        .tls_certs_only([])
        .connect_timeout(Duration::from_secs(2))
        .timeout(Duration::from_secs(10))
        .build()
        .ok()
});

/// Why the service could not be read.
pub(crate) enum ReadError {
    /// Nothing answers as the service would.
    Down,
    /// It answers with status 401, or with 403 to a token.
    Unauthorized(StatusCode),
}

/// The service's state at one moment. A part that it does not have yet is null.
#[derive(Default)]
pub(crate) struct Snapshot {
    /// The cluster and its hosts. A watcher's token may not read the hosts by themselves.
    pub(super) cluster: Value,
    /// Oldest first.
    pub(super) events: Value,
}

/// Reads the service on the machine at `address`.
pub(crate) async fn read(address: IpAddr, token: Option<&Secret>) -> Result<Snapshot, ReadError> {
    let Some(token) = token else {
        return read_as(address, None).await;
    };

    let mut result = Err(ReadError::Down);
    for header in headers_for(token.expose()) {
        result = read_as(address, Some(Login { header, token })).await;
        if !matches!(
            result,
            Err(ReadError::Unauthorized(StatusCode::UNAUTHORIZED))
        ) {
            break;
        }
    }
    result
}

/// A token, and the one header in which it is sent.
#[derive(Clone, Copy)]
struct Login<'a> {
    header: &'static str,
    token: &'a Secret,
}

/// Returns the header that a token's claims call for. Without claims, each header gets a try.
fn headers_for(token: &str) -> &'static [&'static str] {
    let claims = token
        .split('.')
        .nth(1)
        .and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok())
        .and_then(|json| serde_json::from_slice::<Value>(&json).ok());

    match claims {
        Some(claims) if claims["auth_scheme"] == "watcherAuth" => &[WATCHER_HEADER],
        Some(_) => &[USER_HEADER],
        None => &[WATCHER_HEADER, USER_HEADER],
    }
}

async fn read_as(address: IpAddr, login: Option<Login<'_>>) -> Result<Snapshot, ReadError> {
    let server = SocketAddr::from((address, PORT));
    let url = |path: &str| format!("http://{server}/api/assisted-install/v2/{path}");

    let infra_envs = get(url("infra-envs"), login).await?;
    if !infra_envs.is_array() {
        return Err(ReadError::Down);
    }
    let clusters = get(url("clusters"), login).await?;
    let (Some(cluster_id), Some(infra_env_id)) = (single_id(&clusters), single_id(&infra_envs))
    else {
        return Ok(Snapshot::default());
    };

    let (cluster, events) = tokio::try_join!(
        get(url(&format!("clusters/{cluster_id}")), login),
        get(url(&format!("events?infra_env_id={infra_env_id}")), login),
    )?;
    Ok(Snapshot { cluster, events })
}

/// Returns the id of a list's item, if it has exactly one and the id is safe to put in a URL.
fn single_id(list: &Value) -> Option<&str> {
    let [item] = list.as_array()?.as_slice() else {
        return None;
    };
    item["id"]
        .as_str()
        .filter(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}

async fn get(url: String, login: Option<Login<'_>>) -> Result<Value, ReadError> {
    let mut request = CLIENT.as_ref().ok_or(ReadError::Down)?.get(url);
    if let Some(Login { header, token }) = login {
        request = request.header(header, token.expose());
    }

    let mut response = request.send().await.map_err(|_| ReadError::Down)?;
    match response.status() {
        StatusCode::OK => {}
        status @ StatusCode::UNAUTHORIZED => return Err(ReadError::Unauthorized(status)),
        status @ StatusCode::FORBIDDEN if login.is_some() => {
            return Err(ReadError::Unauthorized(status));
        }
        _ => return Err(ReadError::Down),
    }

    let mut body = Vec::new();
    while body.len() < MAX_BODY_BYTES
        && let Some(chunk) = response.chunk().await.map_err(|_| ReadError::Down)?
    {
        body.extend(chunk);
    }
    serde_json::from_slice(&body).map_err(|_| ReadError::Down)
}
