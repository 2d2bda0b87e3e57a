//! Decides when a task may look for a node's machine at the address that its Node reports.

use muster_messages::host::HostRecord;
use muster_messages::task::TaskId;
use muster_messages::value::{Address, SiteName};
use serde::{Deserialize, Serialize};

/// How many former addresses of one machine are remembered.
const MAX_FORMER_ADDRESSES: usize = 8;

/// The moves of one node's machine, as they are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moves {
    /// The addresses that it has left, oldest first. An inventory may still have one of them.
    former: Vec<Address>,
    /// The last task that was given one of those, and found the machine elsewhere.
    followed_by: Option<TaskId>,
}

impl Moves {
    /// Returns the moves after `task` has followed the machine away from `from`.
    pub(crate) fn after(&self, from: &Address, task: TaskId) -> Self {
        let mut former = self.former.clone();
        if !former.contains(from) {
            former.push(from.clone());
        }
        if former.len() > MAX_FORMER_ADDRESSES {
            // The oldest stays, since it is the one that the machine was joined at.
            former.remove(1);
        }
        Self {
            former,
            followed_by: Some(task),
        }
    }

    /// Returns whether `task` has found the machine at another address than its job gives.
    pub(crate) fn was_followed_by(&self, task: &TaskId) -> bool {
        self.followed_by.as_ref() == Some(task)
    }
}

/// Returns the record as it is if its machine has moved from `from` to `to`, within `site`.
///
/// Returns `None` if that can't be verified, or if the machine never was at `from`. Such an
/// address is a mistake or another machine, and finding the recorded one would hide that.
pub(crate) fn moved_record(
    record: &HostRecord,
    moves: &Moves,
    site: &SiteName,
    from: &Address,
    to: &Address,
) -> Option<HostRecord> {
    let is_identified = record.joined.is_some() && !record.machine.machine_id.is_empty();
    let was_there = record.route.address == *from || moves.former.contains(from);
    if !is_identified || !was_there || record.route.site != *site || from == to {
        return None;
    }

    let mut moved = record.clone();
    moved.route.address = to.clone();
    Some(moved)
}
