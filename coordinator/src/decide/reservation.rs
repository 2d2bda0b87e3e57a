//! Decides which machine may have a Node name.

use muster_messages::call::Intent;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::{HostRecord, Machine, Route};
use muster_messages::job::{Host, Job};
use muster_messages::value::{Address, SiteName};

use super::job::JobRecord;

/// Returns the fix for a host whose Node name is taken, with its address if the job has one.
pub(super) fn use_another_name(address: Option<&Address>) -> String {
    match address {
        Some(address) => format!("join this host under another name, as NAME={address}"),
        None => "join this host under another name".to_owned(),
    }
}

impl JobRecord {
    /// Returns whether the job checks its hosts as if the nodes with their names had been removed.
    pub(crate) fn checks_replacement(&self) -> bool {
        matches!(&*self.job, Job::Join(join) if join.settings.as_replacement)
    }
}

/// Returns the objection to replacing a node with `machine`, if that is the node's own machine.
pub(crate) fn vet_replacement(machine: &Machine, intent: Intent) -> Option<Failure> {
    if intent != Intent::Keep {
        return None;
    }
    let name = &machine.name;
    let service = machine.method.service();
    Some(Failure::new(
        Code::HOST_LEFTOVERS,
        format!("this host is the machine of {name} itself, and its {service} is running"),
        format!(
            "find out why the Node is not Ready with `muster logs {name} --out logs`; or \
             reinstall the host, or pass the new machine's address, as {name}=HOST"
        ),
    ))
}

/// Returns the record that the join at `index` wants for the machine that its agent found.
///
/// Returns `None` if the job is not a join, or is not bound to a cluster.
pub(crate) fn wanted_record(
    job: &JobRecord,
    index: usize,
    site: &SiteName,
    machine: &Machine,
) -> Option<HostRecord> {
    let Job::Join(join) = &*job.job else {
        return None;
    };
    let host = job.job.host(index)?;
    let access = host.settings.reach;

    Some(HostRecord {
        cluster: job.job.cluster(),
        cluster_uid: job.cluster_uid.clone()?,
        managed: join.common.managed.clone(),
        machine: machine.clone(),
        route: Route {
            site: site.clone(),
            address: host.address,
            port: access.port,
            user: access.user,
            credential: access.credential,
        },
        reserved_by: job.task_id(index),
        approves_csrs: join.settings.approve_csrs,
        joined: None,
    })
}

/// Returns the record to store for a join that wants `wanted`, or why it can't have the name.
///
/// `is_contested` says that another task reserved the name and has not ended.
pub(crate) fn reserve(
    existing: Option<&HostRecord>,
    is_contested: bool,
    wanted: HostRecord,
    intent: Intent,
) -> Result<HostRecord, Failure> {
    let Some(existing) = existing else {
        return Ok(wanted);
    };
    let has_same_id = existing.machine.machine_id == wanted.machine.machine_id;

    // Clones of one image share a machine id, so a name that is being joined also stays at its
    // address.
    if is_contested && !(has_same_id && has_same_address(existing, &wanted)) {
        return Err(reserved_for_another(existing, &wanted));
    }

    // A record that a failed join left, or that was pinned to a new key, does not reserve the name.
    let Some(joined) = &existing.joined else {
        return Ok(wanted);
    };
    if existing.machine.machine_id.is_empty() {
        return Ok(wanted);
    }

    match intent {
        Intent::Join | Intent::Retry if !has_same_id => {
            Err(recorded_for_another(existing, &wanted))
        }
        Intent::Retry => Err(has_been_ready(existing)),
        Intent::Keep if has_same_id => Ok(HostRecord {
            joined: Some(joined.clone()),
            // A second run that omits the option must not let the host's certificates expire.
            approves_csrs: existing.approves_csrs || wanted.approves_csrs,
            reserved_by: existing.reserved_by.clone(),
            ..wanted
        }),
        // An agent keeps a host only if the Node reports the host's machine id. With another id in
        // the record, it is the record that is out of date.
        Intent::Join | Intent::Keep => Ok(wanted),
    }
}

fn has_same_address(existing: &HostRecord, wanted: &HostRecord) -> bool {
    existing.route.site == wanted.route.site
        && (existing.route.address == wanted.route.address
            || existing.machine.addresses == wanted.machine.addresses)
}

fn describe_machine(route: &Route) -> String {
    format!("the machine at {} in site {}", route.address, route.site)
}

fn reserved_for_another(existing: &HostRecord, wanted: &HostRecord) -> Failure {
    let job = &existing.reserved_by.job;
    let name = &existing.machine.name;
    let machine = describe_machine(&existing.route);
    let message = format!("the job {job} is joining {machine} as {name}");
    let fix = use_another_name(Some(&wanted.route.address));
    Failure::new(Code::NODE_NAME_TAKEN, message, fix)
}

fn recorded_for_another(existing: &HostRecord, wanted: &HostRecord) -> Failure {
    let name = &existing.machine.name;
    let key = wanted.machine.host_key.fingerprint();
    let replace = Host::from(&wanted.route).replace_command(name);
    let rename = use_another_name(Some(&wanted.route.address));
    let machine = describe_machine(&existing.route);
    Failure::new(
        Code::NODE_NAME_TAKEN,
        format!("the name {name} is recorded for {machine}, which has a different machine id"),
        format!(
            "if this host replaces that machine, run `{replace} --host-key {key}`; otherwise \
             {rename}"
        ),
    )
}

fn has_been_ready(existing: &HostRecord) -> Failure {
    let name = &existing.machine.name;
    Failure::new(
        Code::HOST_NODE_GONE,
        format!(
            "this host has already been Ready as {name}, so Muster will not clear its files as \
             those of a failed join"
        ),
        format!(
            "run `systemctl restart {}` on the host, or run `muster leave {name}` and join it again",
            existing.machine.method.service()
        ),
    )
}
