//! Decides a `Sync` task's site, and what the task makes of its node's assignment.
//!
//! What a task sets is recorded before the Node changes, and what it removes is forgotten only
//! afterward. So wherever it stops, the assignment lists all that Muster has put on the Node.

use muster_messages::failure::{Code, Failure};
use muster_messages::fleet::Assignment;
use muster_messages::job::SyncTarget;
use muster_messages::value::{Labels, SiteName};

/// What the store says of a task's node.
pub(crate) struct KnownNode<'a> {
    /// The site in its host record.
    pub(crate) recorded_site: Option<&'a SiteName>,
    /// The site that it was in when the job was accepted.
    pub(crate) admitted_site: Option<&'a SiteName>,
    pub(crate) assigned: Option<&'a Assignment>,
}

impl KnownNode<'_> {
    /// Returns the node's assignment, in the site that it is in after the task.
    pub(crate) fn assignment(&self, target: &SyncTarget) -> Result<Assignment, Failure> {
        let name = &target.name;
        if let (Some(recorded), Some(given)) = (self.recorded_site, &target.site)
            && recorded != given
        {
            return Err(Failure::new(
                Code::NODE_UNMANAGED,
                format!("the host record of {name} is in site {recorded}, not {given}"),
                format!("remove site from the job; to move the node, join it with --site {given}"),
            ));
        }

        let assigned_site = self.assigned.map(|assigned| &assigned.site);
        let site = self.recorded_site.or(target.site.as_ref());
        let Some(site) = site.or(assigned_site).or(self.admitted_site) else {
            return Err(Failure::new(
                Code::NODE_UNMANAGED,
                format!("Muster manages no node named {name}"),
                "check the name; to let Muster manage that Node, give its site in the job",
            ));
        };

        Ok(match self.assigned {
            Some(it) => Assignment::new(site.clone(), it.labels.clone(), it.taints.clone()),
            None => Assignment::new(site.clone(), Labels::new(), Vec::new()),
        })
    }
}

/// Adds what a task is about to set. A key that is listed already keeps its value for now.
pub(crate) fn before_change(assigned: &mut Assignment, target: &SyncTarget) {
    for (key, value) in &target.labels {
        assigned.labels.entry(key.clone()).or_insert(value.clone());
    }
    for taint in &target.taints {
        if !assigned.taints.iter().any(|own| own.replaces(taint)) {
            assigned.taints.push(taint.clone());
        }
    }
}

/// Records the values that a task has set, and forgets what it has removed.
pub(crate) fn after_change(assigned: &mut Assignment, target: &SyncTarget) {
    for key in &target.remove_labels {
        assigned.labels.remove(key);
    }
    assigned.labels.extend(target.labels.clone());

    for taint in target.taints.iter().chain(&target.remove_taints) {
        assigned.taints.retain(|own| !own.replaces(taint));
    }
    assigned.taints.extend_from_slice(&target.taints);
}

#[cfg(test)]
mod tests {
    use muster_messages::document;

    use super::*;

    #[test]
    fn a_task_that_stops_halfway_forgets_nothing_that_is_on_the_node() {
        let target = "{name: n, labels: {ring: b, new: x}, removeLabels: [old], \
                      taints: ['t=2:NoSchedule'], removeTaints: ['u:NoExecute']}";
        let target: SyncTarget = document::read(target.as_bytes()).unwrap();
        let assignment = |labels: &str, taints: &str| {
            let labels = document::read(labels.as_bytes()).unwrap();
            let taints = document::read(taints.as_bytes()).unwrap();
            Assignment::new("shop".parse().unwrap(), labels, taints)
        };
        let both_taints = "['t=1:NoSchedule', 'u:NoExecute']";
        let mut assigned = assignment("{ring: a, old: x}", both_taints);

        before_change(&mut assigned, &target);
        assert_eq!(
            assigned,
            assignment("{ring: a, old: x, new: x}", both_taints)
        );

        after_change(&mut assigned, &target);
        assert_eq!(
            assigned,
            assignment("{ring: b, new: x}", "['t=2:NoSchedule']")
        );
    }
}
