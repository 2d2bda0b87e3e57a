//! Finds the hosts of one job that share a name or a machine id, as clones of one image do.

use std::collections::HashMap;

use muster_messages::failure::{Code, Failure};
use muster_messages::host::Machine;
use muster_messages::job::Target;
use muster_messages::value::NodeName;

use super::reservation::use_another_name;

/// The position of the first of a job's targets to show each name and each machine id.
///
/// This gives an early warning, also in a dry run, and is not stored. It is the host records that
/// guard a name.
#[derive(Default)]
pub(crate) struct Duplicates {
    names: HashMap<NodeName, usize>,
    machine_ids: HashMap<String, usize>,
}

impl Duplicates {
    /// Records the machine of the target at `index`, and returns its conflicts with other targets.
    pub(crate) fn add(
        &mut self,
        targets: &[Target],
        index: usize,
        machine: &Machine,
    ) -> Vec<Failure> {
        let mut conflicts = Vec::new();

        let name = &machine.name;
        let first = *self.names.entry(name.clone()).or_insert(index);
        if first != index {
            let other = &targets[first].title;
            let message = format!("another host in this job, {other}, also has the name {name}");
            let fix = use_another_name(None);
            conflicts.push(Failure::new(Code::NODE_NAME_TAKEN, message, fix));
        }

        let machine_id = machine.machine_id.clone();
        let first = *self.machine_ids.entry(machine_id).or_insert(index);
        if first != index {
            let other = &targets[first].title;
            conflicts.push(machine.id_is_held_by(&format!("{other}, in this job,")));
        }
        conflicts
    }
}
