//! Orders the variables that apply to each host, by Ansible's rules of precedence.
//!
//! From the lowest precedence to the highest:
//!
//! 1. The variables of groups in the inventory files.
//! 2. `group_vars/all`, from each directory in turn.
//! 3. The other files in `group_vars`, from each directory in turn.
//! 4. The host's variables in the inventory files.
//! 5. `host_vars`, from each directory in turn.
//!
//! Groups are ordered by their depth, then by `ansible_group_priority`, then by name.

use std::collections::{BTreeSet, HashMap};

use super::hierarchy::{ALL, GroupId, Hierarchy, Host};
use super::settings;
use super::template::Scope;
use super::variables::Variables;
use crate::inventory::Beside;
use crate::inventory::draft::Draft;

/// How deeply groups may be nested. A cycle exceeds any depth.
const MAX_DEPTH: usize = 32;

/// The variables from one `group_vars` directory, for the groups that have any.
type GroupFiles = HashMap<GroupId, Variables>;

/// Works out the settings of each host, and adds the hosts and their groups to `draft`.
pub(in crate::inventory) fn add_hosts(
    mut hierarchy: Hierarchy,
    directories: &[&Beside<'_>],
    draft: &mut Draft,
) {
    if draft.is_over_limit() {
        return;
    }
    refuse_undefined_groups(&hierarchy, draft);
    hierarchy.fill_implicit_groups();
    let Some(depths) = depths(&hierarchy, draft) else {
        return;
    };

    let group_files: Vec<GroupFiles> = directories
        .iter()
        .map(|directory| read_group_files(&hierarchy, directory, draft))
        .collect();
    add_groups(&hierarchy, draft);

    for host in &hierarchy.hosts {
        let groups = ordered_groups(&hierarchy, host, &depths);
        let path = format!("host_vars/{}", host.name);
        let host_files: Vec<Variables> = directories
            .iter()
            .map(|directory| Variables::from_files(&path, directory, draft))
            .collect();

        let mut scope = Scope::new(&host.name, &host.location);
        scope.extend(groups.iter().map(|id| &hierarchy.groups[*id].variables));
        scope.extend(group_files.iter().filter_map(|files| files.get(&ALL)));
        for files in &group_files {
            let others = groups.iter().filter(|id| **id != ALL);
            scope.extend(others.filter_map(|id| files.get(id)));
        }
        scope.extend(host.variables.iter().map(|variables| &**variables));
        scope.extend(&host_files);

        let mut row = settings::to_row(&scope, draft);
        row.groups = groups
            .iter()
            .map(|id| hierarchy.groups[*id].name.clone())
            .collect();
        let listing = row.check(draft);
        draft.add_without_groups(listing);
        if draft.is_over_limit() {
            return;
        }
    }
}

fn refuse_undefined_groups(hierarchy: &Hierarchy, draft: &mut Draft) {
    for group in hierarchy.groups.iter().filter(|group| !group.is_defined) {
        let name = &group.name;
        let message = format!("there is no section [{name}]; add one, or correct the name");
        draft.refuse(&group.location, message);
    }
}

fn read_group_files(
    hierarchy: &Hierarchy,
    directory: &Beside<'_>,
    draft: &mut Draft,
) -> GroupFiles {
    let mut files = GroupFiles::new();
    for (id, group) in hierarchy.groups.iter().enumerate() {
        let variables =
            Variables::from_files(&format!("group_vars/{}", group.name), directory, draft);
        if !variables.is_empty() {
            files.insert(id, variables);
        }
    }
    files
}

/// Adds the groups to `draft` for patterns to match. The hosts must be added next, in order.
fn add_groups(hierarchy: &Hierarchy, draft: &mut Draft) {
    let first_host = draft.listings.len();
    for group in &hierarchy.groups {
        draft.groups.id(&group.name);
    }
    for group in &hierarchy.groups {
        for host in &group.hosts {
            draft.groups.add_host(&group.name, first_host + host);
        }
        for child in &group.children {
            draft
                .groups
                .add_child(&group.name, &hierarchy.groups[*child].name);
        }
    }
}

/// Returns each group's distance from [`ALL`], or `None` after recording a problem.
fn depths(hierarchy: &Hierarchy, draft: &mut Draft) -> Option<Vec<usize>> {
    let mut depths = vec![0; hierarchy.groups.len()];

    // Push each group below its parents until none moves.
    let mut has_moved = true;
    while has_moved {
        has_moved = false;
        for (id, group) in hierarchy.groups.iter().enumerate() {
            let below_parents = group.parents.iter().map(|parent| depths[*parent] + 1);
            let required = below_parents.max().unwrap_or_default();
            if required > MAX_DEPTH {
                let message = format!(
                    "the group {} is part of a cycle of children, or is nested more than \
                     {MAX_DEPTH} levels deep",
                    group.name
                );
                draft.refuse(&group.location, message);
                return None;
            }
            has_moved |= required > depths[id];
            depths[id] = required;
        }
    }
    Some(depths)
}

/// Returns a host's groups and all their ancestors, from the lowest precedence to the highest.
fn ordered_groups(hierarchy: &Hierarchy, host: &Host, depths: &[usize]) -> Vec<GroupId> {
    let mut found = BTreeSet::new();
    let mut pending: Vec<GroupId> = host.groups.iter().copied().collect();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(&hierarchy.groups[id].parents);
        }
    }

    let mut groups: Vec<GroupId> = found.into_iter().collect();
    groups.sort_by_cached_key(|id| {
        let group = &hierarchy.groups[*id];
        (depths[*id], group.variables.group_priority(), &group.name)
    });
    groups
}
