//! The variables of one host or group, and the files that set them.

use std::collections::HashMap;
use std::rc::Rc;

use super::VAULT_HEADER;
use crate::document;
use crate::document::tree::{Content, Entry, Node};
use crate::inventory::Beside;
use crate::inventory::draft::Draft;
use crate::inventory::location::{LocatedProblem, Location};
use crate::inventory::row::Field;

/// The variables that give each field. The first one that is set is used, as in Ansible's SSH
/// plugin, which prefers the longer names. Labels and taints are taken from both of theirs.
pub(super) const SETTINGS: [(Field, &[&str]); 10] = [
    (Field::Address, &["ansible_ssh_host", "ansible_host"]),
    (Field::Port, &["ansible_ssh_port", "ansible_port"]),
    (Field::User, &["ansible_ssh_user", "ansible_user"]),
    (Field::Site, &["muster_site", "site"]),
    (Field::Credential, &["muster_credential"]),
    (Field::Labels, &["node_labels", "muster_labels"]),
    (Field::Taints, &["node_taints", "muster_taints"]),
    (Field::NodeIp, &["muster_node_ip"]),
    (Field::KubeletArgs, &["muster_kubelet_args"]),
    (
        Field::IgnorePreflightErrors,
        &["muster_ignore_preflight_errors"],
    ),
];
const DEFAULT_GROUP_PRIORITY: i32 = 1;

/// A value, and the place where it is set.
#[derive(Clone)]
pub(super) struct Variable {
    pub(super) value: Rc<Node>,
    pub(super) location: Location,
}

impl Variable {
    pub(super) fn text(text: &str, location: &Location) -> Self {
        Self::new(Content::Text(text.to_owned()), location)
    }

    pub(super) fn new(content: Content, location: &Location) -> Self {
        let line = location.line().unwrap_or_default();
        Self {
            value: Rc::new(Node { line, content }),
            location: location.clone(),
        }
    }

    /// Returns an item or a value of this list or mapping.
    pub(super) fn part(&self, value: &Rc<Node>) -> Self {
        Self {
            value: Rc::clone(value),
            location: self.location.clone(),
        }
    }
}

/// The variables of one host or group. Ansible's passwords are never stored.
#[derive(Default)]
pub(super) struct Variables {
    values: HashMap<String, Variable>,
    /// The first line or file that could not be read. It affects every host that has these
    /// variables.
    problem: Option<Box<LocatedProblem>>,
}

impl Variables {
    pub(super) fn only(name: &str, variable: Variable) -> Self {
        Self {
            values: HashMap::from([(name.to_owned(), variable)]),
            problem: None,
        }
    }

    /// Reads the files for a path such as `group_vars/all`. Later files override earlier ones.
    pub(super) fn from_files(path: &str, directory: &Beside<'_>, draft: &mut Draft) -> Self {
        let mut variables = Self::default();
        for (name, bytes) in directory(path) {
            if !draft.is_over_limit() {
                variables.read_file(&name, &document::decode(&bytes), draft);
            }
        }
        variables
    }

    fn read_file(&mut self, name: &str, text: &str, draft: &mut Draft) {
        let file = Location::file(name);
        if text.starts_with(VAULT_HEADER) {
            let note = format!("{name} is encrypted with Ansible Vault, so it is not read");
            return draft.note(&Location::file(""), &note);
        }

        let root = match document::parse_optional(text) {
            Ok(Some(root)) => root,
            Ok(None) => return,
            Err(problem) => return self.refuse(file.locate(problem)),
        };
        draft.count_values(&file, root.size());
        match &root.content {
            Content::Map(entries) => self.set_all(&file, entries, draft),
            _ => {
                let fix = "a variable file must be YAML, with lines such as `ansible_user: ops`";
                self.refuse(file.at(root.line).problem("", fix));
            }
        }
    }

    /// Sets the variables in a YAML mapping.
    pub(super) fn set_all(&mut self, file: &Location, entries: &[Entry], draft: &mut Draft) {
        for entry in entries {
            let variable = Variable {
                value: Rc::clone(&entry.value),
                location: file.at(entry.line),
            };
            self.set(&entry.key, variable, draft);
        }
    }

    pub(super) fn set(&mut self, name: &str, variable: Variable, draft: &mut Draft) {
        let is_password = name.ends_with("_pass") || name.ends_with("_password");
        if is_password && name.starts_with("ansible_") {
            return draft.note_password(&variable.location);
        }
        if let Some(note) = note_if_ignored(name, &variable) {
            draft.note(&variable.location, &note);
        }
        self.values.insert(name.to_owned(), variable);
    }

    /// Records that some of these variables could not be read.
    pub(super) fn refuse(&mut self, problem: LocatedProblem) {
        self.problem.get_or_insert_with(|| Box::new(problem));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Variable> {
        self.values.get(name)
    }

    pub(super) fn problem(&self) -> Option<&LocatedProblem> {
        self.problem.as_deref()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty() && self.problem.is_none()
    }

    /// Returns the rank among groups of equal depth. The variables of the highest one win.
    pub(super) fn group_priority(&self) -> i32 {
        self.get("ansible_group_priority")
            .and_then(|variable| variable.value.text()?.trim().parse().ok())
            .unwrap_or(DEFAULT_GROUP_PRIORITY)
    }
}

/// Returns a note about a variable that Muster ignores, if a user would expect it to be used.
fn note_if_ignored(name: &str, variable: &Variable) -> Option<String> {
    let mut known = SETTINGS.iter().flat_map(|(_, names)| *names);
    if let Some(known) = known.find(|known| known.eq_ignore_ascii_case(name)) {
        return (*known != name)
            .then(|| format!("{name} is not read, because names are case-sensitive; use {known}"));
    }
    if matches!(name, "node_ip" | "kubelet_args" | "ignore_preflight_errors") {
        return Some(format!(
            "{name} is not read; to use it, rename it to muster_{name}"
        ));
    }

    let affects_connection = name.ends_with("_args")
        || name.ends_with("_key_file")
        || (name == "ansible_connection" && variable.value.text() != Some("ssh"));
    (name.starts_with("ansible_") && affects_connection).then(|| {
        format!("{name} is not read; Muster takes SSH settings from its flags and from ssh_config")
    })
}
