//! Makes sure that a Node gets an address at which its cluster can reach it.
//!
//! Left to itself, a kubelet takes the address of its Node's name, or else that of the default
//! route's interface. On a host with two networks, that is often the wrong one.

use std::net::IpAddr;

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::HostSettings;

use crate::methods::interface::Candidate;

/// What to do about a host whose job gives it no address.
#[derive(Debug, PartialEq)]
enum Choice {
    /// The kubelet's own choice is right, or somebody else has made one.
    Keep,
    /// The kubelet would choose badly, and this address is right.
    Set(IpAddr),
    /// The kubelet would choose `default`, though the host reaches the cluster from `source`.
    Uncertain { default: IpAddr, source: IpAddr },
}

/// Sets the Node's address if the job gives none, and the kubelet would choose the wrong one.
pub(super) fn fill_in(settings: &mut HostSettings, candidate: &Candidate<'_>) {
    if let Choice::Set(address) = choose(candidate) {
        settings.node_ip = address.to_string().parse().ok();
    }
}

/// Returns the checks of the Node's address, and of the firewall in front of it.
pub(super) fn checks(candidate: &Candidate<'_>) -> Vec<Check> {
    let mut checks = Vec::from_iter(address(candidate));
    if candidate.facts.network.blocks_kubelet_port {
        checks.push(Check::warning(
            Code::HOST_NODE_IP,
            "the host's firewall seems to block port 10250, which `kubectl logs` and `exec` need",
            "allow TCP port 10250 from the control plane, for example with `ufw allow 10250/tcp`",
        ));
    }
    checks
}

fn address(candidate: &Candidate<'_>) -> Option<Check> {
    const CODE: Code = Code::HOST_NODE_IP;

    if let Some(node_ip) = &candidate.host.settings.node_ip {
        let absent = node_ip
            .addresses()
            .find(|ip| !has_address(candidate, *ip))?;
        let own = candidate.facts.addresses.join(", ");
        let message = format!("the host does not have the address {absent}");
        return Some(Check::failed(
            CODE,
            message,
            format!("set --node-ip to one of {own}"),
        ));
    }

    match choose(candidate) {
        Choice::Keep => None,
        Choice::Set(address) => Some(Check::passed(
            CODE,
            format!("the Node gets the address {address}, from which the host reaches the cluster"),
        )),
        Choice::Uncertain { default, source } => Some(Check::warning(
            CODE,
            format!(
                "the Node gets the address {default}, but the host reaches the cluster from {source}"
            ),
            format!("if the cluster can't reach {default}, add --node-ip {source}"),
        )),
    }
}

fn choose(candidate: &Candidate<'_>) -> Choice {
    let network = &candidate.facts.network;
    let is_chosen = candidate.host.settings.node_ip.is_some()
        || candidate.kubelet_flag("node-ip").is_some()
        || candidate.kubelet_flag("cloud-provider").is_some()
        || network
            .name_address
            .is_some_and(|ip| has_address(candidate, ip));

    match network.source_address {
        Some(source) if !is_chosen && !source.is_loopback() => {
            let reached_at = candidate.host.address.parse().ok();
            choose_between(network.default_address, source, reached_at)
        }
        _ => Choice::Keep,
    }
}

/// Overrides the kubelet only if it has no address, or if Muster too reached the host at `source`.
fn choose_between(default: Option<IpAddr>, source: IpAddr, reached_at: Option<IpAddr>) -> Choice {
    match default {
        Some(default) if default == source => Choice::Keep,
        Some(default) if reached_at != Some(source) => Choice::Uncertain { default, source },
        _ => Choice::Set(source),
    }
}

fn has_address(candidate: &Candidate<'_>, address: IpAddr) -> bool {
    let own = &candidate.facts.addresses;
    own.iter().any(|own| own.parse() == Ok(address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelet_is_overridden_only_when_two_signs_agree_or_it_has_no_address() {
        let default = IpAddr::from([10, 0, 2, 15]);
        let source = IpAddr::from([192, 168, 56, 10]);

        assert_eq!(choose_between(Some(source), source, None), Choice::Keep);
        assert_eq!(choose_between(None, source, None), Choice::Set(source));
        assert_eq!(
            choose_between(Some(default), source, Some(source)),
            Choice::Set(source)
        );
        assert_eq!(
            choose_between(Some(default), source, Some(default)),
            Choice::Uncertain { default, source }
        );
    }
}
