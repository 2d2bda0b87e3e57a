//! All hosts of an inventory, valid or not, and the selection of some of them.

use std::collections::{BTreeSet, HashMap};

use super::conflicts::{self, Conflict};
use super::draft::Draft;
use super::groups::Groups;
use super::listing::Listing;
use super::location::{self, LocatedProblem, Location};
use super::reader::{self, PlainLists};
use super::source::Source;
use super::{Beside, Entry, Inventory, matcher};
use crate::job::Host;
use crate::value::{Selector, SiteName};

/// How many hosts a note names before it only counts the rest.
const HOSTS_NAMED_IN_NOTE: usize = 5;

/// Which hosts to take from an inventory. A host must satisfy every part.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Ansible's patterns, one in each item, for names, addresses, groups or sites. One that
    /// starts with `!` excludes the hosts that it matches, and one with `&` excludes all others.
    pub patterns: Vec<String>,
    /// Requirements on the hosts' labels.
    pub selector: Selector,
    /// The site that the hosts must be in. If the inventory has no sites, all its hosts are put in
    /// this one.
    pub site: Option<SiteName>,
}

/// The hosts that a [`Selection`] picked.
#[derive(Debug)]
#[non_exhaustive]
pub struct Selected {
    /// The hosts, in the inventory's order.
    pub entries: Vec<Entry>,
    /// Notes for the user about control-plane hosts, and about problems with other hosts.
    pub notes: Vec<String>,
}

impl Selected {
    /// Returns the hosts without their groups.
    pub fn into_hosts(self) -> Vec<Host> {
        self.entries.into_iter().map(|entry| entry.host).collect()
    }
}

/// Why no hosts can be selected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SelectError {
    /// A pattern is invalid or matches nothing, or no host satisfies the whole selection.
    #[error("{0}")]
    NoMatch(String),
    /// Some of the selected hosts have problems.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Problems(Vec<LocatedProblem>),
}

/// The hosts that one or more inventory files list, including hosts that have problems.
pub struct Catalog {
    pub(super) listings: Vec<Listing>,
    pub(super) groups: Groups,
    pub(super) comments: Vec<String>,
    pub(super) cut_row: Option<Location>,
    conflicts: Vec<Conflict>,
    notes: Vec<String>,
}

impl Catalog {
    /// Reads and merges `sources`. As in Ansible, a later source overrides an earlier one.
    ///
    /// `variables` has one loader for each directory that has `group_vars` or `host_vars`.
    ///
    /// # Errors
    ///
    /// Fails if a source can't be understood or is too large. A problem with a single host is
    /// reported later, by [`Self::select`].
    pub fn read(
        sources: &[Source],
        variables: &[&Beside<'_>],
    ) -> Result<Self, Vec<LocatedProblem>> {
        reader::read(sources, variables, PlainLists::JoinAnsible).map(Self::from_draft)
    }

    pub(super) fn from_draft(draft: Draft) -> Self {
        Self {
            conflicts: conflicts::duplicates(&draft.listings),
            listings: draft.listings,
            groups: draft.groups,
            comments: draft.comments,
            cut_row: draft.cut_row,
            notes: draft.notes,
        }
    }

    pub(super) fn from_entries(entries: Vec<Entry>) -> Self {
        let file = Location::file("");
        let mut draft = Draft::default();
        for entry in entries {
            draft.add(Listing::valid(
                file.at(entry.line),
                entry.host,
                entry.groups,
            ));
        }
        Self {
            listings: draft.listings,
            groups: draft.groups,
            comments: draft.comments,
            cut_row: None,
            conflicts: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Returns all hosts, or fails if any of them has a problem.
    pub(super) fn into_inventory(self) -> Result<Inventory, Vec<LocatedProblem>> {
        let problems = self.problems(&vec![true; self.listings.len()]);
        if !problems.is_empty() {
            return Err(problems);
        }
        Ok(Inventory {
            entries: self.valid_entries().collect(),
            notes: self.notes,
        })
    }

    /// Returns notes for the user about what was ignored or changed, each with its file.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Returns every host whose own fields are valid.
    pub fn valid_entries(&self) -> impl Iterator<Item = Entry> {
        self.listings.iter().filter_map(Listing::to_entry)
    }

    /// Returns the selected hosts.
    ///
    /// # Errors
    ///
    /// Fails if no host is selected, or if a selected host has a problem. A pattern that matches
    /// nothing is an error too, because a mistyped `!PATTERN` would keep the hosts that it was
    /// meant to exclude.
    pub fn select(&self, selection: &Selection) -> Result<Selected, SelectError> {
        let has_sites = self.has_sites();
        let listings: Vec<&Listing> = self.listings.iter().collect();
        let mut is_selected = matcher::select(&selection.patterns, &listings, &self.groups)
            .map_err(|cause| self.no_match(&cause))?;
        for (is_selected, listing) in is_selected.iter_mut().zip(&self.listings) {
            let is_in_site =
                !has_sites || selection.site.is_none() || listing.site() == selection.site.as_ref();
            *is_selected = *is_selected && is_in_site && has_labels(listing, &selection.selector);
        }
        if !is_selected.contains(&true) {
            return Err(self.no_match(
                "no host is selected; run `muster inventory` without --limit, --selector and \
                 --site to list the hosts",
            ));
        }

        let problems = self.problems(&is_selected);
        if !problems.is_empty() {
            return Err(SelectError::Problems(problems));
        }

        let selected = self.marked(&is_selected);
        let mut entries: Vec<Entry> = selected.filter_map(Listing::to_entry).collect();
        if !has_sites {
            for entry in &mut entries {
                entry.host.settings.reach.site.clone_from(&selection.site);
            }
        }

        let notes = [self.problems_note(), control_plane_note(&entries)];
        Ok(Selected {
            entries,
            notes: notes.into_iter().flatten().collect(),
        })
    }

    fn has_sites(&self) -> bool {
        self.listings.iter().any(|listing| listing.site().is_some())
    }

    fn marked<'a>(&'a self, marks: &'a [bool]) -> impl Iterator<Item = &'a Listing> {
        let listings = self.listings.iter().zip(marks);
        listings.filter_map(|(listing, is_marked)| is_marked.then_some(listing))
    }

    /// Lists the problems of the marked hosts, in the order of their files and lines.
    pub(super) fn problems(&self, marks: &[bool]) -> Vec<LocatedProblem> {
        let mut problems = own_problems(self.marked(marks));
        if self.has_sites() {
            problems.extend(conflicts::missing_site(self.marked(marks)));
        }
        for conflict in &self.conflicts {
            if conflict.hosts.iter().any(|host| marks[*host]) {
                problems.push(conflict.problem.clone());
            }
        }

        location::sort_and_deduplicate(&mut problems);
        problems
    }

    /// Summarizes the problems of all hosts, for when none of those hosts is selected.
    pub(super) fn problems_note(&self) -> Option<String> {
        let problems = self.problems(&vec![true; self.listings.len()]);
        let first = problems.first()?;
        Some(match problems.len() {
            1 => format!("a host that is not selected has a problem: {first}"),
            count => format!(
                "hosts that are not selected have {count} problems, and the first is: {first}"
            ),
        })
    }

    /// Explains an empty selection. An invalid site, group or label may be its cause.
    pub(super) fn no_match(&self, cause: &str) -> SelectError {
        SelectError::NoMatch(match self.problems_note() {
            Some(note) => format!("{cause}; {note}"),
            None => cause.to_owned(),
        })
    }
}

fn has_labels(listing: &Listing, selector: &Selector) -> bool {
    let labels = listing.settings.labels.iter();
    let labels = labels.map(|(key, value)| (key.to_string(), value.to_string()));
    selector.matches(&labels.collect())
}

/// Lists the problems that hosts have on their own. One that several hosts share, such as an
/// invalid variable of their group, is listed once and names the hosts.
fn own_problems<'a>(listings: impl Iterator<Item = &'a Listing>) -> Vec<LocatedProblem> {
    let mut distinct = Vec::new();
    let mut host_counts: HashMap<&LocatedProblem, usize> = HashMap::new();
    for listing in listings {
        for problem in &listing.problems {
            let count = host_counts.entry(problem).or_default();
            if *count == 0 {
                distinct.push((problem, listing));
            }
            *count += 1;
        }
    }

    let with_hosts = |(problem, first): (&LocatedProblem, &Listing)| {
        let others = host_counts[problem] - 1;
        let mut problem = problem.clone();
        if problem.location != first.location && !first.title.is_empty() {
            problem.message += &match others {
                0 => format!(" (for host {})", first.title),
                _ => format!(" (for host {} and {others} more)", first.title),
            };
        }
        problem
    };
    distinct.into_iter().map(with_hosts).collect()
}

/// Warns about the hosts that Kubespray's groups mark as part of the control plane.
fn control_plane_note(entries: &[Entry]) -> Option<String> {
    let hosts: Vec<&Host> = entries
        .iter()
        .filter(|entry| entry.is_control_plane())
        .map(|entry| &entry.host)
        .collect();
    if hosts.is_empty() {
        return None;
    }

    let named = hosts.iter().take(HOSTS_NAMED_IN_NOTE);
    let names: Vec<&str> = named
        .map(|host| host.name.as_deref().unwrap_or(&host.address))
        .collect();
    let mut names = names.join(", ");
    if hosts.len() > HOSTS_NAMED_IN_NOTE {
        names += &format!(" and {} more", hosts.len() - HOSTS_NAMED_IN_NOTE);
    }

    let groups: BTreeSet<&str> = entries
        .iter()
        .flat_map(Entry::control_plane_groups)
        .collect();
    let exclusions: Vec<String> = groups.iter().map(|group| format!("!{group}")).collect();
    Some(format!(
        "control-plane hosts are selected: {names}. Muster joins only workers; to leave these \
         hosts out, add --limit '{}'",
        exclusions.join(",")
    ))
}
