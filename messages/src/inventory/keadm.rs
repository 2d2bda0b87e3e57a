//! Reads the hosts in the configuration file of `keadm batch`.

use std::rc::Rc;

use super::draft::Draft;
use super::location::Location;
use super::row::Row;
use crate::document::tree::Node;

/// Returns whether a document without a `nodes` list at the top is meant for `keadm batch`.
pub(super) fn is_batch_file(root: &Node) -> bool {
    root.get("keadm").is_some() || root.get("nodes").is_some()
}

/// Reads a `nodes` list that is indented too far, or reports that there is none.
pub(super) fn read_misplaced_nodes(file: &Location, root: &Node, draft: &mut Draft) {
    let Some((line, nodes)) = find_nodes(root) else {
        return draft.refuse(
            &file.at(root.get("nodes").unwrap_or(root).line),
            "a keadm batch file needs a `nodes` list at the top level, with `-` before each node",
        );
    };
    draft.note(
        &file.at(line),
        "`nodes` is indented, so keadm would not find it; it belongs at the top level",
    );
    read(file, root, nodes, draft);
}

/// Finds a `nodes` list in a mapping or in the mappings below it, and returns it with its line.
fn find_nodes(node: &Node) -> Option<(usize, &[Rc<Node>])> {
    node.entries()
        .iter()
        .find_map(|entry| match entry.value.items() {
            Some(nodes) if entry.key.eq_ignore_ascii_case("nodes") => Some((entry.line, nodes)),
            _ => find_nodes(&entry.value),
        })
}

/// Reads the items of the file's `nodes` list.
pub(super) fn read(file: &Location, root: &Node, nodes: &[Rc<Node>], draft: &mut Draft) {
    draft.note(
        file,
        "only the hosts, with their names, labels and versions, are read from a keadm batch file; \
         pass SSH keys and other settings as flags",
    );
    let version = text_at(root, &["keadm", "keadmVersion"]);
    for node in nodes {
        if !text_at(node, &["ssh", "auth", "passwordAuth", "password"]).is_empty() {
            draft.note_password(file);
        }
        let listing = read_node(file, node, version).check(draft);
        draft.add(listing);
        if draft.is_over_limit() {
            return;
        }
    }
}

fn read_node(file: &Location, node: &Node, default_version: &str) -> Row {
    let command = shlex::split(text_at(node, &["keadmCmd"])).unwrap_or_default();
    // keadm uses nodeName only in its log, so the flag wins unless it is a template.
    let name = match flag_value(&command, &["--edgenode-name", "-i"]) {
        Some(name) if !name.contains("{{") => name,
        _ => text_at(node, &["nodeName"]),
    };

    let version = match flag_value(&command, &["--kubeedge-version"]) {
        Some(version) if !version.contains("{{") => version,
        _ => default_version,
    };

    let mut row = Row::new(file.at(node.line));
    row.version = version.to_owned();
    row.name = name.to_owned();
    row.address = text_at(node, &["ssh", "ip"]).to_owned();
    row.port = text_at(node, &["ssh", "port"]).to_owned();
    row.user = text_at(node, &["ssh", "username"]).to_owned();
    row.add_labels(flag_value(&command, &["--labels", "-l"]).unwrap_or_default());

    if let Some(verb @ ("reset" | "upgrade")) = command.first().map(String::as_str) {
        row.refuse(format!(
            "this node's keadmCmd is {verb}, not join; remove the node from the file"
        ));
    }
    if row.address.is_empty() {
        row.refuse("this node has no ssh.ip; add its address there");
    }
    row
}

/// Returns the trimmed text below `node` at a path of keys, or the empty string.
fn text_at<'a>(node: &'a Node, path: &[&str]) -> &'a str {
    path.iter()
        .try_fold(node, |node, key| node.get(key))
        .and_then(Node::text)
        .unwrap_or_default()
        .trim()
}

/// Returns the last value of a flag that has any of these `names`, written as `NAME=VALUE` or as
/// `NAME VALUE`.
fn flag_value<'a>(command: &'a [String], names: &[&str]) -> Option<&'a str> {
    for (index, word) in command.iter().enumerate().rev() {
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word.as_str(), command.get(index + 1).map(String::as_str)),
        };
        if names.contains(&name) && value.is_some() {
            return value;
        }
    }
    None
}
