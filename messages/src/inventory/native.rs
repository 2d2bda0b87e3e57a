//! Reads Muster's own YAML and JSON: `hosts` and `defaults` as in a job file, or the list alone.

use std::rc::Rc;

use super::Entry;
use super::draft::Draft;
use crate::document::tree::Node;
use crate::document::{self, Field, Problem, Read};
use crate::job::{Host, HostSettings};

/// The top-level keys of an inventory, in lowercase.
const KEYS: [&str; 3] = ["hosts", "defaults", "apiversion"];

/// One item of the `hosts` list.
struct Item {
    host: Host,
    groups: Vec<String>,
}

impl Read for Item {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let groups = fields.or_default("groups");
            let host = Host::read_from(fields)?;
            Some(Self { host, groups })
        })
    }
}

/// Reads the `hosts` of the document at `root`.
pub(super) fn read(root: &Node, hosts: &[Rc<Node>], draft: &mut Draft) {
    // A whole job file may serve as an inventory, and has other keys.
    if root.get("kind").is_none() {
        refuse_unknown_keys(root, draft);
    }

    let defaults = read_defaults(root).unwrap_or_else(|problems| {
        draft.add_problems(problems);
        HostSettings::default()
    });

    for node in hosts {
        match read_item(node) {
            Ok(Item { host, groups }) => draft.add(Entry {
                host: host.with_defaults(&defaults),
                groups,
                line: node.line,
            }),
            Err(problems) => draft.add_problems(problems),
        }
    }
}

fn refuse_unknown_keys(root: &Node, draft: &mut Draft) {
    for entry in root.entries() {
        let key = &entry.key;
        if !KEYS.contains(&key.to_lowercase().as_str()) {
            let message = format!("unknown field {key:?}; an inventory has hosts and defaults");
            draft.refuse(entry.line, message);
        }
    }
}

fn read_defaults(root: &Node) -> Result<HostSettings, Vec<Problem>> {
    match root.get("defaults") {
        Some(node) if !node.is_null() => document::read_tree(node),
        _ => Ok(HostSettings::default()),
    }
}

/// Reads a mapping, or the short form `[NAME=][USER@]HOST[:PORT]`.
fn read_item(node: &Node) -> Result<Item, Vec<Problem>> {
    let Some(text) = node.text() else {
        return document::read_tree(node);
    };
    match text.parse::<Host>() {
        Ok(host) => Ok(Item {
            host,
            groups: Vec::new(),
        }),
        Err(error) => Err(vec![Problem::at(node.line, error.to_string())]),
    }
}
