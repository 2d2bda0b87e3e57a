//! `HostKeys`: pins the SSH key that a host has shown.

use muster_messages::failure::{Code, Failure};
use muster_messages::job::{HostKeys, JobSpec};
use muster_messages::value::{HostKey, SiteName};

use crate::error::Error;
use crate::store::Pins;

/// Pins `key` to the host at `index`. Returns a failure if another key was pinned first.
pub(super) async fn pin(
    pins: &Pins,
    scan: &HostKeys,
    index: usize,
    site: &SiteName,
    key: &HostKey,
) -> Result<Option<Failure>, Error> {
    let Some(host) = scan.host(index, None) else {
        return Ok(None);
    };
    if pins.pin(site, &host, key, scan.replace).await? {
        return Ok(None);
    }
    Ok(Some(Failure::new(
        Code::SSH_HOST_KEY_MISMATCH,
        "a different host key was pinned while this job was running",
        "scan the host again",
    )))
}
