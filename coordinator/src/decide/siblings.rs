//! Finds the hosts of one job that share a name or a machine id, as clones of one image do.

use std::collections::HashMap;

use muster_messages::failure::{Code, Failure};
use muster_messages::host::Machine;
use muster_messages::job::Target;
use muster_messages::value::NodeName;

/// The first of a job's targets to show each name and id. It is not stored: host records alone guard a name.
#[derive(Default)]
pub(crate) struct Siblings {
    names: HashMap<NodeName, usize>,
    machine_ids: HashMap<String, usize>,
}

impl Siblings {
    /// Notes the machine of the target at `index`, and returns what an earlier one has against it.
    pub(crate) fn note(
        &mut self,
        targets: &[Target],
        index: usize,
        machine: &Machine,
    ) -> Vec<Failure> {
        let Machine {
            name, machine_id, ..
        } = machine;
        let other = |first: &usize| {
            targets
                .get(*first)
                .filter(|_| *first != index)
                .map(|target| &target.title)
        };
        let by_name = other(self.names.entry(name.clone()).or_insert(index)).map(|other| {
            let message = format!("{other}, in this job, is also to be named {name}");
            Failure::new(
                Code::NODE_NAME_TAKEN,
                message,
                "give this host its own name, as NAME=HOST",
            )
        });
        let by_id = other(self.machine_ids.entry(machine_id.clone()).or_insert(index));
        by_name
            .into_iter()
            .chain(by_id.map(|other| machine.id_is_held_by(&format!("{other}, in this job,"))))
            .collect()
    }
}
