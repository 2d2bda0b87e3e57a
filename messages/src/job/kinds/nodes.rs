//! The `Nodes` job: lists a cluster's nodes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem};
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_TIMEOUT};
use crate::job::is_default;
use crate::job::rules::note_all;
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, Target};
use crate::value::{NodeName, Selector, SiteName};

pub(super) const EXAMPLE: &str = "selector: ring=canary";

/// Lists a cluster's nodes, with their capacity and use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Nodes {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// A label selector. The default is all nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Selector,
}

impl Nodes {
    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Self {
        let job = Self {
            common,
            selector: fields.or_default("selector"),
        };
        note_all(file, job.problems());
        job
    }
}

impl Sealed for Nodes {}

impl JobSpec for Nodes {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }

    fn policy(&self) -> Policy {
        Policy {
            concurrency: 1,
            timeout: DEFAULT_TIMEOUT,
            has_rollout: false,
            targets_nodes: false,
            takes_node_lease: false,
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Listed,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.common.dry_run {
            problems.push(Problem::new(
                "dryRun",
                "a Nodes job changes nothing, so it has no dry run",
            ));
        }
        problems
    }

    /// The only target is the cluster.
    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        vec![Target {
            title: self.common.cluster_name().to_string(),
            site: self.common.default_site(),
            node: None,
        }]
    }

    /// A retry always keeps the only target.
    fn retain(&mut self, _is_kept: &dyn Fn(usize) -> bool) {}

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
