//! The Ansible variables that Muster reads.

use std::collections::BTreeMap;

use crate::document::tree::{Content, Entry, Node};
use crate::document::{self, Problem};
use crate::inventory::Beside;
use crate::inventory::draft::Draft;
use crate::inventory::lines::significant_lines;
use crate::inventory::row::Row;

const SUPPORTED: [&str; 14] = [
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
    "muster_node_ip",
    KUBELET_ARGS,
    "muster_ignore_preflight_errors",
];
const KUBELET_ARGS: &str = "muster_kubelet_args";
/// How a file or a value that Ansible Vault has encrypted starts.
const VAULT_HEADER: &str = "$ANSIBLE_VAULT";
const DEFAULT_GROUP_PRIORITY: i32 = 1;

/// The supported variables of one host or group. Others, such as passwords, are never stored.
#[derive(Default)]
pub(super) struct Variables(BTreeMap<&'static str, String>);

impl Variables {
    /// Returns the variables that the port in `HOST:PORT` stands for.
    pub(super) fn from_port(port: &str) -> Self {
        Self(BTreeMap::from([("ansible_port", port.to_owned())]))
    }

    /// Reads the entries of a YAML mapping.
    pub(super) fn from_yaml(entries: &[Entry], draft: &mut Draft) -> Self {
        let mut variables = Self::default();
        for entry in entries {
            // The value of a kubelet flag may hold commas.
            let terminator = if entry.key == KUBELET_ARGS { ' ' } else { ',' };
            variables.set(&entry.key, &flatten(&entry.value, terminator), draft);
        }
        variables
    }

    /// Reads the files for a path such as `group_vars/all`. Later files override earlier ones.
    pub(super) fn from_files(path: &str, beside: &Beside<'_>, draft: &mut Draft) -> Self {
        let mut variables = Self::default();
        for (file, bytes) in beside(path) {
            let text = document::decode(&bytes);
            if text.starts_with(VAULT_HEADER) {
                draft.note(format!("{file} is encrypted, and is not read"));
                continue;
            }
            if significant_lines(&text).all(|(_, line)| line == "---") {
                continue;
            }

            match document::parse(&text) {
                Ok(root) => variables.override_with(&Self::from_yaml(root.entries(), draft)),
                Err(problem) => draft.add_problems([Problem::new(file, problem.to_string())]),
            }
        }
        variables
    }

    /// Sets a variable if it is supported.
    pub(super) fn set(&mut self, key: &str, value: &str, draft: &mut Draft) {
        match SUPPORTED.into_iter().find(|supported| *supported == key) {
            Some(key) => {
                self.0.insert(key, value.trim().to_owned());
            }
            None => note_unsupported(key, value, draft),
        }
    }

    pub(super) fn override_with(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// Returns the rank among groups of equal depth. The variables of the highest one win.
    pub(super) fn group_priority(&self) -> i32 {
        self.0
            .get("ansible_group_priority")
            .and_then(|text| text.parse().ok())
            .unwrap_or(DEFAULT_GROUP_PRIORITY)
    }

    /// Returns the row for a host that has these variables, or a message for the user.
    pub(super) fn to_row(&self, host: &str, line: usize) -> Result<Row, String> {
        // Ansible's SSH plugin prefers the longer names.
        let mut row = Row {
            line,
            name: host.to_owned(),
            address: self.first_of(&["ansible_ssh_host", "ansible_host"], host)?,
            port: self.first_of(&["ansible_ssh_port", "ansible_port"], host)?,
            user: self.first_of(&["ansible_ssh_user", "ansible_user"], host)?,
            site: self.first_of(&["muster_site", "site"], host)?,
            credential: self.first_of(&["muster_credential"], host)?,
            node_ip: self.first_of(&["muster_node_ip"], host)?,
            ignore_preflight_errors: self.first_of(&["muster_ignore_preflight_errors"], host)?,
            ..Row::default()
        };
        row.add_labels(&self.first_of(&["muster_labels"], host)?);
        row.add_kubelet_args(&self.first_of(&[KUBELET_ARGS], host)?)?;
        Ok(row)
    }

    /// Returns the value of the first of `keys` that is set, or the empty string. The only
    /// template that is expanded is `{{ inventory_hostname }}`.
    fn first_of(&self, keys: &[&str], host: &str) -> Result<String, String> {
        let Some((key, value)) = keys.iter().find_map(|key| self.0.get_key_value(key)) else {
            return Ok(String::new());
        };

        let value = value
            .replace("{{ inventory_hostname }}", host)
            .replace("{{inventory_hostname}}", host);
        if value.contains("{{") || value.contains(VAULT_HEADER) {
            return Err(format!(
                "the {key} of {host} is a template or is encrypted; write its value out"
            ));
        }
        Ok(value)
    }
}

/// Tells the user about an ignored variable, if they would expect it to have an effect.
fn note_unsupported(key: &str, value: &str, draft: &mut Draft) {
    if SUPPORTED.contains(&key.to_lowercase().as_str()) {
        return draft.note(format!(
            "{key} is not read, as in Ansible; write it in lower case"
        ));
    }
    if matches!(key, "node_ip" | "kubelet_args" | "ignore_preflight_errors") {
        return draft.note(format!(
            "{key} is not read; for Muster, call it muster_{key}"
        ));
    }
    if !key.starts_with("ansible_") {
        return;
    }

    let is_password = key.ends_with("_pass") || key.ends_with("_password");
    let affects_connection = key.ends_with("_args")
        || key.ends_with("_key_file")
        || (key == "ansible_connection" && value != "ssh");
    if is_password {
        draft.note_password();
    } else if affects_connection {
        draft.note(format!(
            "{key} is not read; hosts are reached as Muster's flags and ssh_config say"
        ));
    }
}

/// Writes a YAML value as an INI file would have it. Each item of a list or a mapping ends in
/// `terminator`, which only lists accept, so any other variable that is not a scalar is refused later.
fn flatten(value: &Node, terminator: char) -> String {
    match &value.content {
        Content::Null => String::new(),
        Content::Text(text) => text.clone(),
        Content::List(items) => items
            .iter()
            .map(|item| format!("{}{terminator}", item.text().unwrap_or("?")))
            .collect(),
        Content::Map(entries) => entries
            .iter()
            .map(|entry| {
                format!(
                    "{}={}{terminator}",
                    entry.key,
                    entry.value.text().unwrap_or_default()
                )
            })
            .collect(),
    }
}
