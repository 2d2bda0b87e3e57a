//! Puts the rows of an inventory beside their nodes, and finds the nodes that have no row.

use std::collections::HashSet;

use muster_messages::fleet::FleetNode;
use muster_messages::inventory::{Catalog, CatalogRow};
use muster_messages::value::SiteName;

use crate::host_matching::{SiteHint, pair};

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
        let entries = self.rows.iter().map(|row| row.entry.as_ref());
        let hosts: Vec<_> = entries.map(|entry| Some(&entry?.host)).collect();
        let hint = SiteHint {
            named: self.named_site.as_ref(),
            default: Some(default_site),
        };
        let nodes = pair(&hosts, fleet, hint);

        let listed: HashSet<_> = nodes.iter().flatten().map(|node| &node.name).collect();
        let is_unlisted = |node: &&FleetNode| !listed.contains(&node.name);
        Pairing {
            inventory: self,
            new_site: hint.named.unwrap_or(default_site).clone(),
            unlisted: fleet.iter().filter(is_unlisted).collect(),
            nodes,
        }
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

impl Pairing<'_> {
    /// Returns the site that a row's host should be in. A row without one leaves its node where it
    /// is.
    pub(super) fn site_of_row(&self, position: usize) -> SiteName {
        let declared = self.inventory.rows[position].site.clone();
        declared
            .or_else(|| self.nodes[position]?.site())
            .unwrap_or_else(|| self.new_site.clone())
    }
}
