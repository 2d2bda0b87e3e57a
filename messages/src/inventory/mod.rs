//! Reads lists of hosts in the formats that people already have.
//!
//! The format is detected from the content, never from the file's name:
//!
//! | Format | Module |
//! |---|---|
//! | CSV and TSV | `table` |
//! | Ansible's INI and YAML | `ansible` |
//! | The configuration of `keadm batch` | `keadm` |
//! | Muster's own YAML and JSON | `native` |
//! | One host on each line | `list` |
//!
//! Each reader adds hosts and problems to a `Draft`, which then checks the hosts against each
//! other.

mod ansible;
mod draft;
mod keadm;
mod lines;
mod list;
mod native;
mod range;
mod row;
mod select;
mod table;

pub use select::Selection;

use self::draft::Draft;
use self::lines::significant_lines;
use crate::document::tree::Node;
use crate::document::{self, Problem};
use crate::job::Host;
pub use crate::job::target::MOST_HOSTS;

/// How an `.xlsx` or `.ods` file starts.
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// How an `.xls` file starts.
const OLE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0";

/// Loads variable files from beside an Ansible inventory. Given a path such as `group_vars/all`,
/// it returns the name and the content of each file that belongs to that path.
pub type Beside<'a> = dyn Fn(&str) -> Vec<(String, Vec<u8>)> + 'a;

/// The hosts that an inventory lists. It never holds a password.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Inventory {
    /// The hosts, in the file's order.
    pub entries: Vec<Entry>,
    /// Remarks for the user about what was ignored or changed.
    pub notes: Vec<String>,
}

/// One host of an inventory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The host, as a job would list it.
    pub host: Host,
    /// The groups that the host is in.
    pub groups: Vec<String>,
    /// The line on which the host is first listed.
    pub line: usize,
}

/// Reads an inventory in any supported format, or lists all its problems.
pub fn read(bytes: &[u8], beside: &Beside<'_>) -> Result<Inventory, Vec<Problem>> {
    let text = decode(bytes).map_err(|problem| vec![problem])?;

    let mut draft = Draft::default();
    if !ansible::ini::has_sections(&text)
        && let Some(layout) = table::Layout::detect(&text)
    {
        table::read(&text, &layout, &mut draft);
    } else if ansible::ini::is_ini(&text) {
        ansible::ini::read(&text, beside, &mut draft);
    } else if is_yaml_or_json(&text) {
        let root = document::parse(&text).map_err(|problem| vec![problem])?;
        read_yaml_or_json(&root, beside, &mut draft);
    } else {
        list::read(&text, &mut draft);
    }
    draft.finish()
}

/// Turns the file into text whose lines all end in `\n`.
fn decode(bytes: &[u8]) -> Result<String, Problem> {
    if bytes.starts_with(ZIP_SIGNATURE) || bytes.starts_with(OLE_SIGNATURE) {
        return Err(Problem::new(
            "",
            "this is a spreadsheet's own file; save it as CSV",
        ));
    }

    let text = document::decode(bytes);
    if text.contains('\0') {
        return Err(Problem::new(
            "",
            "this is not text, or is UTF-16 with no byte order mark; save it as UTF-8",
        ));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn is_yaml_or_json(text: &str) -> bool {
    let Some((_, first)) = significant_lines(text).next() else {
        return false;
    };
    // An IPv6 address may start with a bracket or end with a colon.
    if first.parse::<Host>().is_ok() {
        return false;
    }
    first.starts_with(['{', '[', '-', '%']) || first.ends_with(':') || first.contains(": ")
}

fn read_yaml_or_json(root: &Node, beside: &Beside<'_>, draft: &mut Draft) {
    let list_at = |key| root.get(key).and_then(Node::items);

    if let Some(nodes) = list_at("nodes") {
        keadm::read(nodes, draft);
    } else if let Some(hosts) = root.items().or_else(|| list_at("hosts")) {
        native::read(root, hosts, draft);
    } else {
        ansible::yaml::read(root, beside, draft);
    }
}

#[cfg(test)]
mod tests;
