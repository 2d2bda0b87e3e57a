//! The containers of Cluster API's Docker-based clusters.
//!
//! This runs the `docker` command, so that the user's own context finds the engine.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

const INSPECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Builds a `docker` command with piped output, whose process is killed when it is dropped.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new("docker");
    command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

/// Returns what `docker inspect` says of the container with exactly this name.
pub async fn inspect(name: &str) -> Result<Value, String> {
    let running = command(&["inspect", "--type", "container", "--", name]).output();
    let output = tokio::time::timeout(INSPECT_TIMEOUT, running)
        .await
        .map_err(|_| "timed out waiting for docker")?
        .map_err(|error| format!("docker could not be run: {error}"))?;

    let mut containers: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match containers.pop() {
        // Docker would also take the name for the start of an id.
        Some(container) if container["Name"] == format!("/{name}") => Ok(container),
        _ => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            Err(format!("no container {name} was found: {}", stderr.trim()))
        }
    }
}

/// Returns the name of the container that is a cluster's load balancer.
pub(crate) fn load_balancer_container(cluster: &str) -> String {
    format!("{cluster}-lb")
}

/// Returns the name of the container that is a Machine.
pub(crate) fn machine_container(cluster: &str, machine: &str) -> String {
    if machine.starts_with(cluster) {
        machine.to_owned()
    } else {
        format!("{cluster}-{machine}")
    }
}

/// Returns the URL at which a cluster's load balancer is published on this machine.
pub(crate) async fn published_api_url(cluster: &str) -> Option<http::Uri> {
    let container = inspect(&load_balancer_container(cluster))
        .await
        .inspect_err(|cause| tracing::debug!("{cause}"))
        .ok()?;

    let binding = &container["NetworkSettings"]["Ports"]["6443/tcp"][0];
    let port = binding["HostPort"].as_str()?.parse().ok()?;
    let ip = match binding["HostIp"].as_str()?.parse::<IpAddr>() {
        Ok(ip) if !ip.is_unspecified() => ip,
        _ => Ipv4Addr::LOCALHOST.into(),
    };
    format!("https://{}", SocketAddr::new(ip, port))
        .parse()
        .ok()
}
