//! Warns of the items in a reply that only a newer CLI can read.

use muster_client::{Decoded, Error};

use super::output::note;

/// Warns that this many items were left out, unless there were none.
pub(crate) fn warn_of_skipped(skipped: usize) {
    if skipped > 0 {
        note(&format!("warning: {}", Error::Incomplete(skipped)));
    }
}

/// For commands that can work with part of a list.
pub(crate) trait OrWarn<T> {
    /// Returns what could be decoded, after a warning if that is not everything.
    fn or_warn(self) -> T;
}

impl<T> OrWarn<T> for Decoded<T> {
    fn or_warn(self) -> T {
        warn_of_skipped(self.skipped);
        self.value
    }
}
