//! Ansible's inventories: groups of hosts, whose variables a deeper group and then the host itself override.

mod ini;
mod yaml;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) use ini::{has_sections, is_ini, read as read_ini};
pub(super) use yaml::read as read_yaml;

use super::{Beside, Draft, MOST_HOSTS, Row, range};

const ALL: &str = "all";
const DEEPEST: usize = 32;

/// Only those that Muster uses.
#[derive(Clone, Default)]
struct Variables(BTreeMap<&'static str, String>);

impl Variables {
    fn set(&mut self, key: &str, value: &str, draft: &mut Draft) {
        const USED: [&str; 11] = [
            "ansible_host",
            "ansible_ssh_host",
            "ansible_port",
            "ansible_ssh_port",
            "ansible_user",
            "ansible_ssh_user",
            "ansible_group_priority",
            "site",
            "muster_site",
            "muster_credential",
            "muster_labels",
        ];
        match USED.iter().find(|used| **used == key) {
            Some(key) => _ = self.0.insert(key, value.trim().to_owned()),
            None if USED.contains(&&*key.to_lowercase()) => draft.note(format!(
                "{key} is not read, as in Ansible; write it in lower case"
            )),
            None if !key.starts_with("ansible_") => {}
            None if key.ends_with("_pass") || key.ends_with("_password") => draft.note_password(),
            None if key.ends_with("_args")
                || key.ends_with("_key_file")
                || key == "ansible_connection" && value != "ssh" =>
            {
                draft.note(format!(
                    "{key} is not read; hosts are reached as Muster's flags and ssh_config say"
                ));
            }
            None => {}
        }
    }

    fn overlay(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The first of these that is set.
    fn get(&self, keys: &[&str], host: &str) -> Result<String, String> {
        let Some((key, value)) = keys.iter().find_map(|key| self.0.get_key_value(key)) else {
            return Ok(String::new());
        };
        let value = value
            .replace("{{ inventory_hostname }}", host)
            .replace("{{inventory_hostname}}", host);
        if value.contains("{{") || value.contains("$ANSIBLE_VAULT") {
            return Err(format!(
                "the {key} of {host} is a template or is encrypted; write its value out"
            ));
        }
        Ok(value)
    }
}

#[derive(Default)]
struct Group {
    line: usize,
    parents: BTreeSet<String>,
    variables: Variables,
    /// From `group_vars`, which overrides the inventory's own for every group.
    filed: Variables,
}

#[derive(Default)]
struct Member {
    name: String,
    line: usize,
    groups: BTreeSet<String>,
    variables: Variables,
}

#[derive(Default)]
struct Groups {
    groups: BTreeMap<String, Group>,
    hosts: Vec<Member>,
    positions: HashMap<String, usize>,
    /// How many hosts have been named, with repeats.
    mentions: usize,
}

impl Groups {
    fn group(&mut self, name: &str, line: usize) -> &mut Group {
        self.groups.entry(name.to_owned()).or_insert_with(|| Group {
            line,
            ..Group::default()
        })
    }

    /// `pattern` may have ranges and a port.
    fn add_hosts(
        &mut self,
        group: &str,
        pattern: &str,
        variables: &Variables,
        line: usize,
        draft: &mut Draft,
    ) {
        if self.mentions > 10 * MOST_HOSTS || self.hosts.len() > MOST_HOSTS {
            return draft.refuse(
                line,
                format!("there are more than {MOST_HOSTS} hosts by here; split the inventory"),
            );
        }
        for text in range::expand(pattern)
            .map_err(|message| draft.refuse(line, message))
            .into_iter()
            .flatten()
        {
            let split = text
                .rsplit_once(':')
                .filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
            let name = split
                .map_or(&*text, |(host, _)| host)
                .trim_matches(['[', ']']);
            let position = *self
                .positions
                .entry(name.to_owned())
                .or_insert(self.hosts.len());
            if position == self.hosts.len() {
                let port = split.map(|(_, port)| ("ansible_port", port.to_owned()));
                self.hosts.push(Member {
                    name: name.to_owned(),
                    line,
                    variables: Variables(port.into_iter().collect()),
                    ..Member::default()
                });
            }
            self.hosts[position].groups.insert(group.to_owned());
            self.hosts[position].variables.overlay(variables);
            self.mentions += 1;
        }
    }

    /// Each group's distance from `all`; an error names one that is its own descendant.
    fn depths(&self) -> Result<HashMap<&str, usize>, &str> {
        let mut depths: HashMap<_, _> = self
            .groups
            .keys()
            .map(|name| (name.as_str(), usize::from(name != ALL)))
            .collect();
        loop {
            let mut has_moved = false;
            for (name, group) in &self.groups {
                let least = group
                    .parents
                    .iter()
                    .filter_map(|parent| depths.get(parent.as_str()))
                    .max()
                    .map_or(0, |depth| depth + 1);
                if least > DEEPEST {
                    return Err(name);
                }
                has_moved |= least > depths[name.as_str()];
                depths
                    .entry(name)
                    .and_modify(|depth| *depth = least.max(*depth));
            }
            if !has_moved {
                return Ok(depths);
            }
        }
    }

    /// A host's groups with all their ancestors, the weakest first.
    fn lineage<'a>(
        &'a self,
        host: &'a Member,
        depths: &HashMap<&str, usize>,
    ) -> Vec<(&'a str, &'a Group)> {
        let is_ungrouped = host
            .groups
            .iter()
            .all(|group| group == ALL || group == "ungrouped");
        let own = host
            .groups
            .iter()
            .map(String::as_str)
            .filter(|group| *group != "ungrouped");
        let (mut found, mut next) = (
            BTreeMap::new(),
            own.chain([ALL])
                .chain(is_ungrouped.then_some("ungrouped"))
                .collect::<Vec<_>>(),
        );
        while let Some(name) = next.pop() {
            if let Some(group) = self
                .groups
                .get(name)
                .filter(|group| found.insert(name, *group).is_none())
            {
                next.extend(group.parents.iter().map(String::as_str));
            }
        }
        let priority = |group: &Group| {
            group
                .variables
                .0
                .get("ansible_group_priority")
                .and_then(|text| text.parse().ok())
                .unwrap_or(1)
        };
        let mut lineage: Vec<_> = found.into_iter().collect();
        lineage.sort_by_key(|(name, group)| (depths[name], priority(group)));
        lineage
    }

    fn finish(mut self, beside: &Beside<'_>, draft: &mut Draft) {
        for name in [ALL, "ungrouped"] {
            self.group(name, 1);
        }
        for (name, group) in &mut self.groups {
            group.filed = yaml::filed(&format!("group_vars/{name}"), beside, draft);
        }
        let depths = match self.depths() {
            Ok(depths) => depths,
            Err(name) => {
                return draft.refuse(
                    self.groups[name].line,
                    format!("the group {name} is in a circle of children, or too deep"),
                );
            }
        };
        for host in &self.hosts {
            let (lineage, mut variables) = (self.lineage(host, &depths), Variables::default());
            let layers = lineage
                .iter()
                .map(|(_, group)| &group.variables)
                .chain(lineage.iter().map(|(_, group)| &group.filed));
            let filed = yaml::filed(&format!("host_vars/{}", host.name), beside, draft);
            layers
                .chain([&host.variables, &filed])
                .for_each(|layer| variables.overlay(layer));
            match row(host, &variables) {
                Ok(row) => draft.add(Row {
                    groups: lineage.iter().map(|(name, _)| (*name).to_owned()).collect(),
                    ..row
                }),
                Err(message) => draft.refuse(host.line, message),
            }
        }
    }
}

/// Ansible's SSH plugin prefers the longer names.
fn row(Member { name, line, .. }: &Member, variables: &Variables) -> Result<Row, String> {
    let mut row = Row {
        line: *line,
        name: name.clone(),
        address: variables.get(&["ansible_ssh_host", "ansible_host"], name)?,
        port: variables.get(&["ansible_ssh_port", "ansible_port"], name)?,
        user: variables.get(&["ansible_ssh_user", "ansible_user"], name)?,
        site: variables.get(&["muster_site", "site"], name)?,
        credential: variables.get(&["muster_credential"], name)?,
        ..Row::default()
    };
    row.add_labels(&variables.get(&["muster_labels"], name)?);
    Ok(row)
}
