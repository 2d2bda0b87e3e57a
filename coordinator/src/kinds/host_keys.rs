//! `HostKeys`: pins the SSH key that a host has shown.

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::{Host, HostKeys, JobSpec};
use muster_messages::pins::PinId;
use muster_messages::value::{HostKey, SiteName};

use crate::error::Error;
use crate::store::{HostRecords, Pins};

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

/// Warns of each host record that requires another key than `key` at the host's address.
///
/// The record is left as it is, since the address may have gone to another machine.
pub(super) async fn conflicts(
    hosts: &HostRecords,
    site: &SiteName,
    host: &Host,
    key: &HostKey,
) -> Result<Vec<Check>, Error> {
    let id = PinId::of(host);
    let conflicts = |record: &&HostRecord| {
        record.route.site == *site
            && record.route.address.eq_ignore_ascii_case(&host.address)
            && PinId::of_route(&record.route) == id
            && record.pinned_key().is_some_and(|it| !it.is_same_as(key))
    };
    let warning = |record: &HostRecord| {
        let name = &record.machine.name;
        let fingerprint = key.fingerprint();
        Check::warning(
            Code::SSH_HOST_KEY_MISMATCH,
            format!(
                "the host record of {name} has another key, which jobs for {name} still require"
            ),
            format!(
                "if the machine was reinstalled or swapped, run `muster replace {name} --host-key \
                 {fingerprint}`; if only its key has changed, run `muster hosts pin {name} \
                 {fingerprint}`"
            ),
        )
    };

    let records = hosts.snapshot().await?;
    Ok(records.values().filter(conflicts).map(warning).collect())
}
