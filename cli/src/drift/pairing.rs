//! Finds the node that each row of an inventory stands for.

use std::collections::HashMap;

use muster_messages::fleet::FleetNode;
use muster_messages::inventory::{Catalog, CatalogRow};
use muster_messages::job::Host;
use muster_messages::value::{HostPort, SiteName};

const SSH_PORT: u16 = 22;

/// An inventory, ready to be compared.
pub(crate) struct Inventory {
    pub(super) catalog: Catalog,
    pub(super) rows: Vec<CatalogRow>,
    /// The one site that the user has named, if any.
    named_site: Option<SiteName>,
}

impl Inventory {
    /// A row that has neither a site nor a node is put in `named_site`, as a join would do.
    pub(crate) fn new(catalog: Catalog, named_site: Option<SiteName>) -> Self {
        Self {
            rows: catalog.rows().collect(),
            catalog,
            named_site,
        }
    }

    /// Pairs the rows with `fleet`: by name, or else by site and address.
    pub(crate) fn pair<'a>(
        &'a self,
        fleet: &'a [FleetNode],
        default_site: &SiteName,
    ) -> Pairing<'a> {
        let mut pairing = Pairing {
            inventory: self,
            new_site: self.named_site.as_ref().unwrap_or(default_site).clone(),
            nodes: vec![None; self.rows.len()],
            unlisted: Vec::new(),
        };

        let mut free: HashMap<&str, _> = fleet.iter().map(|node| (&*node.name, node)).collect();
        let mut unnamed = Vec::new();
        for (position, row) in self.rows.iter().enumerate() {
            let Some(entry) = &row.entry else {
                continue;
            };
            match &entry.host.name {
                Some(name) => pairing.nodes[position] = free.remove(&**name),
                None => unnamed.push((position, &entry.host)),
            }
        }

        if !unnamed.is_empty() {
            let recorded = |node: &FleetNode| Vec::from_iter(recorded_place(node));
            pairing.pair_unnamed(&unnamed, &mut free, recorded, place);
            pairing.pair_unnamed(&unnamed, &mut free, reported_addresses, |host| {
                host.place().0
            });
        }

        let is_free = |node: &&FleetNode| free.contains_key(&*node.name);
        pairing.unlisted = fleet.iter().filter(is_free).collect();
        pairing
    }
}

/// The rows of an inventory, and the nodes of a cluster.
pub(crate) struct Pairing<'a> {
    pub(super) inventory: &'a Inventory,
    /// The site of a row that has neither a site nor a node.
    new_site: SiteName,
    /// The node of each row.
    pub(super) nodes: Vec<Option<&'a FleetNode>>,
    /// The nodes that no valid row stands for.
    pub(super) unlisted: Vec<&'a FleetNode>,
}

impl<'a> Pairing<'a> {
    /// Returns the site that a row's host should be in. A row without one leaves its node where it
    /// is.
    pub(super) fn site_of_row(&self, position: usize) -> SiteName {
        let declared = self.inventory.rows[position].site.clone();
        declared
            .or_else(|| self.nodes[position]?.site())
            .unwrap_or_else(|| self.new_site.clone())
    }

    /// Gives each row that has no node yet the only free node with its site and key.
    fn pair_unnamed(
        &mut self,
        unnamed: &[(usize, &Host)],
        free: &mut HashMap<&'a str, &'a FleetNode>,
        keys_of_node: impl Fn(&FleetNode) -> Vec<String>,
        key_of_host: impl Fn(&Host) -> String,
    ) {
        // Sites reuse addresses, so a key alone counts only if one side has no site.
        let mut in_site: HashMap<_, Vec<&str>> = HashMap::new();
        let mut anywhere: HashMap<_, Vec<&str>> = HashMap::new();
        for &node in free.values() {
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
            let has_site =
                host.settings.reach.site.is_some() || self.inventory.named_site.is_some();
            let elsewhere = if has_site {
                in_site.get(&(None, key.clone()))
            } else {
                anywhere.get(&key)
            };

            let found = in_site.get(&(Some(self.site_of_row(position)), key));
            if let Some([name]) = found.or(elsewhere).map(Vec::as_slice) {
                self.nodes[position] = free.remove(name);
            }
        }
    }
}

/// Returns a host's address in lowercase, with its port unless that is SSH's usual one.
pub(super) fn place(host: &Host) -> String {
    let port = host.settings.reach.port;
    HostPort::join(&host.address, port.filter(|port| port.get() != SSH_PORT)).to_lowercase()
}

/// Returns the [`place`] in a node's host record.
pub(super) fn recorded_place(node: &FleetNode) -> Option<String> {
    let route = &node.host.as_ref()?.route;
    let port = route.port.filter(|port| port.get() != SSH_PORT);
    Some(HostPort::join(&route.address, port).to_lowercase())
}

/// Returns the addresses that a Node reports, and its name, which is often its host's DNS name.
pub(super) fn reported_addresses(node: &FleetNode) -> Vec<String> {
    let ips = node.node.iter().flat_map(|object| &object.addresses);
    let mut addresses: Vec<_> = ips.map(ToString::to_string).collect();
    addresses.push(node.name.to_string());
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}
