//! Reboots a host, at most once for each boot.

use std::time::Duration;

use muster_messages::failure::Failure;
use tokio::time::Instant;

use crate::host::{Remote, Script};

/// How long a host may stay up after it has been told to reboot.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The kernel's random id for one boot of a host. Its Node reports the same as `bootID`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BootId(String);

/// Returns the id of the host's current boot.
pub(crate) async fn boot_id(host: &mut Remote) -> Result<BootId, Failure> {
    run(host, "").await
}

/// Reboots the host if it is still in the boot `current`, and waits until it is back.
///
/// Returns the new boot's id, or `None` if the host did not go down. If the host has already
/// rebooted, this does nothing, so it may be repeated with the same id.
pub(crate) async fn reboot(host: &mut Remote, current: &BootId) -> Result<Option<BootId>, Failure> {
    let started = Instant::now();
    loop {
        // While the host is down, this waits to reconnect.
        let boot = run(host, &current.0).await?;
        if boot != *current {
            return Ok(Some(boot));
        }
        if started.elapsed() > SHUTDOWN_LIMIT {
            return Ok(None);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn run(host: &mut Remote, boot_to_end: &str) -> Result<BootId, Failure> {
    let script = Script::new("reboot", include_str!("reboot.sh")).with("boot_to_end", boot_to_end);
    Ok(BootId(host.run(&script).await?.text("boot")))
}
