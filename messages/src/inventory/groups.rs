//! The groups that patterns can select, with their hosts in Ansible's order.

use std::collections::{HashMap, HashSet, VecDeque};

/// The group that contains every host.
pub(super) const ALL: &str = "all";

/// All groups of an inventory. A group is identified by its position, and so is a host.
#[derive(Default)]
pub(super) struct Groups {
    groups: Vec<Group>,
    id_by_name: HashMap<String, usize>,
}

struct Group {
    name: String,
    hosts: Vec<usize>,
    children: Vec<usize>,
}

impl Groups {
    /// Returns the id of a group, and creates the group if it is new.
    pub(super) fn id(&mut self, name: &str) -> usize {
        if let Some(id) = self.id_by_name.get(name) {
            return *id;
        }
        self.id_by_name.insert(name.to_owned(), self.groups.len());
        self.groups.push(Group {
            name: name.to_owned(),
            hosts: Vec::new(),
            children: Vec::new(),
        });
        self.groups.len() - 1
    }

    pub(super) fn add_host(&mut self, group: &str, host: usize) {
        let group = self.id(group);
        self.groups[group].hosts.push(host);
    }

    pub(super) fn add_child(&mut self, parent: &str, child: &str) {
        let parent = self.id(parent);
        let child = self.id(child);
        self.groups[parent].children.push(child);
    }

    /// Returns the id and the name of each group.
    pub(super) fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.groups.iter().map(|group| &*group.name).enumerate()
    }

    /// Lists a group's own hosts, then those of its children, then those of their children. It
    /// skips the groups in `visited`, and adds the others to it.
    pub(super) fn hosts(&self, group: usize, visited: &mut HashSet<usize>) -> Vec<usize> {
        let mut hosts = Vec::new();
        let mut queue = VecDeque::from([group]);
        while let Some(id) = queue.pop_front() {
            if visited.insert(id) {
                hosts.extend(&self.groups[id].hosts);
                queue.extend(&self.groups[id].children);
            }
        }
        hosts
    }
}
