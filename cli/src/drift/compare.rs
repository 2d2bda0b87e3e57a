//! Goes through the selected rows and nodes, and builds the plan.

use std::collections::{BTreeMap, HashMap};

use muster_messages::fleet::FleetNode;
use muster_messages::inventory::Entry;
use muster_messages::value::{NodeName, SiteName};

use super::listed::ListedNode;
use super::pairing::Pairing;
use super::plan::{
    Action, Difference, HostToJoin, Ignored, Kind, Plan, Reason, Removal, UnknownSite,
};
use super::scope::Scope;
use super::skipped::SkippedRows;
use crate::host_matching::{place, recorded_place};

/// All that a plan follows from.
pub(crate) struct Comparison<'a> {
    pub(crate) pairing: &'a Pairing<'a>,
    pub(crate) scope: &'a Scope,
    pub(crate) is_online: &'a dyn Fn(&SiteName) -> bool,
    /// The command that syncs this selection, for the notes.
    pub(crate) sync_command: &'a str,
}

impl Comparison<'_> {
    pub(crate) fn plan(&self) -> Plan {
        let mut planner = Planner {
            comparison: self,
            plan: Plan::default(),
            unknown: BTreeMap::new(),
            occupants: HashMap::new(),
        };

        let skipped = SkippedRows::new(self.pairing);
        for node in &self.pairing.unlisted {
            if self.scope.unlisted.contains(&node.name) {
                planner.add_unlisted(node, &skipped);
            }
        }
        for &row in &self.scope.rows {
            if let Some(entry) = &self.pairing.inventory.rows[row].entry {
                planner.add_row(row, entry);
            }
        }
        planner.finish()
    }
}

/// A plan that is being built.
struct Planner<'a> {
    comparison: &'a Comparison<'a>,
    plan: Plan,
    /// The number of hosts and nodes in each offline site.
    unknown: BTreeMap<SiteName, usize>,
    /// The Ready nodes that are to be pruned, by their sites and addresses.
    occupants: HashMap<(SiteName, String), NodeName>,
}

impl Planner<'_> {
    fn add_unlisted(&mut self, node: &FleetNode, skipped: &SkippedRows) {
        let name = &node.name;
        let site = match node.site() {
            _ if is_control_plane(node) => return self.ignore(name, Reason::ControlPlane),
            None => return self.ignore(name, Reason::Unmanaged),
            Some(site) => site,
        };
        if node.host.is_none() && node.node.is_none() {
            return self.ignore(name, Reason::NotJoined);
        }
        if skipped.may_be_about(node) {
            return self.ignore(name, Reason::SkippedRow);
        }

        self.plan.work.census.managed += 1;
        self.plan.work.census.unlisted += 1;
        if !(self.comparison.is_online)(&site) {
            *self.unknown.entry(site).or_default() += 1;
            return;
        }
        self.add_extra(node, site);
    }

    fn add_extra(&mut self, node: &FleetNode, site: SiteName) {
        let name = &node.name;
        let place = recorded_place(node);
        let reported = || Some(node.node.as_ref()?.addresses.first()?.to_string());

        let mut difference = Difference::new(name, &site, Kind::Extra, Action::Prune);
        difference.actual = place.clone().or_else(reported);

        // Anyone can set a label, so that alone does not show that Muster created the node.
        if node.host.is_none() && node.assigned.is_none() {
            difference.action = Action::Manual;
            difference.note = Some(format!(
                "only its label says that Muster manages it, so it is not pruned; to remove it, \
                 run `muster leave {name}`"
            ));
            return self.plan.differences.push(difference);
        }

        if let Some(place) = place.filter(|_| node.is_ready()) {
            self.occupants.insert((site, place), name.clone());
        }
        self.plan.differences.push(difference);
        self.plan.work.removals.push(Removal {
            name: name.clone(),
            uid: node.node.as_ref().map(|object| object.uid.clone()),
        });
    }

    fn add_row(&mut self, row: usize, entry: &Entry) {
        let Comparison {
            pairing, is_online, ..
        } = self.comparison;
        let node = pairing.nodes[row];
        let title = title(entry, node);
        if entry.is_control_plane() || node.is_some_and(is_control_plane) {
            return self.ignore(title, Reason::ControlPlane);
        }

        let site = pairing.site_of_row(row);
        let current_site = node.and_then(FleetNode::site);
        self.plan.work.census.listed += 1;
        self.plan.work.census.managed += usize::from(current_site.is_some());
        if !is_online(&site) && !current_site.is_some_and(|current| is_online(&current)) {
            *self.unknown.entry(site).or_default() += 1;
            return;
        }

        self.plan.compared += 1;
        let listed = node.and_then(|node| {
            Some(ListedNode {
                row,
                entry,
                node,
                object: node.node.as_ref()?,
                site: &site,
                is_site_online: is_online(&site),
                sync_command: self.comparison.sync_command,
            })
        });
        match listed {
            Some(listed) => listed.add_to(&mut self.plan),
            None => self.add_missing(row, entry, site),
        }
    }

    /// Adds a row whose host has no Node.
    fn add_missing(&mut self, row: usize, entry: &Entry, site: SiteName) {
        let node = self.comparison.pairing.nodes[row];
        let place = place(&entry.host);

        let mut difference =
            Difference::new(title(entry, node), &site, Kind::Missing, Action::Join);
        difference.declared = Some(place.clone());
        if !(self.comparison.is_online)(&site) {
            return self.plan.differences.push(difference.until_online());
        }

        let occupant = self.occupants.get(&(site.clone(), place));
        if let Some(occupant) = occupant {
            difference.note = Some(format!(
                "its host has joined as {occupant}, so it can join only after --prune has removed \
                 that node"
            ));
        } else if node.is_some_and(|node| node.host.as_ref().is_some_and(|host| host.joined)) {
            difference.note = Some(format!(
                "it has joined before, but its Node is gone; if its host is not reset, first run \
                 `muster leave {}`",
                difference.name
            ));
        }

        self.plan.differences.push(difference);
        self.plan.work.joins.push(HostToJoin {
            is_renamed: occupant.is_some(),
            ..HostToJoin::new(row, entry, &site)
        });
    }

    fn ignore(&mut self, name: &str, reason: Reason) {
        let name = name.to_owned();
        self.plan.ignored.push(Ignored { name, reason });
    }

    fn finish(self) -> Plan {
        let mut plan = self.plan;
        plan.drift = !plan.differences.is_empty();
        plan.differences
            .sort_by(|a, b| (&a.site, &a.name).cmp(&(&b.site, &b.name)));

        for (site, hosts) in self.unknown {
            plan.unknown.push(UnknownSite { site, hosts });
        }
        plan
    }
}

fn is_control_plane(node: &FleetNode) -> bool {
    node.node.as_ref().is_some_and(|node| node.control_plane)
}

fn title<'a>(entry: &'a Entry, node: Option<&'a FleetNode>) -> &'a str {
    let name = node.map(|node| &node.name).or(entry.host.name.as_ref());
    name.map_or(&entry.host.address, |name| name)
}
