//! Counts each site's nodes, over all clusters.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use muster_messages::fleet::FleetNode;
use muster_messages::value::SiteName;

/// The nodes that Muster manages, by site.
#[derive(Default)]
pub(crate) struct Census {
    by_site: BTreeMap<SiteName, SiteNodes>,
    /// The names of the nodes in all sites, since a host may join in another site than planned.
    names: HashSet<String>,
}

/// The nodes of one site. Each is counted in one field.
#[derive(Clone, Default)]
pub(super) struct SiteNodes {
    pub(super) ready: usize,
    pub(super) not_ready: Vec<String>,
    /// Those that have been Ready, and have no Node any more.
    pub(super) missing: Vec<String>,
    /// Those whose join or first boot has not made a Node yet.
    pub(super) unjoined: Vec<String>,
    /// Those in the clusters that could not be asked, by the reason for that.
    pub(super) unknown: BTreeMap<String, Vec<String>>,
    pub(super) kubelet_versions: BTreeSet<String>,
    addresses: HashSet<String>,
}

impl Census {
    /// Counts a node of a cluster that has listed its Nodes.
    pub(crate) fn add(&mut self, node: &FleetNode) {
        let Some(nodes) = self.site_of(node) else {
            return;
        };
        let name = node.name.to_string();
        let has_joined = node.host.as_ref().is_some_and(|host| host.joined);

        match &node.node {
            Some(object) if object.ready => nodes.ready += 1,
            Some(_) => nodes.not_ready.push(name),
            None if has_joined => nodes.missing.push(name),
            None => nodes.unjoined.push(name),
        }
        if let Some(object) = &node.node
            && !object.kubelet_version.is_empty()
        {
            let version = object.kubelet_version.clone();
            nodes.kubelet_versions.insert(version);
        }
    }

    /// Counts a node of which only the stored part is known. `why` says what kept back the rest.
    pub(crate) fn add_unknown(&mut self, node: &FleetNode, why: &str) {
        if let Some(nodes) = self.site_of(node) {
            let unknown = nodes.unknown.entry(why.to_owned()).or_default();
            unknown.push(node.name.to_string());
        }
    }

    /// Notes a node's name and address, and returns the counts of its site, if it has one.
    fn site_of(&mut self, node: &FleetNode) -> Option<&mut SiteNodes> {
        let nodes = self.by_site.entry(node.site()?).or_default();
        self.names.insert(node.name.to_string());
        if let Some(host) = &node.host {
            nodes.addresses.insert(host.route.address.to_string());
        }
        Some(nodes)
    }

    /// Returns the sites that have a node.
    pub(crate) fn sites(&self) -> impl Iterator<Item = &SiteName> {
        self.by_site.keys()
    }

    /// Returns whether an enrolled host, given by its name or its address, is one of the nodes.
    pub(crate) fn has(&self, site: &SiteName, host: &str) -> bool {
        let in_site = self.by_site.get(site);
        self.names.contains(host) || in_site.is_some_and(|nodes| nodes.addresses.contains(host))
    }

    /// Returns a site's nodes, together with those of its `enrolled` hosts that are not among them.
    pub(super) fn of(&self, site: &SiteName, enrolled: &[String]) -> SiteNodes {
        let mut nodes = self.by_site.get(site).cloned().unwrap_or_default();
        let awaited = enrolled.iter().filter(|host| !self.has(site, host));
        nodes.unjoined.extend(awaited.cloned());
        nodes
    }
}

impl SiteNodes {
    pub(super) fn unknown_count(&self) -> usize {
        self.unknown.values().map(Vec::len).sum()
    }

    pub(super) fn expected(&self) -> usize {
        let absent = self.missing.len() + self.unjoined.len();
        self.ready + self.not_ready.len() + absent + self.unknown_count()
    }
}
