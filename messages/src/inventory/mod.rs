//! Reads lists of hosts in the formats that people already have.
//!
//! [`Catalog::read`] merges any number of [`Source`]s, and [`Catalog::select`] picks hosts from the
//! result. [`read`] is a shortcut for one file in which every host must be valid.
//!
//! The format is detected from the content, never from the file's name:
//!
//! | Format | Module |
//! |---|---|
//! | CSV, TSV and the sheets of a workbook | `table` |
//! | Ansible's INI and YAML | `ansible` |
//! | The configuration of `keadm batch` | `keadm` |
//! | Muster's own YAML and JSON | `native` |
//! | One host on each line | `list` |
//!
//! Each reader adds hosts and problems to a `Draft`. A problem with one host stays with that host,
//! and is an error only if the host is selected. Any other problem is always an error.

mod ansible;
mod catalog;
mod comparison;
mod conflicts;
mod draft;
mod format;
mod groups;
mod keadm;
mod limits;
mod lines;
mod list;
mod listing;
mod location;
mod matcher;
mod native;
mod pattern;
mod range;
mod reader;
mod row;
mod source;
mod table;

pub use catalog::{Catalog, SelectError, Selected, Selection};
pub use comparison::CatalogRow;
pub use location::LocatedProblem;
pub use pattern::split_patterns;
pub use source::Source;
pub use table::{Sheet, SheetCell};

use crate::document::Problem;
use crate::job::Host;
pub use crate::job::target::MOST_HOSTS;
use crate::value::NodeVersion;

/// The groups in which Kubespray lists the hosts of the control plane, with their older names.
const CONTROL_PLANE_GROUPS: [&str; 4] =
    ["kube_control_plane", "kube-master", "kube_master", "etcd"];

/// Loads the variable files next to an Ansible inventory. Given a path such as `group_vars/all`,
/// it returns the name and the content of each file that belongs to that path.
pub type Beside<'a> = dyn Fn(&str) -> Vec<(String, Vec<u8>)> + 'a;

/// The hosts that an inventory lists. It never holds a password.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Inventory {
    /// The hosts, in the file's order.
    pub entries: Vec<Entry>,
    /// Notes for the user about what was ignored or changed.
    pub notes: Vec<String>,
}

impl Inventory {
    /// Returns the selected hosts, or a message for the user if there are none.
    ///
    /// A pattern that matches nothing is an error too, because a mistyped `!PATTERN` would keep
    /// the hosts that it was meant to exclude.
    pub fn select(self, selection: &Selection) -> Result<Vec<Host>, String> {
        match Catalog::from_entries(self.entries).select(selection) {
            Ok(selected) => Ok(selected.into_hosts()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// One host of an inventory.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The host, as a job would list it.
    pub host: Host,
    /// The groups that the host is in.
    pub groups: Vec<String>,
    /// The line on which the host is first listed, or its row in a workbook.
    pub line: usize,
    /// The version that its node should run.
    pub version: Option<NodeVersion>,
}

impl Entry {
    /// Returns whether the host is in one of Kubespray's groups for the control plane and etcd.
    pub fn is_control_plane(&self) -> bool {
        self.control_plane_groups().next().is_some()
    }

    fn control_plane_groups(&self) -> impl Iterator<Item = &str> {
        let groups = self.groups.iter().map(String::as_str);
        groups.filter(|group| CONTROL_PLANE_GROUPS.contains(group))
    }
}

/// Reads an inventory in any supported text format, or lists all its problems.
pub fn read(bytes: &[u8], beside: &Beside<'_>) -> Result<Inventory, Vec<Problem>> {
    let source = Source::file("", bytes.to_vec());
    reader::read(&[source], &[beside], reader::PlainLists::Separate)
        .and_then(|draft| Catalog::from_draft(draft).into_inventory())
        .map_err(|problems| problems.into_iter().map(with_file_as_field).collect())
}

/// Moves the name of a variable file into the problem's field. The inventory itself has no name.
fn with_file_as_field(problem: LocatedProblem) -> Problem {
    match problem.text_file() {
        Some("") | None => problem.into_problem(),
        Some(file) => Problem::new(file.to_owned(), problem.into_problem().to_string()),
    }
}

#[cfg(test)]
mod tests;
