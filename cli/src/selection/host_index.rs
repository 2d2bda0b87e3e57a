//! Finds the entry of an inventory that stands for a node.

use std::collections::HashMap;

use muster_messages::fleet::FleetNode;
use muster_messages::job::Host;
use muster_messages::value::{NodeName, SiteName};

use crate::error::{Error, Result};

const SSH_PORT: u16 = 22;

/// An inventory's hosts: by name, or by site, address and port if they have no name.
pub(super) struct HostIndex<'a> {
    named: HashMap<&'a NodeName, &'a Host>,
    unnamed: HashMap<Place, &'a Host>,
    /// The node that each unnamed host has been found to stand for.
    claims: HashMap<Place, NodeName>,
}

/// A site, if the inventory gives one, with an address in lower case and an SSH port.
type Place = (Option<SiteName>, (String, u16));

impl<'a> HostIndex<'a> {
    pub(super) fn new(hosts: &'a [Host]) -> Self {
        let mut named = HashMap::new();
        let mut unnamed = HashMap::new();
        for host in hosts {
            match &host.name {
                Some(name) => named.insert(name, host),
                None => unnamed.insert((host.settings.reach.site.clone(), host.place()), host),
            };
        }
        Self {
            named,
            unnamed,
            claims: HashMap::new(),
        }
    }

    /// Returns the host that stands for `node`. It fails if that host stands for another node too.
    pub(super) fn claim(&mut self, node: &FleetNode) -> Result<Option<&'a Host>> {
        if let Some(host) = self.named.get(&node.name) {
            return Ok(Some(host));
        }

        let mut places = places_of(node).into_iter();
        let Some((place, host)) = places.find_map(|place| self.unnamed.get_key_value(&place))
        else {
            return Ok(None);
        };
        if let Some(other) = self.claims.insert(place.clone(), node.name.clone()) {
            return Err(Error::bad_input(format!(
                "the inventory's host {} could be {other} or {}; give it a name or a site",
                host.address, node.name
            )));
        }
        Ok(Some(host))
    }
}

/// Returns where an inventory could say that a node is, with its site first and then without.
fn places_of(node: &FleetNode) -> Vec<Place> {
    let addresses: Vec<_> = match (&node.host, &node.node) {
        (Some(host), _) => {
            let port = host.route.port.map_or(SSH_PORT, u16::from);
            vec![(host.route.address.to_lowercase(), port)]
        }
        (None, Some(object)) => {
            let addresses = object.addresses.iter();
            addresses.map(|ip| (ip.to_string(), SSH_PORT)).collect()
        }
        (None, None) => Vec::new(),
    };

    let mut places = Vec::new();
    for site in [node.site(), None] {
        places.extend(addresses.iter().map(|at| (site.clone(), at.clone())));
    }
    places
}
