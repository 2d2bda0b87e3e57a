//! Says what a job's waiting tasks are waiting for.

use std::collections::BTreeSet;

use muster_messages::api::TaskStatus;
use muster_messages::event::{TaskState, WAITING_FOR};

use super::text::{count, first_few, printable};

const ROLES_NAMED: usize = 4;

/// Returns a line that names the sites and clusters with no agent. Their hosts may well be up.
pub(super) fn waiting_lines(tasks: &[TaskStatus]) -> Vec<String> {
    let roles: Vec<_> = tasks
        .iter()
        .filter(|task| task.state == TaskState::Waiting)
        .map(|task| task.message.trim_start_matches(WAITING_FOR))
        .collect();
    if roles.is_empty() {
        return Vec::new();
    }

    vec![printable(&format!(
        "offline, with {} waiting: {}",
        count(roles.len(), "target"),
        first_few(BTreeSet::from_iter(roles), ROLES_NAMED)
    ))]
}
