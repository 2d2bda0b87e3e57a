//! When a join needs no SSH: the job asks for what is recorded, and the cluster says that it still holds.

use muster_messages::host::HostRecord;
use muster_messages::job::{Host, Join};
use muster_messages::task::ReadyNode;
use muster_messages::value::{Ip, SiteName};

/// Whether logging in would leave the record as it is.
pub(crate) fn is_recorded(join: &Join, host: &Host, site: &SiteName, record: &HostRecord) -> bool {
    let (reach, route) = (&host.settings.reach, &record.route);
    record.joined.is_some()
        && (
            site,
            &host.address,
            reach.port,
            &reach.user,
            &reach.credential,
        ) == (
            &route.site,
            &route.address,
            route.port,
            &route.user,
            &route.credential,
        )
        && host
            .name
            .as_ref()
            .is_none_or(|name| *name == record.machine.name)
        && host
            .host_key
            .as_ref()
            .is_none_or(|key| key.fingerprint() == record.machine.host_key.fingerprint())
        && (record.approves_csrs || !join.settings.approve_csrs)
}

/// An address may have gone to a new machine, so a host with no name counts only if the Node still reports it.
pub(crate) fn is_still_joined(
    join: &Join,
    host: &Host,
    record: &HostRecord,
    ready: &ReadyNode,
) -> bool {
    record
        .joined
        .as_ref()
        .is_some_and(|joined| joined.node_uid == ready.node.uid)
        && ready.node.is_of(&record.machine.machine_id)
        && (host.name.is_some()
            || host
                .address
                .parse()
                .is_ok_and(|Ip(ip)| ready.addresses.contains(&ip)))
        && !(join.settings.approve_csrs && ready.awaits_certificate)
}
