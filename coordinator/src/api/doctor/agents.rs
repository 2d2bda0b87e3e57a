//! The checks of agents that need no I/O.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::{AgentInfo, AgentStatus};
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::refusal::Refusal;
use muster_messages::task::Role;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long the warning about a refused message lasts.
const REFUSAL_WARNING_PERIOD: SignedDuration = SignedDuration::from_hours(24);

/// Warns if an agent has recently refused a message. `refusals` has the newest first.
pub(super) fn check_refusals(refusals: &[Refusal], now: Timestamp) -> Option<Check> {
    let Refusal {
        agent, reason, at, ..
    } = refusals.first()?;
    if now.duration_since(*at) >= REFUSAL_WARNING_PERIOD {
        return None;
    }
    Some(Check::warning(
        Code::TASK_REFUSED,
        format!("{agent} has refused a message in its queue: {reason}"),
        "run `muster refused` for details; if the signature is wrong, check that agent's \
         --coordinator-key, and otherwise check who else can publish tasks",
    ))
}

/// Returns the check for a service with no cluster agent. The cluster's name is not known then.
pub(super) fn no_cluster_agent() -> Check {
    Check::failed(
        Code::AGENT_OFFLINE,
        "no cluster agent is online",
        "on a machine that has the kubeconfig, start `muster agent --creds FILE` with the \
         cluster's credentials from the deployment's agents/ directory",
    )
}

pub(super) fn check_online(role: &Role, online: &[&AgentStatus]) -> Check {
    if !online.is_empty() {
        let names: Vec<_> = online.iter().map(|agent| agent.agent.as_str()).collect();
        return Check::passed(Code::AGENT_OFFLINE, format!("online: {}", names.join(", ")));
    }

    let fix = match role {
        Role::Cluster(name) => format!("start `muster agent --role cluster --cluster {name}`"),
        Role::Site(name) => format!(
            "start `muster agent --role site --site {name}`; if the site has closed, run `muster \
             sites retire {name}`"
        ),
        _ => format!("start an agent for {role}"),
    };
    match role {
        Role::Cluster(_) => Check::failed(Code::AGENT_OFFLINE, "no agent is online", fix),
        _ => {
            let message = "no agent is online, so the site's tasks will wait";
            Check::warning(Code::AGENT_OFFLINE, message, fix)
        }
    }
}

pub(super) fn check_clock(agent: &AgentInfo) -> Option<Check> {
    Some(Check::warning(
        Code::SERVICE_CLOCK,
        agent.describe_clock()?,
        "correct the clock that is wrong, for example with `timedatectl set-ntp true`",
    ))
}

/// Checks that a role's online agents have the coordinator's version, one cluster and one key.
pub(super) fn check_agreement(online: &[&AgentStatus]) -> Vec<Check> {
    let mut checks = Vec::new();
    for AgentStatus { agent, version, .. } in online {
        if version != VERSION {
            checks.push(Check::warning(
                Code::AGENT_VERSION,
                format!("{agent} is version {version}, and the coordinator is {VERSION}"),
                "upgrade whichever is older",
            ));
        }
    }

    let cluster_uids: BTreeSet<_> = online.iter().map(|agent| &agent.cluster_uid).collect();
    if cluster_uids.len() > 1 {
        checks.push(Check::failed(
            Code::CLUSTER_MISMATCH,
            "its agents have kubeconfigs for different clusters",
            "give each cluster its own --cluster name",
        ));
    }

    let keys: BTreeSet<_> = online.iter().map(|agent| &agent.sealing_key).collect();
    if keys.len() > 1 {
        checks.push(Check::warning(
            Code::SITE_CREDENTIAL,
            "its agents have different keys, so a job can't carry a secret to them",
            "give them all the same site.key",
        ));
    }
    checks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_about_a_refusal_lasts_a_day() {
        let start = Timestamp::UNIX_EPOCH;
        let refusals = [Refusal::new(start, "agent", "subject", "why", b"invalid")];
        let after = |hours| start + SignedDuration::from_hours(hours);

        assert!(check_refusals(&refusals, after(23)).is_some());
        assert!(check_refusals(&refusals, after(24)).is_none());
        assert!(check_refusals(&[], start).is_none());
    }
}
