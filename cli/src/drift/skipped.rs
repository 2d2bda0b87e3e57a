//! Finds the nodes that a comment, an unread sheet or an invalid row may be about.
//!
//! The inventory neither declares such a node nor leaves it out, so it is never pruned.

use std::collections::HashSet;

use muster_messages::fleet::FleetNode;
use muster_messages::value::{HostPort, SiteName};

use super::pairing::Pairing;
use crate::host_matching::reported_addresses;

/// What separates the values on a line, in any of the formats.
const SEPARATORS: [char; 12] = [',', ';', '\t', '|', '"', '\'', '=', '@', '#', '{', '}', '/'];

/// What the rows that were not read say.
#[derive(Default)]
pub(super) struct SkippedRows {
    names: HashSet<String>,
    /// The words of the rows that name no node, each with the row's site if it has one.
    addresses: HashSet<(Option<SiteName>, String)>,
    /// The sites that have an invalid row. `None` stands for a row whose site is not known.
    damaged_sites: HashSet<Option<SiteName>>,
}

impl SkippedRows {
    pub(super) fn new(pairing: &Pairing<'_>) -> Self {
        let inventory = pairing.inventory;
        let mut skipped = Self::default();

        let mut texts: Vec<&String> = inventory.catalog.comments().iter().collect();
        for row in inventory.rows.iter().filter(|row| row.entry.is_none()) {
            skipped.damaged_sites.insert(row.site.clone());
            texts.push(&row.title);
        }
        if texts.is_empty() {
            return skipped;
        }

        let nodes = || pairing.nodes.iter().flatten().chain(&pairing.unlisted);
        let names: HashSet<&str> = nodes().map(|node| &*node.name).collect();
        let sites: HashSet<SiteName> = nodes().filter_map(|node| node.site()).collect();
        for text in texts {
            skipped.add(words(text), &names, &sites);
        }
        skipped
    }

    /// Sites reuse addresses, so those count only in a row that names no node.
    fn add(&mut self, mut words: Vec<String>, names: &HashSet<&str>, sites: &HashSet<SiteName>) {
        let is_name = |word: &String| names.contains(word.as_str());
        if words.iter().any(is_name) {
            words.retain(is_name);
            return self.names.extend(words);
        }

        let mut possible_sites = words.iter().filter_map(|word| word.parse().ok());
        let site = possible_sites.find(|site| sites.contains(site));
        let with_site = |word| (site.clone(), word);
        self.addresses.extend(words.into_iter().map(with_site));
    }

    pub(super) fn may_be_about(&self, node: &FleetNode) -> bool {
        let mut addresses = reported_addresses(node);
        addresses.extend(
            node.host
                .iter()
                .map(|host| host.route.address.to_lowercase()),
        );

        let is_in = |site: Option<SiteName>| {
            let has = |address: &String| self.addresses.contains(&(site.clone(), address.clone()));
            self.damaged_sites.contains(&site) || addresses.iter().any(has)
        };
        self.names.contains(&*node.name) || is_in(node.site()) || is_in(None)
    }
}

/// Returns each cell and each word of a line, in the form that the readers give a name.
fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    for cell in line.to_lowercase().split(SEPARATORS) {
        for text in cell.split_whitespace().chain([cell.trim()]) {
            let text = text.trim_end_matches([':', '.']);
            match HostPort::split(text) {
                Ok((address, _port)) => words.push(address.replace('_', "-")),
                Err(_) => words.push(text.replace([' ', '_'], "-")),
            }
        }
    }
    words
}
