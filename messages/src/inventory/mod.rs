//! Lists of hosts, as people already have them. The form is told from the content.

mod ansible;
mod keadm;
mod own;
mod range;
mod row;
mod select;
mod table;

use std::collections::HashMap;

pub use select::Selection;

use self::row::Row;
use crate::document::tree::Content;
use crate::document::{self, Problem};
use crate::job::Host;
pub use crate::job::target::MOST_HOSTS;

/// The files that belong to a place beside an Ansible inventory, such as `group_vars/all`.
pub type Beside<'a> = dyn Fn(&str) -> Vec<(String, Vec<u8>)> + 'a;

/// An inventory as it was read. It holds no password.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Inventory {
    /// Its hosts, in the file's order.
    pub entries: Vec<Entry>,
    /// What was left out or changed.
    pub notes: Vec<String>,
}

/// One host of an inventory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The host.
    pub host: Host,
    /// The groups that it is in.
    pub groups: Vec<String>,
    /// Where it is first listed.
    pub line: usize,
}

/// What has been read so far.
#[derive(Default)]
struct Draft {
    inventory: Inventory,
    problems: Vec<Problem>,
}

impl Draft {
    fn refuse(&mut self, line: usize, message: impl Into<String>) {
        self.problems.push(Problem::at(line, message));
    }

    fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.inventory.notes.contains(&note) {
            self.inventory.notes.push(note);
        }
    }

    fn note_password(&mut self) {
        self.note(
            "its passwords are not read; use --password-file, --ask-password or a named credential",
        );
    }

    fn is_full(&self) -> bool {
        self.inventory.entries.len() + self.problems.len() > MOST_HOSTS
    }
}

/// Reads an inventory, or lists all its problems.
pub fn read(bytes: &[u8], beside: &Beside<'_>) -> Result<Inventory, Vec<Problem>> {
    let whole = |message: &str| Err(vec![Problem::new("", message)]);
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return whole("this is a spreadsheet's own file; save it as CSV");
    }
    let (text, mut draft) = (
        document::decode(bytes)
            .replace("\r\n", "\n")
            .replace('\r', "\n"),
        Draft::default(),
    );
    if text.contains('\0') {
        return whole("this is not text, or is UTF-16 with no byte order mark; save it as UTF-8");
    }

    if let Some(layout) = table::Layout::of(&text).filter(|_| !ansible::has_sections(&text)) {
        layout.read(&text, &mut draft);
    } else if ansible::is_ini(&text) {
        ansible::read_ini(&text, beside, &mut draft);
    } else if lines(&text)
        .next()
        .is_some_and(|(_, first)| is_structured(first))
    {
        structured(
            &*document::parse(&text).map_err(|problem| vec![problem])?,
            beside,
            &mut draft,
        );
    } else {
        own::read_list(&text, &mut draft);
    }

    if draft.is_full() {
        return whole(&format!("it lists more than {MOST_HOSTS} hosts; split it"));
    }
    let has_site = |entry: &&Entry| entry.host.settings.reach.site.is_some();
    let stray = draft
        .inventory
        .entries
        .iter()
        .find(|entry| !has_site(entry))
        .map(|entry| entry.line);
    if let Some(line) =
        stray.filter(|_| draft.inventory.entries.iter().any(|entry| has_site(&entry)))
    {
        draft.refuse(
            line,
            "this host has no site, though others have; give it one, or it would be sought in another network",
        );
    }
    let Draft {
        inventory,
        mut problems,
    } = draft;
    problems.extend(repeats(&inventory.entries));
    problems.sort_by_key(|problem| problem.line);
    match () {
        () if !problems.is_empty() => Err(problems),
        () if inventory.entries.is_empty() => whole("it lists no host"),
        () => Ok(inventory),
    }
}

/// Those that are neither blank nor comments, trimmed, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
}

fn is_structured(line: &str) -> bool {
    let is_address = line.parse::<Host>().is_ok();
    !is_address
        && (line.starts_with(['{', '[', '-', '%']) || line.ends_with(':') || line.contains(": "))
}

fn structured(root: &document::tree::Node, beside: &Beside<'_>, draft: &mut Draft) {
    let list = |key| {
        root.get(key)
            .filter(|node| matches!(node.content, Content::List(_)))
    };
    match (&root.content, list("nodes"), list("hosts")) {
        (_, Some(nodes), _) => keadm::read(nodes, draft),
        (Content::List(_), ..) => own::read(root, root, draft),
        (_, _, Some(hosts)) => own::read(root, hosts, draft),
        _ => ansible::read_yaml(root, beside, draft),
    }
}

fn repeats(entries: &[Entry]) -> Vec<Problem> {
    let (mut names, mut places) = (HashMap::new(), HashMap::new());
    let repeat = |Entry { host, line, .. }: &Entry| {
        let named = host
            .name
            .clone()
            .and_then(|name| Some((names.insert(name.clone(), *line)?, name)));
        let placed = places.insert((host.settings.reach.site.clone(), host.place()), *line);
        let message = match (named, placed) {
            (Some((first, name)), _) => {
                format!("line {first} also has the name {name}; give each name once")
            }
            (None, first) => format!(
                "line {} is also at {}; remove one, or give each its site",
                first?, host.address
            ),
        };
        Some(Problem::at(*line, message))
    };
    entries.iter().filter_map(repeat).collect()
}

#[cfg(test)]
mod tests;
