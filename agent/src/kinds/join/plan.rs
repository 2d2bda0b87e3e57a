//! Decides what to do with a host, from what it and the cluster say. Nothing is reset that is not Muster's own.

use muster_messages::call::Intent;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::NodeState;
use muster_messages::job::{Host, Method};
use muster_messages::ticket::Entrance;
use muster_messages::value::NodeName;

use crate::host::{Facts, Membership};

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) intent: Intent,
    pub(super) name: NodeName,
    /// How the host is joined, or will be.
    pub(super) method: Method,
    pub(super) entrance: Entrance,
    pub(super) facts: Facts,
}

/// The name whose Node tells whether the host has joined: the one that it goes by, if it has one.
pub(super) fn name_to_ask_about(facts: &Facts, host: &Host) -> Result<NodeName, Failure> {
    facts.membership.as_ref().map_or_else(
        || name_to_join_as(facts, host),
        |member| Ok(member.name.clone()),
    )
}

fn name_to_join_as(facts: &Facts, host: &Host) -> Result<NodeName, Failure> {
    host.name
        .clone()
        .map_or_else(|| facts.hostname.to_lowercase().parse(), Ok)
        .map_err(|error| {
            Failure::new(
                Code::HOST_NAME,
                format!("the host's name {error}"),
                "name the Node yourself, as NAME=HOST",
            )
        })
}

pub(super) fn plan(
    facts: &Facts,
    entrance: &Entrance,
    node: Option<&NodeState>,
    host: &Host,
    cluster_uid: &str,
) -> Result<Plan, Failure> {
    if facts.machine_id.is_empty() {
        let message = "the host has no machine id, so its Node could not be told from another's";
        return Err(Failure::new(
            Code::HOST_MACHINE_ID,
            message,
            "run systemd-machine-id-setup on it",
        ));
    }
    let intent = match &facts.membership {
        Some(member) => for_member(facts, member, entrance, node, host, cluster_uid)?,
        None => for_outsider(facts, node, &name_to_join_as(facts, host)?)?,
    };
    let (name, method) = match &facts.membership {
        Some(member) if intent == Intent::Keep => (member.name.clone(), member.method),
        _ => (name_to_join_as(facts, host)?, entrance.method()),
    };
    Ok(Plan {
        intent,
        name,
        method,
        entrance: entrance.clone(),
        facts: facts.clone(),
    })
}

fn for_member(
    facts: &Facts,
    member: &Membership,
    entrance: &Entrance,
    node: Option<&NodeState>,
    host: &Host,
    cluster_uid: &str,
) -> Result<Intent, Failure> {
    let Membership {
        name,
        method,
        service_state,
        ..
    } = member;
    let belongs_here = member
        .came_through(entrance)
        .unwrap_or(node.is_some_and(|node| node.is_of(&facts.machine_id)));
    if !belongs_here {
        let message = format!("the host has joined another cluster, as {name}, with {method}");
        return Err(Failure::new(
            Code::HOST_OTHER_CLUSTER,
            message,
            "check the kubeconfig, or run `muster leave` on that cluster first",
        ));
    }
    match node {
        None if facts
            .unfinished_attempt()
            .is_some_and(|own| own.cluster_uid == cluster_uid) =>
        {
            own_leftovers(facts)
        }
        None => {
            let fix = format!(
                "restart {} on the host to register it again, or run `muster leave {name}=HOST` and join it anew",
                method.service()
            );
            Err(Failure::new(
                Code::HOST_NODE_GONE,
                format!("the host has joined as {name}, but that Node is gone"),
                fix,
            ))
        }
        Some(node) if !node.machine_id.is_empty() && !node.is_of(&facts.machine_id) => {
            Err(name_taken(name))
        }
        Some(_) if host.name.as_ref().is_some_and(|given| given != name) => Err(Failure::new(
            Code::HOST_OTHER_NAME,
            format!("the host has already joined this cluster as {name}"),
            format!("use that name, or run `muster leave {name}` first"),
        )),
        // A Node goes on showing Ready for most of a minute after its machine has gone quiet.
        Some(_) if service_state != "active" => Err(Failure::new(
            Code::HOST_SERVICE_DOWN,
            format!(
                "the host has joined as {name}, but its {} is {service_state}",
                method.service()
            ),
            format!(
                "mend what the journal shows, and run `systemctl start {}` on the host",
                method.service()
            ),
        )),
        Some(_) => Ok(Intent::Keep),
    }
}

fn for_outsider(
    facts: &Facts,
    node: Option<&NodeState>,
    name: &NodeName,
) -> Result<Intent, Failure> {
    match node {
        Some(node) if node.is_of(&facts.machine_id) => Err(Failure::new(
            Code::NODE_STALE,
            format!(
                "a Node {name} has this machine's id, but the host has no credentials for it: it was reset, or is a clone"
            ),
            format!(
                "if it was reset, run `muster leave {name}`; a clone needs its own name and machine id"
            ),
        )),
        Some(_) => Err(name_taken(name)),
        None if facts.traces.is_empty() => Ok(Intent::Join),
        None => own_leftovers(facts),
    }
}

fn own_leftovers(facts: &Facts) -> Result<Intent, Failure> {
    let own = facts.unfinished_attempt().map(|marker| marker.method);
    let foreign: Vec<_> = facts
        .traces
        .iter()
        .filter(|(method, _)| Some(*method) != own)
        .collect();
    let Some((method, _)) = foreign.first() else {
        return Ok(Intent::Retry);
    };
    let list: Vec<&str> = foreign.iter().map(|(_, trace)| trace.as_str()).collect();
    let reset = match method {
        Method::Keadm => "stop edgecore and remove /etc/kubeedge".to_owned(),
        Method::Kubeadm => format!("run `{}`", super::kubeadm::RESET_COMMAND),
    };
    let message = format!(
        "the host has leftovers that are not from a failed join of Muster's: {}",
        list.join(", ")
    );
    Err(Failure::new(
        Code::HOST_LEFTOVERS,
        message,
        format!("if nothing there is needed, {reset} on the host"),
    ))
}

fn name_taken(name: &NodeName) -> Failure {
    let fix = format!(
        "give this host another name, as NAME=HOST, or, if that machine is gone, run `muster leave --unreachable {name}`"
    );
    Failure::new(
        Code::NODE_NAME_TAKEN,
        format!("the Node {name} belongs to another machine"),
        fix,
    )
}

#[cfg(test)]
mod tests;
