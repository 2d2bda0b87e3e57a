//! The `Sync` job: sets and removes the labels and taints of joined nodes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem, Read};
use crate::fleet::{Assignment, NodeObject, SITE_LABEL};
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use crate::job::rules::{
    control_plane_labels, note_all, positions_of, read_targets, repeated_names, retain_at, under,
};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, HostSettings, Target};
use crate::value::{LabelKey, Labels, NodeName, SiteName, Taint};

pub(super) const EXAMPLE: &str = "nodes: [{name: till-1, site: default, labels: {ring: canary}}]";

/// Sets labels and taints on joined nodes, and removes those that Muster has set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct SyncNodes {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// The nodes to change.
    #[schemars(length(min = 1))]
    pub nodes: Vec<SyncTarget>,
}

/// A node, and what to change on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct SyncTarget {
    /// The Node's name.
    pub name: NodeName,
    /// The UID that the Node must have. The default is any Node that is older than the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The site of a node that has no host record. The default is the site that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// The labels to set.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The taints to set, as KEY=VALUE:EFFECT. Each replaces one with the same key and effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// The keys of the labels to remove. Muster must have set them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_labels: Vec<LabelKey>,
    /// The taints to remove, as KEY:EFFECT. Muster must have set them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remove_taints: Vec<Taint>,
}

impl SyncTarget {
    /// Returns the changes that give `node` the labels and taints of `declared`.
    ///
    /// It removes only what `assigned` lists, and only while it has the value that Muster gave it.
    /// What the Node has already is left out, so that Muster does not come to own it.
    pub fn between(
        name: &NodeName,
        declared: &HostSettings,
        node: &NodeObject,
        assigned: Option<&Assignment>,
    ) -> Self {
        let mut target = Self {
            name: name.clone(),
            uid: Some(node.uid.clone()),
            site: None,
            labels: Labels::new(),
            taints: Vec::new(),
            remove_labels: Vec::new(),
            remove_taints: Vec::new(),
        };

        let has_label = |key: &str, value: &str| node.labels.get(key).is_some_and(|it| it == value);
        for (key, value) in &declared.labels {
            if !has_label(key, value) && **key != *SITE_LABEL {
                target.labels.insert(key.clone(), value.clone());
            }
        }
        for (position, taint) in declared.taints.iter().enumerate() {
            let later = &declared.taints[position + 1..];
            let is_wanted =
                !taint.is_managed_by_kubernetes() && !later.iter().any(|it| it.replaces(taint));
            if is_wanted && !node.taints.contains(taint) {
                target.taints.push(taint.clone());
            }
        }

        let Some(assigned) = assigned else {
            return target;
        };
        for (key, value) in &assigned.labels {
            if has_label(key, value) && !declared.labels.contains_key(key) {
                target.remove_labels.push(key.clone());
            }
        }
        for taint in assigned.taints.iter().filter(|it| node.taints.contains(it)) {
            let is_declared = declared.taints.iter().any(|it| it.replaces(taint));
            if !is_declared && !taint.is_managed_by_kubernetes() {
                target.remove_taints.push(taint.clone());
            }
        }
        target
    }

    /// Returns whether the target sets or removes anything, apart from the label with its site.
    pub fn has_changes(&self) -> bool {
        !(self.labels.is_empty()
            && self.taints.is_empty()
            && self.remove_labels.is_empty()
            && self.remove_taints.is_empty())
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = control_plane_labels(&self.labels);

        let mut keys = self.labels.keys().chain(&self.remove_labels);
        if keys.any(|key| **key == *SITE_LABEL) {
            let fix = format!("Muster sets {SITE_LABEL} from the node's site; remove the label");
            problems.push(Problem::new("labels", fix));
        }
        for key in &self.remove_labels {
            if self.labels.contains_key(key) {
                let fix = format!("{key} is in labels too; either set it or remove it");
                problems.push(Problem::new("removeLabels", fix));
            }
        }

        let all_taints = || self.taints.iter().chain(&self.remove_taints);
        for (position, taint) in all_taints().enumerate() {
            if taint.is_managed_by_kubernetes() {
                let fix = format!("Kubernetes sets and removes {taint} itself; leave it out");
                problems.push(Problem::new("taints", fix));
            } else if all_taints().take(position).any(|it| it.replaces(taint)) {
                let fix = format!("another taint has the key and effect of {taint}; keep only one");
                problems.push(Problem::new("taints", fix));
            }
        }
        problems
    }
}

impl Read for SyncTarget {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let name = fields.required("name");
            let uid = fields.optional("uid");
            let site = fields.optional("site");
            let labels = fields.or_default("labels");
            let taints = fields.or_default("taints");
            let remove_labels = fields.or_default("removeLabels");
            let remove_taints = fields.or_default("removeTaints");
            Some(Self {
                name: name?,
                uid,
                site,
                labels,
                taints,
                remove_labels,
                remove_taints,
            })
        })
    }
}

/// What the cluster agent needs to change one Node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SyncOrder {
    /// The node, and what to change on it.
    pub node: SyncTarget,
    /// When the job was accepted.
    pub since: Timestamp,
}

impl SyncNodes {
    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Self> {
        let nodes = read_targets(file, fields, "nodes")?;

        let job = Self {
            common,
            nodes: nodes.items,
        };
        note_all(file, job.problems_at(&nodes.positions));
        Some(job)
    }

    pub(in crate::job) fn order(&self, index: usize, accepted: Timestamp) -> Option<SyncOrder> {
        Some(SyncOrder {
            node: self.nodes.get(index)?.clone(),
            since: accepted,
        })
    }

    /// Returns the job's problems, given each node's position in the file.
    fn problems_at(&self, positions: &[usize]) -> Vec<Problem> {
        let names = self.nodes.iter().map(|node| Some(&node.name));
        let mut problems = repeated_names("nodes", names, positions);
        for (node, position) in self.nodes.iter().zip(positions) {
            problems.extend(under(&format!("nodes[{position}]"), node.problems()));
        }
        problems
    }
}

impl Sealed for SyncNodes {}

impl JobSpec for SyncNodes {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }

    fn policy(&self) -> Policy {
        Policy {
            concurrency: DEFAULT_CONCURRENCY,
            timeout: DEFAULT_TIMEOUT,
            has_rollout: true,
            targets_nodes: true,
            takes_node_lease: true,
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Done,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems_at(&positions_of(&self.nodes))
    }

    fn targets(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let default_site = self.common.default_site();
        let target = |node: &SyncTarget| {
            let site = node.site.as_ref().or(recorded.get(&node.name));
            Target::named(&node.name, site.unwrap_or(&default_site).clone())
        };
        self.nodes.iter().map(target).collect()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.nodes, 0, is_kept);
    }

    fn placement(&self, _index: usize) -> Option<Placement> {
        Some(Placement::cluster_only(&self.common))
    }

    fn host(&self, _index: usize, _recorded: Option<&Route>) -> Option<Host> {
        None
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::job::Job;

    #[test]
    fn a_job_that_contradicts_itself_or_claims_what_is_not_musters_is_refused() {
        for (fields, expected) in [
            ("labels: {muster/site: a}", "from the node's site"),
            ("removeLabels: [muster/site]", "from the node's site"),
            ("labels: {a: b}, removeLabels: [a]", "either set it or"),
            ("labels: {node-role.kubernetes.io/master: ''}", "workers"),
            ("taints: ['a=1:NoSchedule', 'a=2:NoSchedule']", "only one"),
            (
                "removeTaints: ['node.kubernetes.io/unreachable:NoExecute']",
                "Kubernetes sets",
            ),
        ] {
            let file =
                format!("{{apiVersion: muster/v1, kind: Sync, nodes: [{{name: n, {fields}}}]}}");
            let problems = Job::parse(file.as_bytes()).unwrap_err();
            assert!(problems[0].message.contains(expected), "{problems:?}");
        }
    }
}
