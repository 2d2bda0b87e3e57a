//! Reads the hosts in the configuration file of `keadm batch`.

use std::rc::Rc;

use super::draft::Draft;
use super::row::Row;
use crate::document::tree::Node;

/// Reads the items of the file's `nodes` list.
pub(super) fn read(nodes: &[Rc<Node>], draft: &mut Draft) {
    draft.note(
        "from a keadm batch file only the hosts, and their names and labels, are read; give keys \
         and settings as flags",
    );
    for node in nodes {
        read_node(node, draft);
    }
}

fn read_node(node: &Node, draft: &mut Draft) {
    let command = shlex::split(text_at(node, &["keadmCmd"])).unwrap_or_default();
    if let Some(verb @ ("reset" | "upgrade")) = command.first().map(String::as_str) {
        let message = format!("this node's command is {verb}, not join; remove the node");
        draft.refuse(node.line, message);
    }
    if !text_at(node, &["ssh", "auth", "passwordAuth", "password"]).is_empty() {
        draft.note_password();
    }

    let address = text_at(node, &["ssh", "ip"]);
    if address.is_empty() {
        return draft.refuse(node.line, "this node has no ssh.ip");
    }

    // keadm uses nodeName only in its log, so the flag wins unless it is a template.
    let name = match flag_value(&command, &["--edgenode-name", "-i"]) {
        Some(name) if !name.contains("{{") => name,
        _ => text_at(node, &["nodeName"]),
    };
    let mut row = Row {
        line: node.line,
        name: name.to_owned(),
        address: address.to_owned(),
        port: text_at(node, &["ssh", "port"]).to_owned(),
        user: text_at(node, &["ssh", "username"]).to_owned(),
        ..Row::default()
    };
    row.add_labels(flag_value(&command, &["--labels", "-l"]).unwrap_or_default());
    row.add_to(draft);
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
