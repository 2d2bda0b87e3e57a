//! Who may have a Node name.

use muster_messages::call::Intent;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;

/// The record to store for `wanted`. `contested` says that another task reserved the name and has not ended.
pub(crate) fn reserve(
    existing: Option<&HostRecord>,
    contested: bool,
    wanted: HostRecord,
    intent: Intent,
) -> Result<HostRecord, Failure> {
    let Some(existing) = existing else {
        return Ok(wanted);
    };
    let (name, route) = (&existing.machine.name, &existing.route);
    let same_id = existing.machine.machine_id == wanted.machine.machine_id;
    let awaits_new_machine = existing.machine.machine_id.is_empty();
    // Clones of one image share a machine id, so a name in flight also stays at its address.
    let same_place = (&route.site, &route.address) == (&wanted.route.site, &wanted.route.address)
        || existing.machine.addresses == wanted.machine.addresses
            && route.site == wanted.route.site;
    let holder = format!("the machine at {} in site {}", route.address, route.site);

    if contested && !(same_id && same_place) {
        let message = format!(
            "the job {} is giving the name {name} to {holder}",
            existing.reserved_by.job
        );
        return Err(Failure::new(
            Code::NODE_NAME_TAKEN,
            message,
            "give this host its own name, as NAME=HOST",
        ));
    }
    match (&existing.joined, intent) {
        _ if awaits_new_machine => Ok(wanted),
        // The cluster itself vouches for a member: its Node carries this machine's id.
        (Some(_), Intent::Join | Intent::Retry) if !same_id => Err(Failure::new(
            Code::NODE_NAME_TAKEN,
            format!("the name {name} is recorded for {holder}, whose machine id differs"),
            format!(
                "give this host another name, as NAME=HOST; if it replaces that one, run `muster hosts pin {name} KEY`"
            ),
        )),
        (Some(_), Intent::Retry) => Err(Failure::new(
            Code::HOST_NODE_GONE,
            format!(
                "this host has been Ready as {name}, so what is on it is not the leftovers of a failed join"
            ),
            "restart its kubelet or edgecore, or run `muster leave` and join it anew",
        )),
        (Some(joined), Intent::Keep) if same_id => {
            // A second run that forgets the option must not let the host's certificates run out.
            let approves_csrs = existing.approves_csrs || wanted.approves_csrs;
            Ok(HostRecord {
                joined: Some(joined.clone()),
                approves_csrs,
                reserved_by: existing.reserved_by.clone(),
                ..wanted
            })
        }
        _ => Ok(wanted),
    }
}
