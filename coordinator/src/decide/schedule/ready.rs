//! The tasks that lack nothing but room to start.

use std::collections::BTreeSet;

/// Tasks that get the same answer when they ask for room: if one is refused, so are those after it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    pub(super) group: usize,
    /// Whether the tasks have their places in a wave already.
    pub(super) has_wave: bool,
}

/// The positions of those tasks, by their lines.
#[derive(Default)]
pub(super) struct Ready {
    all: BTreeSet<(Line, usize)>,
    /// The first task of each line.
    firsts: BTreeSet<usize>,
    with_wave: usize,
}

impl Ready {
    pub(super) fn insert(&mut self, line: Line, index: usize) {
        self.change(line, |all| all.insert((line, index)));
        self.with_wave += usize::from(line.has_wave);
    }

    pub(super) fn remove(&mut self, line: Line, index: usize) {
        if self.all.contains(&(line, index)) {
            self.change(line, |all| all.remove(&(line, index)));
            self.with_wave -= usize::from(line.has_wave);
        }
    }

    pub(super) fn has_tasks_with_wave(&self) -> bool {
        self.with_wave > 0
    }

    /// Returns the first task of each line, in the job's order.
    pub(super) fn firsts(&self) -> impl Iterator<Item = usize> {
        self.firsts.iter().copied()
    }

    /// Returns the first task of a line at or after the position `from`.
    pub(super) fn next_in(&self, line: Line, from: usize) -> Option<usize> {
        let &(found, index) = self.all.range((line, from)..).next()?;
        (found == line).then_some(index)
    }

    fn change(&mut self, line: Line, change: impl FnOnce(&mut BTreeSet<(Line, usize)>) -> bool) {
        if let Some(first) = self.next_in(line, 0) {
            self.firsts.remove(&first);
        }
        change(&mut self.all);
        self.firsts.extend(self.next_in(line, 0));
    }
}
