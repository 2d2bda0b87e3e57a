//! Helpers that the kinds share to read and check their lists of targets.

use std::collections::HashMap;
use std::hash::Hash;

use crate::document::{Field, Fields, Problem, Read};
use crate::value::{Labels, NodeIp, NodeName, SiteName};

/// The items of a list in a job file that could be read.
pub(super) struct Listed<T> {
    pub(super) items: Vec<T>,
    /// Each item's position in the file, which also counts the items that could not be read.
    pub(super) positions: Vec<usize>,
}

/// Reads the list of targets under `key`, and notes a problem on `file` if it is empty.
pub(super) fn read_targets<T: Read>(
    file: &Field<'_>,
    fields: &mut Fields<'_>,
    key: &'static str,
) -> Option<Listed<T>> {
    let all: Vec<Option<T>> = fields.required(key)?;
    if all.is_empty() {
        let singular = key.trim_end_matches('s');
        file.note(Problem::new(key, format!("list at least one {singular}")));
    }
    Some(read_list(all))
}

/// Leaves out the items of a list that could not be read.
pub(super) fn read_list<T>(all: Vec<Option<T>>) -> Listed<T> {
    let (positions, items) = all
        .into_iter()
        .enumerate()
        .filter_map(|(position, item)| Some((position, item?)))
        .unzip();
    Listed { items, positions }
}

/// Returns the positions of a list that has no gaps, as in a job that was built from flags.
pub(super) fn positions_of<T>(items: &[T]) -> Vec<usize> {
    (0..items.len()).collect()
}

/// Notes each problem on `file`, which finds the line of the problem's field.
pub(super) fn note_all(file: &Field<'_>, problems: Vec<Problem>) {
    for problem in problems {
        file.note(problem);
    }
}

/// Puts `parent` and a dot before the field of each problem.
pub(super) fn under(parent: &str, problems: Vec<Problem>) -> Vec<Problem> {
    problems
        .into_iter()
        .map(|problem| Problem::new(format!("{parent}.{}", problem.field), problem.message))
        .collect()
}

/// Keeps the items whose positions `is_kept` accepts. The first item has the position `first`.
pub(super) fn retain_at<T>(items: &mut Vec<T>, first: usize, is_kept: &dyn Fn(usize) -> bool) {
    let mut positions = first..;
    items.retain(|_| positions.next().is_some_and(is_kept));
}

/// Returns a problem for each name that an earlier item of `list` also has.
pub(super) fn repeated_names<'a>(
    list: &str,
    names: impl Iterator<Item = Option<&'a NodeName>>,
    positions: &[usize],
) -> Vec<Problem> {
    let problem = |Repeat { key, earlier, at }| {
        Problem::new(
            format!("{list}[{at}].name"),
            format!("{list}[{earlier}] is also named {key}; each name must be unique"),
        )
    };
    repeats(names, positions).into_iter().map(problem).collect()
}

/// Returns a problem for each agent that is listed a second time.
pub(super) fn repeated_agents(
    agents: impl Iterator<Item = impl ToString>,
    positions: &[usize],
) -> Vec<Problem> {
    let problem = |Repeat { key, earlier, at }| {
        Problem::new(
            format!("agents[{at}]"),
            format!("agents[{earlier}] is also {key}; remove one"),
        )
    };
    let titles = agents.map(|agent| Some(agent.to_string()));
    repeats(titles, positions)
        .into_iter()
        .map(problem)
        .collect()
}

/// Returns a problem for each label that would make a worker look like a control-plane node.
pub(super) fn control_plane_labels(labels: &Labels) -> Vec<Problem> {
    let fix =
        "Muster adds only workers, and refuses to remove a Node with this label; remove the label";
    labels
        .keys()
        .filter(|key| key.is_control_plane_role())
        .map(|key| Problem::new(format!("labels.{key}"), fix))
        .collect()
}

/// The place at which an agent connects to a machine. Different sites may use the same address.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Location {
    pub(super) site: SiteName,
    pub(super) address: String,
    pub(super) port: u16,
}

/// Returns a problem for each location that an earlier item of `list` also has.
pub(super) fn repeated_locations(
    list: &str,
    locations: impl Iterator<Item = Location>,
    positions: &[usize],
) -> Vec<Problem> {
    let problem = |Repeat { key, earlier, at }: Repeat<Location>| {
        let address = key.address;
        Problem::new(
            format!("{list}[{at}].address"),
            format!(
                "{list}[{earlier}] is also at {address}; remove one, or put them in different sites"
            ),
        )
    };
    repeats(locations.map(Some), positions)
        .into_iter()
        .map(problem)
        .collect()
}

/// Returns a problem for each Node address that an earlier item of `list` has in the same network.
pub(super) fn repeated_node_ips<'a, Network: Clone + Eq + Hash>(
    list: &str,
    node_ips: impl Iterator<Item = Option<(Network, &'a NodeIp)>>,
    positions: &[usize],
) -> Vec<Problem> {
    let mut keys = Vec::new();
    let mut owners = Vec::new();
    for (item, &position) in node_ips.zip(positions) {
        let Some((network, node_ip)) = item else {
            continue;
        };
        for address in node_ip.addresses() {
            keys.push(Some((network.clone(), address)));
            owners.push(position);
        }
    }

    let problem = |Repeat {
                       key: (_, address),
                       earlier,
                       at,
                   }| {
        Problem::new(
            format!("{list}[{at}].nodeIp"),
            format!("{list}[{earlier}] also has {address}; give each Node its own address"),
        )
    };
    repeats(keys.into_iter(), &owners)
        .into_iter()
        .map(problem)
        .collect()
}

/// A key that appears at two positions of a list.
struct Repeat<K> {
    key: K,
    earlier: usize,
    at: usize,
}

fn repeats<K: Clone + Eq + Hash>(
    keys: impl Iterator<Item = Option<K>>,
    positions: &[usize],
) -> Vec<Repeat<K>> {
    let mut last_positions = HashMap::new();
    let mut repeats = Vec::new();
    for (key, &at) in keys.zip(positions) {
        let Some(key) = key else { continue };
        if let Some(earlier) = last_positions.insert(key.clone(), at) {
            repeats.push(Repeat { key, earlier, at });
        }
    }
    repeats
}
