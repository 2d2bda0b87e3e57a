//! A host's way to the cluster, its own addresses and its name servers, as `network.sh` reports them.

use std::net::IpAddr;

use muster_messages::value::HostPort;

use crate::host::script::Reply;

/// The facts that decide whether a node and its cluster can reach each other.
#[derive(Clone, Debug, Default)]
pub(crate) struct Network {
    /// The connections that it tried. Empty if it has no program to try them with.
    pub(crate) dials: Vec<Dial>,
    /// Its IPv4 address on the way to the cluster.
    pub(crate) source_address: Option<IpAddr>,
    /// The IPv4 address of the interface that has the default route.
    pub(crate) default_address: Option<IpAddr>,
    /// What the Node's name resolves to. It is looked up only if the other two differ.
    pub(crate) name_address: Option<IpAddr>,
    /// The resolver files that exist, of those that a kubelet may use.
    pub(crate) resolvers: Vec<Resolver>,
    /// The name and the address of a bridge that an earlier cluster's pods have used.
    pub(crate) pod_bridge: Option<(String, String)>,
    /// Whether its firewall seems to drop connections to the kubelet's port.
    pub(crate) blocks_kubelet_port: bool,
}

/// The result of one try at a TCP connection from the host.
#[derive(Clone, Debug)]
pub(crate) struct Dial {
    /// `HOST PORT`.
    target: String,
    pub(crate) is_name_unknown: bool,
    /// Why it failed, if it did.
    pub(crate) error: Option<String>,
}

/// A file in the format of `resolv.conf`.
#[derive(Clone, Debug)]
pub(crate) struct Resolver {
    pub(crate) path: String,
    /// Whether it has name servers, and all are on the host's loopback, which pods can't reach.
    pub(crate) is_loopback_only: bool,
}

impl Network {
    pub(crate) fn read(reply: &Reply) -> Self {
        let address = |key| reply.get(key)?.parse().ok();
        let pod_bridge = reply
            .get("pod_bridge")
            .and_then(|line| line.split_once(' '));
        Self {
            pod_bridge: pod_bridge.map(|(name, address)| (name.to_owned(), address.to_owned())),
            dials: reply.all("dialed").filter_map(Dial::parse).collect(),
            source_address: address("source_address"),
            default_address: address("default_address"),
            name_address: address("name_address"),
            resolvers: reply.all("resolver").filter_map(Resolver::parse).collect(),
            blocks_kubelet_port: blocks_kubelet_port(&reply.list("firewall")),
        }
    }

    /// Returns the host's try at connecting to this address, if it made one.
    pub(crate) fn dial(&self, address: &HostPort) -> Option<&Dial> {
        let target = format!("{} {}", address.host, address.port);
        self.dials.iter().find(|dial| dial.target == target)
    }

    /// Returns whether the host has connected to this address, with no proxy.
    pub(crate) fn has_reached(&self, address: &HostPort) -> bool {
        self.dial(address).is_some_and(|dial| dial.error.is_none())
    }

    /// Returns the resolver file at `path`, if it exists.
    pub(crate) fn resolver(&self, path: &str) -> Option<&Resolver> {
        self.resolvers.iter().find(|resolver| resolver.path == path)
    }
}

impl Dial {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.splitn(4, ' ');
        let target = format!("{} {}", words.next()?, words.next()?);
        let status = words.next()?;
        let cause = words.next().unwrap_or_default();

        let error = match (status, cause) {
            ("0", _) => None,
            (_, "") => Some("timed out after 5s".to_owned()),
            _ => Some(cause.to_owned()),
        };
        Some(Self {
            target,
            is_name_unknown: status == "unknown_name",
            error,
        })
    }
}

impl Resolver {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let path = words.next()?.to_owned();
        let servers: Vec<IpAddr> = words.filter_map(|word| word.parse().ok()).collect();
        Some(Self {
            path,
            is_loopback_only: !servers.is_empty() && servers.iter().all(IpAddr::is_loopback),
        })
    }
}

/// Returns whether some of these rules drop packets, and none accepts those for the kubelet.
fn blocks_kubelet_port(rules: &[String]) -> bool {
    let has = |rule: &String, word| rule.to_lowercase().contains(word);
    let drops = rules
        .iter()
        .any(|rule| has(rule, "drop") || has(rule, "reject"));
    drops
        && !rules
            .iter()
            .any(|rule| has(rule, "10250") && has(rule, "accept"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_firewall_blocks_the_kubelet_unless_a_rule_accepts_its_port() {
        let blocks = |rules: &str| Network::read(&Reply(rules.into())).blocks_kubelet_port;

        assert!(blocks("firewall=-P INPUT DROP"));
        assert!(blocks("firewall=tcp dport 10250 reject"));
        assert!(!blocks(
            "firewall=-P INPUT DROP\nfirewall=-A INPUT --dport 10250 -j ACCEPT"
        ));
        assert!(!blocks(""));
    }
}
