//! Muster's own forms: hosts as a job has them, and as a command line does.

use super::{Draft, Entry, range};
use crate::document::tree::{Content, Node};
use crate::document::{self, Field, Read};
use crate::job::{Host, HostSettings};

/// A host with its groups, or just `[NAME=][USER@]HOST[:PORT]`.
struct Item(Host, Vec<String>);

impl Read for Item {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let groups = fields.or_default("groups");
            Some(Self(Host::read_from(fields)?, groups))
        })
    }
}

pub(super) fn read(root: &Node, hosts: &Node, draft: &mut Draft) {
    let is_job = root.get("kind").is_some();
    for entry in root.entries().iter().filter(|entry| {
        !is_job && !["hosts", "defaults", "apiversion"].contains(&&*entry.key.to_lowercase())
    }) {
        draft.refuse(
            entry.line,
            format!(
                "unknown field {:?}; an inventory has hosts and defaults",
                entry.key
            ),
        );
    }
    let defaults = root
        .get("defaults")
        .filter(|node| !matches!(node.content, Content::Null))
        .map(document::read_tree::<HostSettings>);
    let defaults = defaults
        .transpose()
        .map_err(|problems| draft.problems.extend(problems))
        .unwrap_or_default()
        .unwrap_or_default();
    let Content::List(items) = &hosts.content else {
        return;
    };
    for item in items {
        let read = match item.text().map(str::parse::<Host>) {
            Some(host) => host
                .map(|host| Item(host, Vec::new()))
                .map_err(|error| draft.refuse(item.line, error.to_string())),
            None => document::read_tree(item).map_err(|problems| draft.problems.extend(problems)),
        };
        if let Ok(Item(host, groups)) = read {
            draft.inventory.entries.push(Entry {
                host: host.with_defaults(&defaults),
                groups,
                line: item.line,
            });
        }
    }
}

pub(super) fn read_list(text: &str, draft: &mut Draft) {
    for (line, text) in super::lines(text) {
        let text = text.split(" #").next().unwrap_or_default().trim();
        if text.contains(|c: char| c.is_whitespace() || ",;".contains(c)) {
            // It is not quoted, since it may hold a password.
            draft.refuse(
                line,
                "a list has one [NAME=][USER@]HOST[:PORT] on a line; a table needs a header, such as name,address",
            );
            continue;
        }
        for one in range::expand(text)
            .map_err(|message| draft.refuse(line, message))
            .into_iter()
            .flatten()
        {
            match one.parse() {
                Ok(host) => draft.inventory.entries.push(Entry {
                    host,
                    groups: Vec::new(),
                    line,
                }),
                Err(error) => draft.refuse(line, format!("{error}")),
            }
        }
        if draft.is_full() {
            return;
        }
    }
}
