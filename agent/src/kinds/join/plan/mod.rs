//! Decides what to do with a host, from what it and the cluster say. Nothing here does I/O.
//!
//! The only thing that a join ever clears is what Muster's own failed join has left.

use muster_messages::call::Intent;
use muster_messages::cluster_op::JoinEndpoint;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::NodeState;
use muster_messages::job::{Host, JoinSettings, Method};
use muster_messages::value::NodeName;

use crate::host::{Facts, Membership, Runtime};
use crate::methods;

/// What to do with one host.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) intent: Intent,
    /// The name of its Node.
    pub(super) name: NodeName,
    /// How the host has joined, or will join.
    pub(super) method: Method,
    pub(super) endpoint: JoinEndpoint,
    pub(super) facts: Facts,
}

impl Plan {
    /// Returns the container runtime that the node will use, if it is one that Muster recognizes.
    pub(super) fn runtime(&self, settings: &JoinSettings) -> Option<&Runtime> {
        let requirements = methods::of(self.method).requirements(Some(&self.endpoint));
        requirements.runtime.runtime(&self.facts, settings)
    }
}

/// All that a plan follows from.
pub(super) struct Planner<'a> {
    pub(super) facts: &'a Facts,
    /// The host as the job gives it.
    pub(super) host: &'a Host,
    pub(super) endpoint: &'a JoinEndpoint,
    /// The Node that has the host's [`current_name`], if any.
    pub(super) node: Option<&'a NodeState>,
    pub(super) cluster_uid: &'a str,
    /// Whether to plan as if the Node that has the job's name had been removed.
    pub(super) is_replacement: bool,
}

/// Returns the name that the host has joined as, or else the name that it would join as.
pub(super) fn current_name(facts: &Facts, host: &Host) -> Result<NodeName, Failure> {
    match &facts.membership {
        Some(membership) => Ok(membership.name.clone()),
        None => new_name(facts, host),
    }
}

/// Returns the name that the host would join as: the job's, or else its hostname.
fn new_name(facts: &Facts, host: &Host) -> Result<NodeName, Failure> {
    if let Some(name) = &host.name {
        return Ok(name.clone());
    }

    let hostname = facts.hostname.to_lowercase();
    let name = if hostname.split('.').next() == Some("localhost") {
        Err(format!("is {hostname}, which many machines share"))
    } else {
        hostname
            .parse::<NodeName>()
            .map_err(|error| error.to_string())
    };
    name.map_err(|problem| {
        Failure::new(
            Code::HOST_NAME,
            format!("the host's name {problem}"),
            format!(
                "give the Node a name of your own: write the host as NAME={}",
                host.destination()
            ),
        )
    })
}

impl Planner<'_> {
    /// Returns the plan, or the reason why the host must be left as it is.
    pub(super) fn plan(&self) -> Result<Plan, Failure> {
        if self.facts.machine_id.is_empty() {
            return Err(Failure::new(
                Code::HOST_MACHINE_ID,
                "the host has no machine id, which Muster needs to identify its Node",
                "run `systemd-machine-id-setup` on the host",
            ));
        }

        let intent = match &self.facts.membership {
            Some(membership) => self.with_credentials(membership)?,
            None => self.without_credentials()?,
        };
        let (name, method) = match &self.facts.membership {
            Some(joined) if intent == Intent::Keep => (joined.name.clone(), joined.method),
            _ => (new_name(self.facts, self.host)?, self.endpoint.method()),
        };

        Ok(Plan {
            intent,
            name,
            method,
            endpoint: self.endpoint.clone(),
            facts: self.facts.clone(),
        })
    }

    fn with_credentials(&self, membership: &Membership) -> Result<Intent, Failure> {
        let name = &membership.name;
        let is_own_node = self.node.is_some_and(|it| it.is_of(&self.facts.machine_id));
        if !methods::trusts(membership, self.endpoint).unwrap_or(is_own_node) {
            return Err(other_cluster(membership));
        }

        let Some(node) = self.node else {
            return match self.facts.history.unfinished_join() {
                Some(join) if join.cluster_uid == self.cluster_uid => self.clear_own_leftovers(),
                _ => Err(node_gone(membership, self.host)),
            };
        };
        if !is_own_node && !node.machine_id.is_empty() {
            return Err(outdated_credentials(membership, self.is_replacement));
        }
        if self.host.name.as_ref().is_some_and(|given| given != name) {
            return Err(other_name(name));
        }
        if self.facts.history.was_reset() && !self.facts.history.was_member {
            return Err(half_reset(name));
        }
        // A Node still shows Ready for most of a minute after its service has stopped.
        if !membership.is_running() {
            return Err(service_down(membership));
        }
        Ok(Intent::Keep)
    }

    fn without_credentials(&self) -> Result<Intent, Failure> {
        let name = new_name(self.facts, self.host)?;
        match self.node.filter(|_| !self.is_replacement) {
            Some(node) if node.is_of(&self.facts.machine_id) => Err(stale_node(&name, self.host)),
            Some(_) => Err(name_taken(&name, self.host)),
            None if self.facts.traces.is_empty() => Ok(Intent::Join),
            None => self.clear_own_leftovers(),
        }
    }

    /// Plans to clear the host and join it again, if all its leftovers are from Muster's own join.
    fn clear_own_leftovers(&self) -> Result<Intent, Failure> {
        let own_method = self.facts.history.unfinished_join().map(|join| join.method);
        let foreign: Vec<_> = self
            .facts
            .traces
            .iter()
            .filter(|trace| Some(trace.method) != own_method)
            .collect();
        let Some(first) = foreign.first() else {
            return Ok(Intent::Retry);
        };

        let list: Vec<_> = foreign.iter().map(|trace| &*trace.description).collect();
        let list = list.join(", ");
        let reset = methods::of(first.method).manual_reset();
        let mut fix = format!("if those are no longer needed, {reset} on the host");
        if !self.facts.static_pods.is_empty() {
            let manifests = self.facts.static_pods.join(", ");
            fix += &format!("; that deletes static pods too, so first save {manifests}");
        }
        Err(Failure::new(
            Code::HOST_LEFTOVERS,
            format!(
                "the host has leftovers from an earlier join that Muster can't safely remove: \
                 {list}"
            ),
            fix,
        ))
    }
}

fn other_cluster(Membership { name, method, .. }: &Membership) -> Failure {
    Failure::new(
        Code::HOST_OTHER_CLUSTER,
        format!("the host has joined another cluster, as {name}, with {method}"),
        format!("check the kubeconfig, or run `muster leave {name}` on that cluster first"),
    )
}

fn node_gone(Membership { name, method, .. }: &Membership, host: &Host) -> Failure {
    let service = method.service();
    let mut leave = format!("muster leave {name}={}", host.destination());
    if let Some(site) = &host.settings.reach.site {
        leave += &format!(" --site {site}");
    }

    Failure::new(
        Code::HOST_NODE_GONE,
        format!("the host has joined as {name}, but that Node no longer exists"),
        format!(
            "run `systemctl restart {service}` on the host to register it again, or run \
             `{leave}` and join it again"
        ),
    )
}

fn service_down(membership: &Membership) -> Failure {
    let name = &membership.name;
    let service = membership.method.service();
    let state = &membership.service_state;
    Failure::new(
        Code::HOST_SERVICE_DOWN,
        format!("the host has joined as {name}, but its {service} is {state}"),
        format!(
            "fix the error in the journal, then run `systemctl start {service}` on the host, or \
             `muster exec {name} -- systemctl start {service}`"
        ),
    )
}

fn half_reset(name: &NodeName) -> Failure {
    Failure::new(
        Code::NODE_BUSY,
        format!("a leave has started to reset the host of {name}, and has not finished"),
        format!("run `muster leave {name}` to finish the removal, then join the host again"),
    )
}

fn other_name(name: &NodeName) -> Failure {
    Failure::new(
        Code::HOST_OTHER_NAME,
        format!("the host has already joined this cluster as {name}"),
        format!("use that name, or run `muster leave {name}` first"),
    )
}

fn stale_node(name: &NodeName, host: &Host) -> Failure {
    Failure::new(
        Code::NODE_STALE,
        format!(
            "the Node {name} has this machine's id, but the host has no credentials for it, so \
             the host was reset or is a clone"
        ),
        format!(
            "if it was reset or reinstalled, run `{}`, or remove the node with `muster leave \
             {name}`; a clone needs its own name and machine id",
            host.replace_command(name)
        ),
    )
}

fn name_taken(name: &NodeName, host: &Host) -> Failure {
    Failure::new(
        Code::NODE_NAME_TAKEN,
        format!("the Node {name} belongs to another machine"),
        format!(
            "if this host replaces that machine, run `{}`; otherwise give it another name, as \
             NAME={}",
            host.replace_command(name),
            host.destination()
        ),
    )
}

/// Returns the failure for a host that once joined under a name that another machine has now.
fn outdated_credentials(membership: &Membership, is_replacement: bool) -> Failure {
    let name = &membership.name;
    let reset = methods::of(membership.method).manual_reset();
    // A replacement frees the name, but the credentials would still stop the join.
    let code = if is_replacement {
        Code::HOST_LEFTOVERS
    } else {
        Code::NODE_NAME_TAKEN
    };
    Failure::new(
        code,
        format!("the host has credentials for the Node {name}, which belongs to another machine"),
        format!("{reset} on the host, and run this command again"),
    )
}

#[cfg(test)]
mod tests;
