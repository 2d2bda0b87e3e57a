//! Reads the assisted service's REST API.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use muster_messages::sealed::Secret;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use serde_json::Value;

const PORT: u16 = 8090;
const MAX_BODY_BYTES: usize = 8 << 20;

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
    /// It answers with status 401.
    Unauthorized,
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
    let server = SocketAddr::from((address, PORT));
    let url = |path: &str| format!("http://{server}/api/assisted-install/v2/{path}");

    let infra_envs = get(url("infra-envs"), token).await?;
    if !infra_envs.is_array() {
        return Err(ReadError::Down);
    }
    let clusters = get(url("clusters"), token).await?;
    let (Some(cluster_id), Some(infra_env_id)) = (single_id(&clusters), single_id(&infra_envs))
    else {
        return Ok(Snapshot::default());
    };

    let (cluster, events) = tokio::try_join!(
        get(url(&format!("clusters/{cluster_id}")), token),
        get(url(&format!("events?infra_env_id={infra_env_id}")), token),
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

async fn get(url: String, token: Option<&Secret>) -> Result<Value, ReadError> {
    let mut request = CLIENT.as_ref().ok_or(ReadError::Down)?.get(url);
    if let Some(token) = token {
        // Older releases read the first header, and newer ones the second. Neither takes a scheme
        // such as Bearer.
        request = request
            .header("Authorization", token.expose())
            .header("Watcher-Authorization", token.expose());
    }

    let mut response = request.send().await.map_err(|_| ReadError::Down)?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => return Err(ReadError::Unauthorized),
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
