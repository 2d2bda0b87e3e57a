//! The `Apply` job.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Target, is_default};
use crate::document::{Fields, Problem};
use crate::transfer::Transfer;
use crate::value::{ClusterName, Managed, MemberName, Namespace, Selector, Workload};

/// Creates or updates objects in one or more clusters, by server-side apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Apply {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How the objects are applied.
    #[serde(flatten)]
    pub settings: ApplySettings,
    /// Apply to these clusters, and not to `cluster` itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterName>,
    /// The same for these workload clusters of `cluster`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<Workload>,
    /// The same for these members of `cluster`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberName>,
    /// The objects, as the text of a YAML or JSON file. It is encrypted before it is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<String>,
    /// Objects that have been uploaded, for each cluster's agents.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub uploads: BTreeMap<ClusterName, Vec<Transfer>>,
}

/// How a job's objects are applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApplySettings {
    /// For objects that name none. The default is `default`; embedded, it is the context's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Namespace>,
    /// Objects whose labels don't match are skipped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub selector: Selector,
    /// Takes over the fields that other managers own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force_conflicts: bool,
}

impl Apply {
    /// For each target: the cluster whose agents do the work, and the one that they reach through it.
    pub fn destinations(&self) -> Vec<(ClusterName, Option<Managed>)> {
        let own = self.common.cluster.clone().unwrap_or_default();
        let workloads = self.workloads.iter().cloned().map(Managed::Workload);
        let managed = self
            .common
            .managed
            .iter()
            .cloned()
            .chain(workloads)
            .chain(self.members.iter().cloned().map(Managed::Member));
        let listed = self.clusters.iter().map(|name| (name.clone(), None));
        let all: Vec<_> = listed
            .chain(managed.map(|managed| (own.clone(), Some(managed))))
            .collect();
        if all.is_empty() {
            vec![(own, None)]
        } else {
            all
        }
    }

    /// The clusters whose agents need the objects.
    pub fn agents(&self) -> BTreeSet<ClusterName> {
        self.destinations()
            .into_iter()
            .map(|(cluster, _)| cluster)
            .collect()
    }

    pub(super) fn targets(&self) -> Vec<Target> {
        let target = |(cluster, managed): (ClusterName, Option<Managed>)| Target {
            title: managed.map_or_else(|| cluster.to_string(), |managed| managed.to_string()),
            site: (&cluster).into(),
            node: None,
        };
        self.destinations().into_iter().map(target).collect()
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let mut seen = HashSet::new();
        let repeated = self
            .targets()
            .into_iter()
            .filter(|target| !seen.insert(target.title.clone()));
        let mut problems: Vec<_> = repeated
            .map(|target| Problem::new("", format!("{} is named twice; keep one", target.title)))
            .collect();
        if self.manifests.is_none()
            && let Some(cluster) = self
                .agents()
                .iter()
                .find(|cluster| !self.uploads.contains_key(cluster))
        {
            problems.push(Problem::new(
                "manifests",
                format!("missing, and there is no upload for cluster {cluster}"),
            ));
        }
        problems
    }

    /// The objects in `manifests`.
    pub fn objects(&self) -> Result<Vec<serde_json::Value>, Problem> {
        let Some(text) = &self.manifests else {
            return Ok(Vec::new());
        };
        match crate::manifest::read(text.as_bytes()) {
            Ok(none) if none.is_empty() => {
                Err(Problem::new("manifests", "there is no object in them"))
            }
            read => read.map_err(|problem| Problem::new("manifests", problem.to_string())),
        }
    }

    pub(super) fn read(fields: &mut Fields<'_>, common: Common) -> Self {
        let settings = ApplySettings {
            namespace: fields.optional("namespace"),
            selector: fields.or_default("selector"),
            force_conflicts: fields.or_default("forceConflicts"),
        };
        Self {
            common,
            settings,
            clusters: fields.or_default("clusters"),
            workloads: fields.or_default("workloads"),
            members: fields.or_default("members"),
            manifests: fields.optional("manifests"),
            uploads: fields.or_default("uploads"),
        }
    }
}
