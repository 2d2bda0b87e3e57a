//! Reads Ansible's YAML format.

use super::groups::Groups;
use super::variables::Variables;
use crate::document::tree::{Content, Entry, Node};
use crate::inventory::Beside;
use crate::inventory::draft::Draft;

/// Top-level keys of an inventory plugin's configuration, and of an inventory script's output.
const DYNAMIC_KEYS: [&str; 2] = ["plugin", "_meta"];

pub(in crate::inventory) fn read(root: &Node, beside: &Beside<'_>, draft: &mut Draft) {
    let is_dynamic = |entry: &&Entry| DYNAMIC_KEYS.contains(&entry.key.as_str());
    if let Some(entry) = root.entries().iter().find(is_dynamic) {
        return draft.refuse(
            entry.line,
            "this is a dynamic inventory; save what `ansible-inventory --list --yaml` prints",
        );
    }

    let mut groups = Groups::default();
    for group in root.entries() {
        read_group(group, &mut groups, draft);
    }
    groups.finish(beside, draft);
}

/// Reads a group and, recursively, its children.
fn read_group(group: &Entry, groups: &mut Groups, draft: &mut Draft) {
    groups.entry(&group.key, group.line);

    for section in expect_mapping(group, draft) {
        let entries = expect_mapping(section, draft);
        match section.key.as_str() {
            "vars" => {
                let variables = Variables::from_yaml(entries, draft);
                let group = groups.entry(&group.key, group.line);
                group.variables.override_with(&variables);
            }
            "hosts" => {
                for host in entries {
                    let variables = Variables::from_yaml(expect_mapping(host, draft), draft);
                    groups.add_hosts(&group.key, &host.key, &variables, host.line, draft);
                }
            }
            "children" => {
                for child in entries {
                    read_group(child, groups, draft);
                    let child = groups.entry(&child.key, child.line);
                    child.parents.insert(group.key.clone());
                }
            }
            other => draft.refuse(
                section.line,
                format!("a group has hosts, vars and children, not {other:?}"),
            ),
        }
    }
}

/// Returns the entries of a value that must be a mapping or null.
fn expect_mapping<'a>(entry: &'a Entry, draft: &mut Draft) -> &'a [Entry] {
    if !matches!(entry.value.content, Content::Map(_) | Content::Null) {
        let message = format!(
            "in an Ansible inventory {:?} must be a mapping; in Muster's own, hosts is a list at \
             the top",
            entry.key
        );
        draft.refuse(entry.line, message);
    }
    entry.value.entries()
}
