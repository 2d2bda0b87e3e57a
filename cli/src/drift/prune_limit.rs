//! Decides how many nodes a sync may remove, so that a damaged file can't empty a cluster.

use super::plan::{Census, Work};

/// By default, one in this many nodes may be removed.
const NODES_PER_REMOVAL: usize = 10;
/// The default limit in a fleet of any size.
const HIGHEST_DEFAULT: usize = 10;

impl Work {
    /// Fails with a message for the user if there are too many removals.
    ///
    /// `given` is the value of `--max-prune`.
    pub(crate) fn check_prune_limit(&self, given: Option<usize>) -> Result<(), String> {
        let removals = self.removals.len();
        let Census {
            listed,
            managed,
            unlisted,
        } = self.census;
        let default = (managed / NODES_PER_REMOVAL).clamp(1, HIGHEST_DEFAULT);

        let cause = match given {
            _ if removals == 0 => return Ok(()),
            Some(limit) if removals > limit => format!("--max-prune is {limit}"),
            None if unlisted > default => format!("the default limit is {default}"),
            None if listed * 2 <= managed => "that is at least half of them".to_owned(),
            _ => return Ok(()),
        };
        Err(format!(
            "the inventory lacks {unlisted} of the {managed} selected nodes, and {cause}, so \
             nothing was changed; check that the file is complete, and if it is, pass \
             --max-prune {removals}"
        ))
    }
}
