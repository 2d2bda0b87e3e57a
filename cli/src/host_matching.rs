//! Finds the node that each host of an inventory stands for.

use std::collections::HashMap;

use muster_messages::fleet::FleetNode;
use muster_messages::job::Host;
use muster_messages::value::{HostPort, SiteName};

const SSH_PORT: u16 = 22;

/// Where to look for a host that has neither a name nor a site.
#[derive(Clone, Copy, Default)]
pub(crate) struct SiteHint<'a> {
    /// The one site that the user has named. The host is in no other.
    pub(crate) named: Option<&'a SiteName>,
    /// The site that a join would put the host in. It is tried first.
    pub(crate) default: Option<&'a SiteName>,
}

/// Returns the node of each host: by name, or else by site and address.
///
/// No node is given to two hosts, and a host that could be either of two nodes gets neither.
pub(crate) fn pair<'a>(
    hosts: &[Option<&Host>],
    fleet: &'a [FleetNode],
    hint: SiteHint<'_>,
) -> Vec<Option<&'a FleetNode>> {
    let mut pairs = Pairs {
        nodes: vec![None; hosts.len()],
        free: fleet.iter().map(|node| (&*node.name, node)).collect(),
    };

    let mut unnamed = Vec::new();
    for (position, host) in hosts.iter().enumerate() {
        let Some(host) = *host else {
            continue;
        };
        match &host.name {
            Some(name) => pairs.nodes[position] = pairs.free.remove(&**name),
            None => unnamed.push((position, host)),
        }
    }

    if !unnamed.is_empty() {
        let recorded = |node: &FleetNode| Vec::from_iter(recorded_place(node));
        pairs.add_unnamed(&unnamed, hint, recorded, place);
        pairs.add_unnamed(&unnamed, hint, reported_addresses, |host| host.place().0);
    }
    pairs.nodes
}

/// The node of each host so far, and the nodes that no host has yet.
struct Pairs<'a> {
    nodes: Vec<Option<&'a FleetNode>>,
    free: HashMap<&'a str, &'a FleetNode>,
}

impl Pairs<'_> {
    /// Gives each host that has no node yet the only free node with its site and key.
    fn add_unnamed(
        &mut self,
        unnamed: &[(usize, &Host)],
        hint: SiteHint<'_>,
        keys_of_node: impl Fn(&FleetNode) -> Vec<String>,
        key_of_host: impl Fn(&Host) -> String,
    ) {
        // Sites reuse addresses, so a key alone counts only if one side has no site.
        let mut in_site: HashMap<_, Vec<&str>> = HashMap::new();
        let mut anywhere: HashMap<_, Vec<&str>> = HashMap::new();
        for &node in self.free.values() {
            for key in keys_of_node(node) {
                anywhere.entry(key.clone()).or_default().push(&node.name);
                in_site
                    .entry((node.site(), key))
                    .or_default()
                    .push(&node.name);
            }
        }

        for &(position, host) in unnamed {
            if self.nodes[position].is_some() {
                continue;
            }
            let key = key_of_host(host);
            let site = host.settings.reach.site.as_ref().or(hint.named);
            let elsewhere = match site {
                Some(_) => in_site.get(&(None, key.clone())),
                None => anywhere.get(&key),
            };
            let found = site
                .or(hint.default)
                .and_then(|site| in_site.get(&(Some(site.clone()), key)));

            if let Some([name]) = found.or(elsewhere).map(Vec::as_slice) {
                self.nodes[position] = self.free.remove(name);
            }
        }
    }
}

/// Returns a host's address in lowercase, with its port unless that is SSH's usual one.
pub(crate) fn place(host: &Host) -> String {
    let port = host.settings.reach.port;
    HostPort::join(&host.address, port.filter(|port| port.get() != SSH_PORT)).to_lowercase()
}

/// Returns the [`place`] in a node's host record.
pub(crate) fn recorded_place(node: &FleetNode) -> Option<String> {
    let route = &node.host.as_ref()?.route;
    let port = route.port.filter(|port| port.get() != SSH_PORT);
    Some(HostPort::join(&route.address, port).to_lowercase())
}

/// Returns the addresses that a Node reports, and its name, which is often its host's DNS name.
pub(crate) fn reported_addresses(node: &FleetNode) -> Vec<String> {
    let ips = node.node.iter().flat_map(|object| &object.addresses);
    let mut addresses: Vec<_> = ips.map(ToString::to_string).collect();
    addresses.push(node.name.to_string());
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}
