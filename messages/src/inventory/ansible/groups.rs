//! The hierarchy of groups and hosts, and the precedence of their variables.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::variables::Variables;
use crate::inventory::draft::Draft;
use crate::inventory::{Beside, MOST_HOSTS, range};

/// The implicit group that every host is in.
pub(super) const ALL: &str = "all";
/// The implicit group of the hosts that are in no other group than [`ALL`].
pub(super) const UNGROUPED: &str = "ungrouped";
/// How deeply groups may be nested. A cycle exceeds any depth.
const MAX_DEPTH: usize = 32;
/// How often hosts may be listed, counting each group that lists the same host.
const MAX_MENTIONS: usize = 10 * MOST_HOSTS;

/// Each group's distance from [`ALL`], by its name.
type Depths<'a> = HashMap<&'a str, usize>;

/// All groups and hosts of one inventory.
#[derive(Default)]
pub(super) struct Groups {
    groups: BTreeMap<String, Group>,
    hosts: Vec<AnsibleHost>,
    /// Each host's position in `hosts`, by its name.
    host_index: HashMap<String, usize>,
    mentions: usize,
}

#[derive(Default)]
pub(super) struct Group {
    /// The line on which the group is first named.
    pub(super) line: usize,
    pub(super) parents: BTreeSet<String>,
    /// The variables that the inventory file itself sets.
    pub(super) variables: Variables,
    /// The variables from `group_vars`, which override `variables` of every group.
    file_variables: Variables,
}

struct AnsibleHost {
    name: String,
    /// The line on which the host is first listed.
    line: usize,
    /// The groups that list the host directly.
    groups: BTreeSet<String>,
    variables: Variables,
}

impl Groups {
    /// Returns the group with this name, and creates it if `line` is the first to name it.
    pub(super) fn entry(&mut self, name: &str, line: usize) -> &mut Group {
        self.groups.entry(name.to_owned()).or_insert_with(|| Group {
            line,
            ..Group::default()
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Group)> {
        self.groups.iter()
    }

    /// Adds the hosts that `pattern` stands for to a group. It may have ranges and a port.
    pub(super) fn add_hosts(
        &mut self,
        group: &str,
        pattern: &str,
        variables: &Variables,
        line: usize,
        draft: &mut Draft,
    ) {
        if self.mentions > MAX_MENTIONS || self.hosts.len() > MOST_HOSTS {
            return draft.refuse(
                line,
                format!("there are more than {MOST_HOSTS} hosts by here; split the inventory"),
            );
        }
        let expanded = match range::expand(pattern) {
            Ok(expanded) => expanded,
            Err(message) => return draft.refuse(line, message),
        };

        self.mentions += expanded.len();
        for text in expanded {
            let host = self.host_entry(&text, line);
            host.groups.insert(group.to_owned());
            host.variables.override_with(variables);
        }
    }

    /// Returns the host that `HOST[:PORT]` names, and creates it if it is new. The port counts
    /// only then.
    fn host_entry(&mut self, text: &str, line: usize) -> &mut AnsibleHost {
        let (name, port) = split_port(text);
        let index = *self.host_index.entry(name.to_owned()).or_insert_with(|| {
            self.hosts.push(AnsibleHost {
                name: name.to_owned(),
                line,
                groups: BTreeSet::new(),
                variables: port.map(Variables::from_port).unwrap_or_default(),
            });
            self.hosts.len() - 1
        });
        &mut self.hosts[index]
    }

    /// Works out each host's variables, and adds the hosts to `draft`.
    pub(super) fn finish(mut self, beside: &Beside<'_>, draft: &mut Draft) {
        self.entry(ALL, 1);
        self.entry(UNGROUPED, 1);
        for (name, group) in &mut self.groups {
            let path = format!("group_vars/{name}");
            group.file_variables = Variables::from_files(&path, beside, draft);
        }

        let depths = match self.depths() {
            Ok(depths) => depths,
            Err(name) => {
                let message = format!("the group {name} is in a circle of children, or too deep");
                return draft.refuse(self.groups[name].line, message);
            }
        };

        for host in &self.hosts {
            let groups = self.groups_by_precedence(host, &depths);
            let path = format!("host_vars/{}", host.name);
            let file_variables = Variables::from_files(&path, beside, draft);

            let mut variables = Variables::default();
            for name in &groups {
                variables.override_with(&self.groups[*name].variables);
            }
            for name in &groups {
                variables.override_with(&self.groups[*name].file_variables);
            }
            variables.override_with(&host.variables);
            variables.override_with(&file_variables);

            match variables.to_row(&host.name, host.line) {
                Ok(mut row) => {
                    row.groups = groups.into_iter().map(str::to_owned).collect();
                    row.add_to(draft);
                }
                Err(message) => draft.refuse(host.line, message),
            }
        }
    }

    /// Returns the depth of every group, or the name of one that is nested too deeply.
    fn depths(&self) -> Result<Depths<'_>, &str> {
        let mut depths = Depths::new();
        for name in self.groups.keys() {
            depths.insert(name, if name == ALL { 0 } else { 1 });
        }

        // Push each group below its parents until none moves.
        let mut has_moved = true;
        while has_moved {
            has_moved = false;
            for (name, group) in &self.groups {
                let parents = group.parents.iter();
                let parent_depths = parents.filter_map(|parent| depths.get(parent.as_str()));
                let required = parent_depths.max().map_or(0, |depth| depth + 1);
                if required > MAX_DEPTH {
                    return Err(name);
                }
                if required > depths[name.as_str()] {
                    depths.insert(name, required);
                    has_moved = true;
                }
            }
        }
        Ok(depths)
    }

    /// Returns a host's groups and all their ancestors, from the lowest precedence to the highest:
    /// by depth, then by `ansible_group_priority`, then by name.
    fn groups_by_precedence<'a>(
        &'a self,
        host: &'a AnsibleHost,
        depths: &Depths<'_>,
    ) -> Vec<&'a str> {
        let mut pending: Vec<&str> = host.groups.iter().map(String::as_str).collect();
        pending.retain(|name| ![ALL, UNGROUPED].contains(name));
        if pending.is_empty() {
            pending.push(UNGROUPED);
        }
        pending.push(ALL);

        let mut found = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if let Some(group) = self.groups.get(name)
                && found.insert(name)
            {
                pending.extend(group.parents.iter().map(String::as_str));
            }
        }

        let mut names: Vec<&str> = found.into_iter().collect();
        names.sort_by_key(|name| (depths[name], self.groups[*name].variables.group_priority()));
        names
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
