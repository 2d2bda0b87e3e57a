//! Decides which nodes a command's selectors match. It does no I/O.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use muster_messages::fleet::FleetNode;
use muster_messages::job::{Host, NodeTarget};
use muster_messages::value::{Labels, NodeName, Selector, SiteName, SitePattern};

use crate::display;
use crate::error::{Error, Result};
use crate::host_matching::{SiteHint, pair};

/// How many names an error lists.
const NAMES_SHOWN: usize = 5;

/// A command's selectors. A node must match each one that is given.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeSelection {
    pub(crate) names: BTreeSet<NodeName>,
    pub(crate) site: Option<SitePattern>,
    pub(crate) labels: Option<Selector>,
    /// The hosts of the inventory that `--limit` selects.
    pub(crate) inventory: Option<Vec<Host>>,
}

/// A node that a selection matches.
#[derive(Debug)]
pub(crate) struct SelectedNode {
    pub(crate) node: FleetNode,
    /// Its entry in the inventory, if the selection has one.
    pub(crate) listed: Option<Host>,
}

impl NodeSelection {
    /// Returns the matching nodes of `fleet`, for a command that lists them. There may be none.
    ///
    /// A name that no node has is an error.
    pub(crate) fn filter(&self, fleet: Vec<FleetNode>) -> Result<Vec<SelectedNode>> {
        let known = fleet.iter().map(|node| &node.name);
        self.check_names(
            known,
            "the cluster has no node",
            "`muster nodes` lists them",
        )?;

        let mut listed = self.listed_hosts(&fleet);
        let mut selected = Vec::new();
        for node in fleet {
            let listed = listed.remove(&node.name);
            let is_listed = self.inventory.is_none() || listed.is_some();
            let site = node.site();
            if is_listed && self.matches(Some(&node.name), site.as_ref(), || labels_of(&node)) {
                selected.push(SelectedNode { node, listed });
            }
        }
        Ok(selected)
    }

    /// Returns the matching nodes of `fleet`, for a command that works on them.
    ///
    /// It also refuses what is likely a mistake: no match, an empty `-l`, or a term of `--site` that
    /// matches no site. A mistyped `!SITE` would otherwise keep the site that it was meant to exclude.
    pub(crate) fn targets(&self, fleet: Vec<FleetNode>) -> Result<Vec<SelectedNode>> {
        let sites = fleet.iter().filter_map(FleetNode::site).collect();
        self.check_selectors(&sites, "`muster nodes` shows each node's site")?;

        let selected = self.filter(fleet)?;
        if selected.is_empty() {
            return Err(Error::no_match(
                "no node matches all of the selectors; try them one at a time with `muster nodes`",
            ));
        }
        Ok(selected)
    }

    /// Returns the matching hosts of the inventory, joined or not, by what the inventory says of them.
    ///
    /// If it has no sites, a plain `--site` puts all of its hosts in that one, as in a join.
    pub(crate) fn inventory_hosts(&self) -> Result<Vec<Host>> {
        Ok(self.split_inventory(Vec::new())?.1)
    }

    /// Returns the matching hosts of the inventory: those that are joined nodes of `fleet`, and the
    /// others. A node is matched by its own site and labels, and any other host by the inventory's.
    pub(crate) fn split_inventory(
        &self,
        mut fleet: Vec<FleetNode>,
    ) -> Result<(Vec<SelectedNode>, Vec<Host>)> {
        const FIX: &str = "`muster inventory` lists its hosts";

        fleet.retain(is_joined_worker);
        let listed = self.inventory.as_deref().unwrap_or_default();
        let has_sites = listed.iter().any(|host| host.settings.reach.site.is_some());

        let mut nodes = Vec::new();
        let mut hosts = Vec::new();
        for (mut host, node) in listed.iter().cloned().zip(self.pair_with(&fleet)) {
            if !has_sites {
                host.settings.reach.site = self.site.as_ref().and_then(SitePattern::as_name);
            }
            match node {
                Some(node) => nodes.push(SelectedNode {
                    node: node.clone(),
                    listed: Some(host),
                }),
                None => hosts.push(host),
            }
        }

        let names = hosts.iter().filter_map(|host| host.name.as_ref());
        let names = names.chain(nodes.iter().map(|selected| &selected.node.name));
        self.check_names(names, "the inventory has no host", FIX)?;
        let sites = hosts.iter().map(|host| host.settings.reach.site.clone());
        let sites = sites.chain(nodes.iter().map(SelectedNode::site));
        self.check_selectors(&sites.flatten().collect(), FIX)?;

        nodes.retain(|selected| {
            let node = &selected.node;
            self.matches(Some(&node.name), selected.site().as_ref(), || {
                labels_of(node)
            })
        });
        hosts.retain(|host| {
            let settings = &host.settings;
            let labels = || as_text(&settings.labels);
            self.matches(host.name.as_ref(), settings.reach.site.as_ref(), labels)
        });
        if nodes.is_empty() && hosts.is_empty() {
            let message = format!("no host of the inventory matches all of the selectors; {FIX}");
            return Err(Error::bad_input(message));
        }
        Ok((nodes, hosts))
    }

    /// Returns the inventory's host for each node that has one.
    fn listed_hosts(&self, fleet: &[FleetNode]) -> BTreeMap<NodeName, Host> {
        let hosts = self.inventory.iter().flatten();
        let pairs = self.pair_with(fleet).into_iter().zip(hosts);
        pairs
            .filter_map(|(node, host)| Some((node?.name.clone(), host.clone())))
            .collect()
    }

    /// Returns the node of each host of the inventory.
    fn pair_with<'a>(&self, fleet: &'a [FleetNode]) -> Vec<Option<&'a FleetNode>> {
        let hosts: Vec<_> = self.inventory.iter().flatten().map(Some).collect();
        let site = self.site.as_ref().and_then(SitePattern::as_name);
        let hint = SiteHint {
            named: site.as_ref(),
            default: None,
        };
        pair(&hosts, fleet, hint)
    }

    /// Returns whether a machine matches every selector but the inventory.
    fn matches(
        &self,
        name: Option<&NodeName>,
        site: Option<&SiteName>,
        labels: impl FnOnce() -> BTreeMap<String, String>,
    ) -> bool {
        let is_named = self.names.is_empty() || name.is_some_and(|name| self.names.contains(name));
        let is_in_site = match &self.site {
            Some(pattern) => site.is_some_and(|site| pattern.matches(site)),
            None => true,
        };
        let has_labels = |selector: &Selector| selector.matches(&labels());
        is_named && is_in_site && self.labels.as_ref().is_none_or(has_labels)
    }

    fn check_names<'a>(
        &self,
        known: impl Iterator<Item = &'a NodeName>,
        problem: &str,
        fix: &str,
    ) -> Result<()> {
        let mut unknown = self.names.clone();
        for name in known {
            unknown.remove(name);
        }
        if unknown.is_empty() {
            return Ok(());
        }

        let names = display::first_few(unknown, NAMES_SHOWN);
        Err(Error::no_match(format!("{problem} named {names}; {fix}")))
    }

    fn check_selectors(&self, sites: &BTreeSet<SiteName>, fix: &str) -> Result<()> {
        // An empty shell variable must not select the whole fleet.
        if self.labels.as_ref().is_some_and(Selector::is_empty) {
            return Err(Error::bad_input(
                "--selector is empty; give it a requirement such as ring=canary, or leave it out",
            ));
        }
        match self.site.as_ref().and_then(|site| site.unused_term(sites)) {
            Some(term) => Err(Error::no_match(format!(
                "--site has {term}, but no node is in such a site; {fix}"
            ))),
            None => Ok(()),
        }
    }
}

impl SelectedNode {
    /// Returns the node's own site, or else the one that the inventory gives it.
    fn site(&self) -> Option<SiteName> {
        let listed = || self.listed.as_ref()?.settings.reach.site.clone();
        self.node.site().or_else(listed)
    }

    /// Returns the node as a job names it.
    ///
    /// Its host record says how it is reached. Without one, the inventory does.
    pub(crate) fn to_target(&self) -> NodeTarget {
        let mut target = NodeTarget::from(self.node.name.clone());
        if self.node.host.is_none()
            && let Some(host) = &self.listed
        {
            target.address = Some(host.address.clone());
            target.host_key.clone_from(&host.host_key);
            target.reach = host.settings.reach.clone();
            target.reach.site = self.site();
        }
        target
    }
}

/// Returns whether a node has joined, over SSH or by itself, and is not part of the control plane.
pub(crate) fn is_joined_worker(node: &FleetNode) -> bool {
    match (&node.node, &node.host) {
        (Some(object), _) => !object.control_plane,
        (None, Some(record)) => record.joined,
        (None, None) => false,
    }
}

/// Returns the labels of a node's Node, or while it has none, those that Muster gave it.
fn labels_of(node: &FleetNode) -> BTreeMap<String, String> {
    match (&node.node, &node.assigned) {
        (Some(object), _) => object.labels.clone(),
        (None, Some(assigned)) => as_text(&assigned.labels),
        (None, None) => BTreeMap::new(),
    }
}

fn as_text(labels: &Labels) -> BTreeMap<String, String> {
    let labels = labels.iter();
    let pairs = labels.map(|(key, value)| (key.to_string(), value.to_string()));
    pairs.collect()
}
