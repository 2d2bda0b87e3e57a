//! Counts of tasks that are kept up to date, so that no decision has to walk a whole job.

use std::collections::{BTreeSet, HashMap};

use muster_messages::value::{Portion, SiteName};

use super::task::TaskRecord;

/// Whether a task's record is added to the counts, or is taken out because it has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Count {
    In,
    Out,
}

impl Count {
    pub(super) fn apply(self, number: &mut usize) {
        match self {
            Self::In => *number += 1,
            Self::Out => *number -= 1,
        }
    }

    pub(super) fn apply_to_set(self, positions: &mut BTreeSet<usize>, task: &TaskRecord) {
        match self {
            Self::In => positions.insert(task.status.index),
            Self::Out => positions.remove(&task.status.index),
        };
    }
}

/// A number of tasks, in all and in each site.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) targets: usize,
    by_site: HashMap<SiteName, usize>,
}

impl Tally {
    pub(super) fn count(&mut self, task: &TaskRecord, count: Count) {
        count.apply(&mut self.targets);

        let site = &task.status.site;
        match self.by_site.get_mut(site) {
            None => drop(self.by_site.insert(site.clone(), 1)),
            Some(1) if count == Count::Out => drop(self.by_site.remove(site)),
            Some(number) => count.apply(number),
        }
    }

    pub(super) fn in_site(&self, site: &SiteName) -> usize {
        self.by_site.get(site).copied().unwrap_or(0)
    }

    pub(super) fn sites(&self) -> impl Iterator<Item = &SiteName> {
        self.by_site.keys()
    }
}

/// A [`Tally`] together with the tasks that the present round adds to it.
pub(super) struct Growing<'a> {
    stored: Option<&'a Tally>,
    added: Tally,
    sites: usize,
}

impl<'a> Growing<'a> {
    pub(super) fn new(stored: Option<&'a Tally>) -> Self {
        Self {
            stored,
            added: Tally::default(),
            sites: stored.map_or(0, |tally| tally.by_site.len()),
        }
    }

    pub(super) fn add(&mut self, task: &TaskRecord) {
        self.sites += usize::from(self.in_site(&task.status.site) == 0);
        self.added.count(task, Count::In);
    }

    pub(super) fn targets(&self) -> usize {
        self.stored.map_or(0, |tally| tally.targets) + self.added.targets
    }

    pub(super) fn in_site(&self, site: &SiteName) -> usize {
        self.stored.map_or(0, |tally| tally.in_site(site)) + self.added.in_site(site)
    }

    /// Returns the number of sites if `portion` counts sites, and else the number of targets.
    pub(super) fn in_units_of(&self, portion: Portion) -> usize {
        match portion {
            Portion::Sites(_) => self.sites,
            _ => self.targets(),
        }
    }
}
