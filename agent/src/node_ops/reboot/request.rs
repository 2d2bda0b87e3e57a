//! Reboots a host that is not a node yet, at most once for each boot.

use std::time::Duration;

use muster_messages::failure::Failure;
use tokio::time::Instant;

use crate::host::{BootId, Remote, Script};

/// How long a host may stay up after it has been told to reboot.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Reboots the host if it is still in the boot `current`, and waits until it is back.
///
/// Returns the new boot's id, or `None` if the host did not go down. If the host has already
/// rebooted, this does nothing, so it may be repeated with the same id.
pub(crate) async fn reboot(host: &mut Remote, current: &BootId) -> Result<Option<BootId>, Failure> {
    let script = Script::new("reboot", include_str!("request.sh"));
    let script = script.with("boot_to_end", current.as_str());

    let started = Instant::now();
    loop {
        // While the host is down, this waits to reconnect.
        let boot = BootId::read(&host.run(&script).await?);
        if boot != *current {
            return Ok(Some(boot));
        }
        if started.elapsed() > SHUTDOWN_LIMIT {
            return Ok(None);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
