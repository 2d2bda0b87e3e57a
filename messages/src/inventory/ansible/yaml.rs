//! Ansible's YAML form, and the files in `group_vars` and `host_vars`.

use super::{Groups, Variables};
use crate::document::tree::{Content, Entry, Node};
use crate::document::{self, Problem};
use crate::inventory::{Beside, Draft};

pub(in crate::inventory) fn read(root: &Node, beside: &Beside<'_>, draft: &mut Draft) {
    if let Some(special) = root
        .entries()
        .iter()
        .find(|entry| ["plugin", "_meta"].contains(&entry.key.as_str()))
    {
        return draft.refuse(
            special.line,
            "this is a dynamic inventory; save what `ansible-inventory --list --yaml` prints",
        );
    }
    let mut groups = Groups::default();
    root.entries()
        .iter()
        .for_each(|group| read_group(group, &mut groups, draft));
    groups.finish(beside, draft);
}

fn mapping<'a>(Entry { key, line, value }: &'a Entry, draft: &mut Draft) -> &'a [Entry] {
    if !matches!(value.content, Content::Map(_) | Content::Null) {
        draft.refuse(
            *line,
            format!("in an Ansible inventory {key:?} must be a mapping; in Muster's own, hosts is a list at the top"),
        );
    }
    value.entries()
}

fn read_group(group: &Entry, groups: &mut Groups, draft: &mut Draft) {
    groups.group(&group.key, group.line);
    for part in mapping(group, draft) {
        let items = mapping(part, draft);
        match part.key.as_str() {
            "vars" => groups
                .group(&group.key, group.line)
                .variables
                .overlay(&variables(items, draft)),
            "hosts" => {
                for host in items {
                    groups.add_hosts(
                        &group.key,
                        &host.key,
                        &variables(mapping(host, draft), draft),
                        host.line,
                        draft,
                    );
                }
            }
            "children" => {
                for child in items {
                    read_group(child, groups, draft);
                    groups
                        .group(&child.key, child.line)
                        .parents
                        .insert(group.key.clone());
                }
            }
            other => draft.refuse(
                part.line,
                format!("a group has hosts, vars and children, not {other:?}"),
            ),
        }
    }
}

fn variables(entries: &[Entry], draft: &mut Draft) -> Variables {
    let mut variables = Variables::default();
    for Entry { key, value, .. } in entries {
        let pair =
            |entry: &Entry| format!("{}={},", entry.key, entry.value.text().unwrap_or_default());
        // Only labels can have the comma that this leaves.
        let text = match &value.content {
            Content::List(items) => items
                .iter()
                .map(|item| format!("{},", item.text().unwrap_or("?")))
                .collect(),
            _ => value
                .text()
                .map_or_else(|| value.entries().iter().map(pair).collect(), str::to_owned),
        };
        variables.set(key, &text, draft);
    }
    variables
}

pub(super) fn filed(place: &str, beside: &Beside<'_>, draft: &mut Draft) -> Variables {
    let mut all = Variables::default();
    for (file, bytes) in beside(place) {
        let text = document::decode(&bytes);
        if text.starts_with("$ANSIBLE_VAULT") {
            draft.note(format!("{file} is encrypted, and is not read"));
        } else if crate::inventory::lines(&text).any(|(_, line)| line != "---") {
            match document::parse(&text) {
                Ok(root) => all.overlay(&variables(root.entries(), draft)),
                Err(problem) => draft.problems.push(Problem::new(file, problem.to_string())),
            }
        }
    }
    all
}
