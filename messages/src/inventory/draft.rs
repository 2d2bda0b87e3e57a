//! Collects what the readers find, and stops them at the size limits.

use std::collections::HashSet;

use super::MOST_HOSTS;
use super::groups::Groups;
use super::limits::{MAX_NOTES, MAX_PROBLEMS, MAX_VALUES};
use super::listing::Listing;
use super::location::{self, LocatedProblem, Location};

/// How many of the earlier problems are listed when reading stops at a limit.
const PROBLEMS_SHOWN_WITH_LIMIT: usize = 10;

/// An inventory that is being read.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) listings: Vec<Listing>,
    pub(super) groups: Groups,
    pub(super) notes: Vec<String>,
    /// The lines and rows that were skipped as comments or headings.
    pub(super) comments: Vec<String>,
    /// The last row of a file that may have been cut off in the middle of it.
    pub(super) cut_row: Option<Location>,
    /// The notes so far, without their locations.
    noted: HashSet<String>,
    /// The problems that are not limited to one host.
    problems: Vec<LocatedProblem>,
    /// The number of all problems, including those of hosts.
    problem_count: usize,
    /// The first problems that were found before their hosts were added.
    deferred: Vec<LocatedProblem>,
    value_count: usize,
    exceeded_limit: Option<LocatedProblem>,
}

impl Draft {
    /// Adds a host, and makes it a direct member of each of its groups.
    pub(super) fn add(&mut self, listing: Listing) {
        for group in listing.groups.iter() {
            self.groups.add_host(group, self.listings.len());
        }
        self.add_without_groups(listing);
    }

    /// Adds a host whose memberships the caller adds to [`Self::groups`].
    pub(super) fn add_without_groups(&mut self, listing: Listing) {
        self.check_host_count(&listing.location, self.listings.len() + 1);
        self.count_values(&listing.location, listing.weight());
        self.count_problems(&listing.location, listing.problems.len());
        self.listings.push(listing);
    }

    /// Records a problem that is an error whichever hosts are selected.
    pub(super) fn refuse(&mut self, location: &Location, message: impl Into<String>) {
        self.add_problem(location.problem("", message));
    }

    /// Does the same as [`Self::refuse`], for a problem that exists already.
    pub(super) fn add_problem(&mut self, problem: LocatedProblem) {
        self.count_problems(&problem.location, 1);
        self.problems.push(problem);
    }

    /// Counts a problem that will be added with its hosts, unless reading stops before that.
    pub(super) fn count_deferred(&mut self, problem: &LocatedProblem) {
        self.count_problems(&problem.location, 1);
        if self.deferred.len() < PROBLEMS_SHOWN_WITH_LIMIT {
            self.deferred.push(problem.clone());
        }
    }

    /// Records a note for the user, unless the same one has been recorded for any location.
    pub(super) fn note(&mut self, location: &Location, note: &str) {
        if self.notes.len() > MAX_NOTES || !self.noted.insert(note.to_owned()) {
            return;
        }
        self.notes.push(if self.notes.len() < MAX_NOTES {
            location.label(note)
        } else {
            format!("only the first {MAX_NOTES} notes about the inventory are shown")
        });
    }

    /// Tells the user that a password was ignored.
    pub(super) fn note_password(&mut self, location: &Location) {
        self.note(
            location,
            "passwords are not read from an inventory; use --password-file, --ask-password or a \
             named credential",
        );
    }

    /// Returns whether a limit is exceeded. A reader checks this in each of its loops, and stops.
    pub(super) fn is_over_limit(&self) -> bool {
        self.exceeded_limit.is_some()
    }

    pub(super) fn check_host_count(&mut self, location: &Location, count: usize) {
        if count > MOST_HOSTS {
            self.exceed(location, || {
                format!("the inventory has more than {MOST_HOSTS} hosts; split it into several")
            });
        }
    }

    pub(super) fn count_values(&mut self, location: &Location, count: usize) {
        self.value_count += count;
        if self.value_count > MAX_VALUES {
            self.exceed(location, || {
                format!(
                    "the inventory has more than {MAX_VALUES} values, counting the variables, \
                     labels and groups of every host; split it into several"
                )
            });
        }
    }

    fn count_problems(&mut self, location: &Location, count: usize) {
        self.problem_count += count;
        if self.problem_count > MAX_PROBLEMS {
            self.exceed(location, || {
                format!(
                    "reading stopped here, after more than {MAX_PROBLEMS} problems; check that \
                     the file is an inventory"
                )
            });
        }
    }

    fn exceed(&mut self, location: &Location, message: impl FnOnce() -> String) {
        self.exceeded_limit
            .get_or_insert_with(|| location.problem("", message()));
    }

    /// Fails if there is a problem that is not limited to one host. The problems of hosts are then
    /// listed too, so that the user can fix everything at once.
    pub(super) fn finish(mut self) -> Result<Self, Vec<LocatedProblem>> {
        if self.problems.is_empty() && !self.is_over_limit() {
            return Ok(self);
        }

        let mut problems = self.problems;
        problems.extend(self.deferred);
        problems.extend(self.listings.drain(..).flat_map(|listing| listing.problems));
        location::sort_and_deduplicate(&mut problems);

        if let Some(limit) = self.exceeded_limit {
            problems.truncate(PROBLEMS_SHOWN_WITH_LIMIT);
            problems.push(limit);
        }
        Err(problems)
    }
}
