//! The `Nodes` job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Target, is_default};
use crate::document::Problem;
use crate::value::Selector;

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
    pub(super) fn targets(&self) -> Vec<Target> {
        vec![Target {
            title: self.common.default_site().to_string(),
            site: self.common.default_site(),
            node: None,
        }]
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        self.common
            .dry_run
            .then(|| Problem::new("dryRun", "a Nodes job changes nothing anyway"))
            .into_iter()
            .collect()
    }
}
