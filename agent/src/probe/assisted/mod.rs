//! The REST API of the assisted service, which runs on a new OpenShift node while that is installed.

mod digest;

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use muster_messages::ticket::Secret;
use reqwest::{Client, StatusCode};
use serde_json::Value;

pub(super) use digest::Digest;

const PORT: u16 = 8090;
const LARGEST_REPLY: usize = 8 << 20;

/// The token must reach no proxy, and no place that the service redirects to.
static CLIENT: LazyLock<Option<Client>> = LazyLock::new(|| {
    let plain = Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([]);
    plain
        .connect_timeout(Duration::from_secs(2))
        .timeout(Duration::from_secs(10))
        .build()
        .ok()
});

pub(super) enum Silence {
    /// Nothing answers as the service would.
    Down,
    Unauthorized,
}

/// What the service says now. A part that it does not have yet is null.
#[derive(Default)]
pub(super) struct Reading {
    /// With its hosts, which a watcher may not read by themselves.
    cluster: Value,
    /// Oldest first.
    events: Value,
}

pub(super) async fn read(address: IpAddr, token: Option<&Secret>) -> Result<Reading, Silence> {
    let get = |path: String| {
        get(
            format!(
                "http://{}/api/assisted-install/v2/{path}",
                SocketAddr::from((address, PORT))
            ),
            token,
        )
    };
    let infra_envs = get("infra-envs".to_owned()).await?;
    if !infra_envs.is_array() {
        return Err(Silence::Down);
    }
    let Some((cluster, infra_env)) =
        only_id(&get("clusters".to_owned()).await?).zip(only_id(&infra_envs))
    else {
        return Ok(Reading::default());
    };
    let (cluster, events) = tokio::try_join!(
        get(format!("clusters/{cluster}")),
        get(format!("events?infra_env_id={infra_env}"))
    )?;
    Ok(Reading { cluster, events })
}

fn only_id(list: &Value) -> Option<String> {
    let [item] = list.as_array()?.as_slice() else {
        return None;
    };
    item["id"]
        .as_str()
        .filter(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
        .map(str::to_owned)
}

async fn get(url: String, token: Option<&Secret>) -> Result<Value, Silence> {
    let mut request = CLIENT.as_ref().ok_or(Silence::Down)?.get(url);
    // Older releases read the first header and newer ones the second. Neither takes a scheme such as Bearer.
    for (header, token) in ["Authorization", "Watcher-Authorization"]
        .into_iter()
        .zip(token.into_iter().cycle())
    {
        request = request.header(header, token.expose());
    }
    let mut response = request.send().await.map_err(|_| Silence::Down)?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => return Err(Silence::Unauthorized),
        _ => return Err(Silence::Down),
    }
    let mut body = Vec::new();
    while body.len() < LARGEST_REPLY
        && let Some(chunk) = response.chunk().await.map_err(|_| Silence::Down)?
    {
        body.extend(chunk);
    }
    serde_json::from_slice(&body).map_err(|_| Silence::Down)
}
