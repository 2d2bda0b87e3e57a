//! The configuration of `keadm batch`.

use super::{Draft, Row};
use crate::document::tree::{Content, Node};

pub(super) fn read(nodes: &Node, draft: &mut Draft) {
    let Content::List(nodes) = &nodes.content else {
        return;
    };
    draft.note(
        "from a keadm batch file only the hosts, and their names and labels, are read; give keys and settings as flags",
    );
    for node in nodes {
        let text = |path: &[&str]| {
            path.iter()
                .try_fold(&**node, |node, key| node.get(key))
                .and_then(Node::text)
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let command = shlex::split(&text(&["keadmCmd"])).unwrap_or_default();
        if command
            .first()
            .is_some_and(|verb| ["reset", "upgrade"].contains(&verb.as_str()))
        {
            draft.refuse(
                node.line,
                format!(
                    "this node's command is {}, not join; remove the node",
                    command[0]
                ),
            );
        }
        if !text(&["ssh", "auth", "passwordAuth", "password"]).is_empty() {
            draft.note_password();
        }
        // keadm uses nodeName only in its log.
        let name = option(&command, &["--edgenode-name", "-i"]).filter(|name| !name.contains("{{"));
        let mut row = Row {
            line: node.line,
            name: name.map_or_else(|| text(&["nodeName"]), str::to_owned),
            address: text(&["ssh", "ip"]),
            port: text(&["ssh", "port"]),
            user: text(&["ssh", "username"]),
            ..Row::default()
        };
        row.add_labels(option(&command, &["--labels", "-l"]).unwrap_or_default());
        if row.address.is_empty() {
            draft.refuse(node.line, "this node has no ssh.ip")
        } else {
            draft.add(row)
        }
    }
}

fn option<'a>(command: &'a [String], names: &[&str]) -> Option<&'a str> {
    command
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, word)| match word.split_once('=') {
            Some((name, value)) => names.contains(&name).then_some(value),
            None => command
                .get(index + 1)
                .filter(|_| names.contains(&word.as_str()))
                .map(String::as_str),
        })
}
