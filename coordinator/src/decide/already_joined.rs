//! Decides when a join needs no SSH: the job asks for what is recorded, and the cluster confirms
//! that the record still holds.

use muster_messages::host::HostRecord;
use muster_messages::job::{Host, Join};
use muster_messages::query::ReadyNode;
use muster_messages::value::{Ip, SiteName};

/// Returns whether a host has joined, and joining it again would leave its record as it is.
pub(crate) fn matches_record(
    join: &Join,
    host: &Host,
    site: &SiteName,
    record: &HostRecord,
) -> bool {
    let access = &host.settings.reach;
    let route = &record.route;
    let has_same_route = *site == route.site
        && host.address == route.address
        && access.port == route.port
        && access.user == route.user
        && access.credential == route.credential;

    let recorded = &record.machine;
    let has_same_name = host.name.as_ref().is_none_or(|name| *name == recorded.name);
    let given_key = host.host_key.as_ref();
    let has_same_key =
        given_key.is_none_or(|key| key.fingerprint() == recorded.host_key.fingerprint());
    let adds_approval = join.settings.approve_csrs && !record.approves_csrs;
    // Only a watch can set these labels.
    let may_add_labels = !host.settings.labels_through_api(recorded.method).is_empty();

    let is_same_host = has_same_route && has_same_name && has_same_key;
    record.joined.is_some() && is_same_host && !adds_approval && !may_add_labels
}

/// Returns whether a Ready Node is the one that the host joined as, and needs nothing more.
pub(crate) fn is_still_joined(
    join: &Join,
    host: &Host,
    record: &HostRecord,
    ready: &ReadyNode,
) -> bool {
    let joined = record.joined.as_ref();
    let is_same_node = joined.is_some_and(|joined| joined.node_uid == ready.node.uid)
        && ready.node.is_of(&record.machine.machine_id);

    // An address may have gone to a new machine, so a host with no name counts only if the Node
    // still reports its address.
    let ip = host.address.parse();
    let is_same_host = host.name.is_some() || ip.is_ok_and(|Ip(ip)| ready.addresses.contains(&ip));
    let needs_approval = join.settings.approve_csrs && ready.awaits_certificate;

    is_same_node && is_same_host && !needs_approval
}
