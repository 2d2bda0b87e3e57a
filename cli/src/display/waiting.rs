//! Says what a job's waiting tasks are waiting for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use muster_messages::api::TaskStatus;
use muster_messages::event::{TaskState, WAITING_FOR_WINDOW};
use muster_messages::task::Role;
use muster_messages::value::{ClusterName, SiteName};

use super::text::{count, first_few, printable};

/// How many roles a line names before it says "and N more".
const ROLES_NAMED: usize = 4;
const MESSAGES_SHOWN: usize = 3;

/// The roles that a job needs, and that have no agent online.
#[derive(Clone, Default)]
pub(crate) struct OfflineRoles {
    pub(crate) cluster: Option<ClusterName>,
    pub(crate) sites: BTreeSet<SiteName>,
}

impl OfflineRoles {
    /// Returns the offline role that holds a task up. Its cluster comes before its site.
    fn blocking(&self, task: &TaskStatus) -> Option<Role> {
        match &self.cluster {
            Some(cluster) => Some(Role::Cluster(cluster.clone())),
            None => self.sites.get(&task.site).cloned().map(Role::Site),
        }
    }
}

pub(crate) fn has_waiting_tasks(tasks: &[TaskStatus]) -> bool {
    tasks.iter().any(|task| task.state == TaskState::Waiting)
}

/// Returns when a task's window opens, if the task waits for that.
pub(super) fn next_opening(task: &TaskStatus) -> Option<&str> {
    if task.state != TaskState::Waiting {
        return None;
    }
    task.message.strip_prefix(WAITING_FOR_WINDOW)
}

/// Returns a line for each time at which some sites' windows open.
pub(super) fn window_lines(tasks: &[TaskStatus]) -> Vec<String> {
    let mut sites_by_opening = BTreeMap::<_, BTreeSet<_>>::new();
    for task in tasks {
        if let Some(opening) = next_opening(task) {
            // The date, which follows the day's name, puts the earliest first.
            let key = (opening.split_once(' ').map(|(_, date)| date), opening);
            sites_by_opening.entry(key).or_default().insert(&task.site);
        }
    }

    let line = |((_, opening), sites)| {
        let sites = first_few(sites, ROLES_NAMED);
        printable(&format!("the window opens {opening}: {sites}"))
    };
    sites_by_opening.into_iter().map(line).collect()
}

/// Returns one line for the tasks whose agents are offline, and then the messages of those that wait
/// for anything but a window.
pub(super) fn waiting_lines(tasks: &[TaskStatus], offline: &OfflineRoles) -> Vec<String> {
    let mut tasks_by_role = BTreeMap::<String, usize>::new();
    let mut tasks_by_message = BTreeMap::<&str, usize>::new();
    for task in tasks {
        if task.state != TaskState::Waiting || next_opening(task).is_some() {
            continue;
        }
        match offline.blocking(task) {
            Some(role) => *tasks_by_role.entry(role.to_string()).or_default() += 1,
            None => *tasks_by_message.entry(&task.message).or_default() += 1,
        }
    }

    let mut lines = Vec::new();
    if !tasks_by_role.is_empty() {
        lines.push(format!(
            "offline, with {} waiting: {}",
            count(tasks_by_role.values().sum(), "target"),
            first_few(tasks_by_role.keys(), ROLES_NAMED)
        ));
    }
    lines.extend(message_lines(tasks_by_message));
    lines
}

/// Returns the most common messages, each with its number of targets.
fn message_lines(tasks_by_message: BTreeMap<&str, usize>) -> Vec<String> {
    let mut messages = Vec::from_iter(tasks_by_message);
    messages.sort_by_key(|(_, tasks)| Reverse(*tasks));
    let others = messages.split_off(MESSAGES_SHOWN.min(messages.len()));

    let mut lines: Vec<_> = messages
        .into_iter()
        .map(|(message, tasks)| printable(&format!("{}: {message}", count(tasks, "target"))))
        .collect();
    if !others.is_empty() {
        let tasks = others.iter().map(|(_, tasks)| tasks).sum();
        lines.push(format!(
            "{}: waiting for other reasons",
            count(tasks, "target")
        ));
    }
    lines
}
