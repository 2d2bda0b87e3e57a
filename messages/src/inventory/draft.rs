//! Collects what a reader finds, and checks the hosts against each other.

use std::collections::HashMap;

use super::{Entry, Inventory, MOST_HOSTS};
use crate::document::Problem;

/// An inventory that is being read, with the problems found so far.
#[derive(Default)]
pub(super) struct Draft {
    inventory: Inventory,
    problems: Vec<Problem>,
}

impl Draft {
    pub(super) fn add(&mut self, entry: Entry) {
        self.inventory.entries.push(entry);
    }

    pub(super) fn add_problems(&mut self, problems: impl IntoIterator<Item = Problem>) {
        self.problems.extend(problems);
    }

    /// Records a problem with a whole line.
    pub(super) fn refuse(&mut self, line: usize, message: impl Into<String>) {
        self.problems.push(Problem::at(line, message));
    }

    /// Records a remark for the user, unless it has been made already.
    pub(super) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.inventory.notes.contains(&note) {
            self.inventory.notes.push(note);
        }
    }

    /// Tells the user that a password in the file was ignored.
    pub(super) fn note_password(&mut self) {
        self.note(
            "its passwords are not read; use --password-file, --ask-password or a named credential",
        );
    }

    /// Returns whether the file is too large, so that reading should stop. Each problem counts as
    /// a host.
    pub(super) fn is_over_limit(&self) -> bool {
        self.inventory.entries.len() + self.problems.len() > MOST_HOSTS
    }

    /// Returns the inventory, or all its problems in the order of their lines.
    pub(super) fn finish(mut self) -> Result<Inventory, Vec<Problem>> {
        if self.is_over_limit() {
            let message = format!("it lists more than {MOST_HOSTS} hosts; split it");
            return Err(vec![Problem::new("", message)]);
        }

        let entries = &self.inventory.entries;
        self.problems.extend(missing_site(entries));
        self.problems.extend(duplicates(entries));
        if !self.problems.is_empty() {
            self.problems.sort_by_key(|problem| problem.line);
            return Err(self.problems);
        }
        if entries.is_empty() {
            return Err(vec![Problem::new("", "it lists no host")]);
        }
        Ok(self.inventory)
    }
}

/// Reports the first host without a site, if other hosts have one.
fn missing_site(entries: &[Entry]) -> Option<Problem> {
    let has_site = |entry: &Entry| entry.host.settings.reach.site.is_some();
    if !entries.iter().any(has_site) {
        return None;
    }

    let entry = entries.iter().find(|entry| !has_site(entry))?;
    Some(Problem::at(
        entry.line,
        "this host has no site, though others have; give it one, or it would be sought in \
         another network",
    ))
}

/// Reports each host that repeats a name, or an address and port within one site.
pub(super) fn duplicates(entries: &[Entry]) -> Vec<Problem> {
    let mut line_by_name = HashMap::new();
    let mut line_by_location = HashMap::new();
    let mut problems = Vec::new();

    for &Entry { ref host, line, .. } in entries {
        let location = (&host.settings.reach.site, host.place());
        let same_location = line_by_location.insert(location, line);

        if let Some(name) = &host.name
            && let Some(earlier) = line_by_name.insert(name, line)
        {
            let message = format!("line {earlier} also has the name {name}; give each name once");
            problems.push(Problem::at(line, message));
        } else if let Some(earlier) = same_location {
            let message = format!(
                "line {earlier} is also at {}; remove one, or give each its site",
                host.address
            );
            problems.push(Problem::at(line, message));
        }
    }
    problems
}
