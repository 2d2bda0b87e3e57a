//! The containers of Docker-based clusters. The `docker` command finds the engine, by the user's own context.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;

/// A `docker` command that ends when its child is dropped.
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

/// What the engine knows of the container with exactly this name, or why it can't be told.
pub async fn inspect(name: &str) -> Result<Value, String> {
    let asking = command(&["inspect", "--type", "container", "--", name]).output();
    let output = tokio::time::timeout(Duration::from_secs(10), asking)
        .await
        .map_err(|_| "docker does not answer")?;
    let output = output.map_err(|error| format!("docker could not be run: {error}"))?;
    // It would also take the name for the start of an id.
    let found = serde_json::from_slice::<Vec<Value>>(&output.stdout)
        .unwrap_or_default()
        .pop();
    found
        .filter(|found| found["Name"] == format!("/{name}"))
        .ok_or_else(|| {
            format!(
                "no container {name} was found: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )
        })
}

pub(crate) fn balancer(cluster: &str) -> String {
    format!("{cluster}-lb")
}

pub(crate) fn machine(cluster: &str, machine: &str) -> String {
    if machine.starts_with(cluster) {
        machine.to_owned()
    } else {
        format!("{cluster}-{machine}")
    }
}

/// Where the cluster's load balancer is published on this machine.
pub(crate) async fn published_api(cluster: &str) -> Option<http::Uri> {
    let container = inspect(&balancer(cluster))
        .await
        .inspect_err(|cause| tracing::debug!("{cause}"))
        .ok()?;
    let binding = &container["NetworkSettings"]["Ports"]["6443/tcp"][0];
    let ip = binding["HostIp"]
        .as_str()?
        .parse::<std::net::IpAddr>()
        .ok()
        .filter(|ip| !ip.is_unspecified());
    let address = std::net::SocketAddr::new(
        ip.unwrap_or([127, 0, 0, 1].into()),
        binding["HostPort"].as_str()?.parse().ok()?,
    );
    format!("https://{address}").parse().ok()
}
