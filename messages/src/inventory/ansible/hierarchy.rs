//! The groups and hosts of all Ansible sources, which are merged by name.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::variables::{Variable, Variables};
use crate::inventory::draft::Draft;
use crate::inventory::location::Location;
use crate::inventory::{groups, range};

/// A group's position in [`Hierarchy::groups`].
pub(super) type GroupId = usize;

/// The implicit group that every host is in.
pub(super) const ALL: GroupId = 0;
/// The implicit group of the hosts that are in no other group than [`ALL`].
pub(super) const UNGROUPED: GroupId = 1;
/// How much a group, or each listing of a host, counts toward the limit on values.
const ITEM_WEIGHT: usize = 5;

pub(in crate::inventory) struct Hierarchy {
    pub(super) groups: Vec<Group>,
    pub(super) hosts: Vec<Host>,
    group_by_name: HashMap<String, GroupId>,
    host_by_name: HashMap<String, usize>,
}

pub(super) struct Group {
    pub(super) name: String,
    /// Where the group is first named.
    pub(super) location: Location,
    /// Whether the group is defined, and not only named as a child or given variables.
    pub(super) is_defined: bool,
    pub(super) parents: BTreeSet<GroupId>,
    pub(super) children: Vec<GroupId>,
    /// The hosts that the group lists itself.
    pub(super) hosts: Vec<usize>,
    /// The variables that the inventory files set, as opposed to `group_vars`.
    pub(super) variables: Variables,
}

pub(super) struct Host {
    pub(super) name: String,
    /// Where the host is first listed.
    pub(super) location: Location,
    /// The groups that list the host themselves.
    pub(super) groups: BTreeSet<GroupId>,
    /// The variables from each line that lists the host. The hosts of a range share them.
    pub(super) variables: Vec<Rc<Variables>>,
}

impl Hierarchy {
    pub(in crate::inventory) fn new() -> Self {
        let mut hierarchy = Self {
            groups: Vec::new(),
            hosts: Vec::new(),
            group_by_name: HashMap::new(),
            host_by_name: HashMap::new(),
        };
        for name in [groups::ALL, "ungrouped"] {
            let id = hierarchy.create_group(name, &Location::file(""));
            hierarchy.define(id);
        }
        hierarchy.add_child(ALL, UNGROUPED);
        hierarchy
    }

    /// Returns the group with this name, and creates it if it is new.
    pub(super) fn group(&mut self, name: &str, location: &Location, draft: &mut Draft) -> GroupId {
        if let Some(id) = self.group_by_name.get(name) {
            return *id;
        }
        draft.count_values(location, 2 * ITEM_WEIGHT);
        self.create_group(name, location)
    }

    fn create_group(&mut self, name: &str, location: &Location) -> GroupId {
        let id = self.groups.len();
        self.group_by_name.insert(name.to_owned(), id);
        self.groups.push(Group {
            name: name.to_owned(),
            location: location.clone(),
            is_defined: false,
            parents: BTreeSet::new(),
            children: Vec::new(),
            hosts: Vec::new(),
            variables: Variables::default(),
        });
        id
    }

    /// Marks a group as defined. As in Ansible, its parents list it among their children only now.
    pub(super) fn define(&mut self, id: GroupId) {
        if std::mem::replace(&mut self.groups[id].is_defined, true) {
            return;
        }
        for parent in self.groups[id].parents.clone() {
            self.groups[parent].children.push(id);
        }
    }

    pub(super) fn add_child(&mut self, parent: GroupId, child: GroupId) {
        if self.groups[child].parents.insert(parent) && self.groups[child].is_defined {
            self.groups[parent].children.push(child);
        }
    }

    /// Adds the hosts that `pattern` stands for to a group. It may have ranges and a port.
    pub(super) fn add_hosts(
        &mut self,
        group: GroupId,
        pattern: &str,
        variables: Variables,
        location: &Location,
        draft: &mut Draft,
    ) {
        let expanded = match range::expand(pattern) {
            Ok(expanded) => expanded,
            Err(message) => return draft.refuse(location, message),
        };
        draft.count_values(location, ITEM_WEIGHT * expanded.len());

        let variables = Rc::new(variables);
        for text in expanded {
            let index = self.host(&text, location);
            self.add_member(group, index);
            if !variables.is_empty() {
                self.hosts[index].variables.push(Rc::clone(&variables));
            }
        }
        draft.check_host_count(location, self.hosts.len());
    }

    fn add_member(&mut self, group: GroupId, host: usize) {
        if self.hosts[host].groups.insert(group) {
            self.groups[group].hosts.push(host);
        }
    }

    /// Returns the host that `HOST[:PORT]` names, and creates it if it is new. As in Ansible, the
    /// port is used only then.
    fn host(&mut self, text: &str, location: &Location) -> usize {
        let (name, port) = split_port(text);
        if let Some(index) = self.host_by_name.get(name) {
            return *index;
        }

        let port = port.map(|port| Variables::only("ansible_port", Variable::text(port, location)));
        self.host_by_name.insert(name.to_owned(), self.hosts.len());
        self.hosts.push(Host {
            name: name.to_owned(),
            location: location.clone(),
            groups: BTreeSet::new(),
            variables: port.into_iter().map(Rc::new).collect(),
        });
        self.hosts.len() - 1
    }

    /// Completes the implicit groups. Call it after the last source is read.
    pub(super) fn fill_implicit_groups(&mut self) {
        for id in UNGROUPED..self.groups.len() {
            if self.groups[id].parents.is_empty() {
                self.add_child(ALL, id);
            }
        }

        for index in 0..self.hosts.len() {
            let groups = &mut self.hosts[index].groups;
            if groups.last().is_some_and(|last| *last > UNGROUPED) {
                groups.remove(&UNGROUPED);
            } else {
                self.add_member(UNGROUPED, index);
            }
        }
        let is_ungrouped = |host: &usize| self.hosts[*host].groups.contains(&UNGROUPED);
        self.groups[UNGROUPED].hosts.retain(is_ungrouped);
    }
}

/// Splits `HOST[:PORT]`. An IPv6 address has a port only if it is in brackets.
fn split_port(text: &str) -> (&str, Option<&str>) {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    };
    (host.trim_matches(['[', ']']), port)
}
