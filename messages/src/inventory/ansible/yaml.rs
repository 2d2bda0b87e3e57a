//! Reads Ansible's YAML format.

use super::DYNAMIC_INVENTORY;
use super::hierarchy::{GroupId, Hierarchy};
use super::variables::Variables;
use crate::document::tree::{Content, Entry, Node};
use crate::inventory::draft::Draft;
use crate::inventory::groups::ALL;
use crate::inventory::location::Location;

/// Top-level keys of an inventory plugin's configuration, and of an inventory script's output.
const DYNAMIC_KEYS: [&str; 2] = ["plugin", "_meta"];
/// The keys of a group.
const SECTIONS: [&str; 3] = ["hosts", "vars", "children"];

/// Returns whether a document has at least one Ansible group, or is a dynamic inventory.
pub(in crate::inventory) fn is_inventory(root: &Node) -> bool {
    root.entries().iter().any(|group| {
        let mut sections = group.value.entries().iter();
        group.key == ALL
            || is_dynamic(group)
            || sections.any(|section| SECTIONS.contains(&section.key.as_str()))
    })
}

fn is_dynamic(entry: &Entry) -> bool {
    DYNAMIC_KEYS.contains(&entry.key.as_str())
}

pub(in crate::inventory) fn read(
    file: &Location,
    root: &Node,
    hierarchy: &mut Hierarchy,
    draft: &mut Draft,
) {
    if let Some(entry) = root.entries().iter().find(|entry| is_dynamic(entry)) {
        return draft.refuse(&file.at(entry.line), DYNAMIC_INVENTORY);
    }

    let mut reader = Reader {
        file,
        hierarchy,
        draft,
    };
    reader.read_groups(root.entries(), None);
}

struct Reader<'a> {
    file: &'a Location,
    hierarchy: &'a mut Hierarchy,
    draft: &'a mut Draft,
}

impl Reader<'_> {
    /// Reads groups and, recursively, their children.
    fn read_groups(&mut self, groups: &[Entry], parent: Option<GroupId>) {
        for group in groups {
            if self.draft.is_over_limit() {
                return;
            }
            let id = self.add_group(&group.key, group.line, parent);
            for section in self.mapping(group) {
                self.read_section(section, group, id);
            }
        }
    }

    fn add_group(&mut self, name: &str, line: usize, parent: Option<GroupId>) -> GroupId {
        let id = self.hierarchy.group(name, &self.file.at(line), self.draft);
        self.hierarchy.define(id);
        if let Some(parent) = parent {
            self.hierarchy.add_child(parent, id);
        }
        id
    }

    fn read_section(&mut self, section: &Entry, group: &Entry, id: GroupId) {
        let location = self.file.at(section.line);

        // Ansible accepts a single name in place of a mapping.
        match (section.key.as_str(), section.value.text()) {
            ("hosts", Some(name)) => {
                let variables = Variables::default();
                self.hierarchy
                    .add_hosts(id, name, variables, &location, self.draft);
            }
            ("hosts", None) => {
                for host in self.mapping(section) {
                    if !self.draft.is_over_limit() {
                        self.read_host(host, id);
                    }
                }
            }
            ("children", Some(name)) => {
                self.add_group(name, section.line, Some(id));
            }
            ("children", None) => {
                let children = self.mapping(section);
                self.read_groups(children, Some(id));
            }
            ("vars", _) => {
                let entries = self.mapping(section);
                let variables = &mut self.hierarchy.groups[id].variables;
                variables.set_all(self.file, entries, self.draft);
            }
            (other, _) => {
                let note = format!(
                    "{other:?} in the group {} is skipped, as in Ansible; a group can have only \
                     hosts, vars and children",
                    group.key
                );
                self.draft.note(&location, &note);
            }
        }
    }

    fn read_host(&mut self, host: &Entry, group: GroupId) {
        let location = self.file.at(host.line);

        let mut variables = Variables::default();
        match &host.value.content {
            Content::Map(entries) => variables.set_all(self.file, entries, self.draft),
            Content::Null => {}
            Content::Text(_) | Content::List(_) => variables.refuse(location.problem(
                "",
                "expected the host's variables below its name, as in `ansible_host: 10.0.0.1`",
            )),
        }
        self.hierarchy
            .add_hosts(group, &host.key, variables, &location, self.draft);
    }

    /// Returns the entries of a value that must be a mapping or null.
    fn mapping<'e>(&mut self, entry: &'e Entry) -> &'e [Entry] {
        let fix = match entry.value.content {
            Content::Map(_) | Content::Null => return entry.value.entries(),
            Content::List(_) => "write each item as `NAME:`, without `-`",
            Content::Text(_) => "check the indentation of this line",
        };
        let message = format!(
            "in an Ansible inventory, {:?} must be a mapping; {fix}",
            entry.key
        );
        self.draft.refuse(&self.file.at(entry.line), message);
        &[]
    }
}
