//! The `Apply` job: creates or updates objects in one or more clusters.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem, UnicodeText};
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use crate::job::is_default;
use crate::job::rules::{note_all, retain_at};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, Target};
use crate::manifest;
use crate::transfer::Transfer;
use crate::value::{
    ClusterName, Managed, MemberName, Namespace, NodeName, Selector, SiteName, TransferId, Workload,
};

pub(super) const EXAMPLE: &str = "uploads: {default: [{transfer: t1, parts: 1, sha256: 0a}]}";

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

/// What a cluster agent needs to apply a job's objects to one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplyOrder {
    /// The objects, encrypted to the cluster agent's key.
    pub uploads: Vec<Transfer>,
    /// How they are applied.
    pub settings: ApplySettings,
}

impl Apply {
    /// Returns, for each target, the cluster whose agent does the work and the managed cluster that
    /// it reaches, if any.
    ///
    /// The order is `clusters`, `workload` or `member`, `workloads`, and `members`.
    pub fn destinations(&self) -> Vec<(ClusterName, Option<Managed>)> {
        let manager = self.common.cluster_name();
        let mut managed: Vec<Managed> = self.common.managed.iter().cloned().collect();
        managed.extend(self.workloads.iter().cloned().map(Managed::Workload));
        managed.extend(self.members.iter().cloned().map(Managed::Member));

        let mut all: Vec<_> = self
            .clusters
            .iter()
            .map(|cluster| (cluster.clone(), None))
            .collect();
        all.extend(managed.into_iter().map(|one| (manager.clone(), Some(one))));

        if all.is_empty() {
            all.push((manager, None));
        }
        all
    }

    /// Returns the clusters whose agents need the objects.
    pub fn agents(&self) -> BTreeSet<ClusterName> {
        self.destinations()
            .into_iter()
            .map(|(cluster, _)| cluster)
            .collect()
    }

    /// Parses the objects in `manifests`.
    pub fn objects(&self) -> Result<Vec<serde_json::Value>, Problem> {
        let Some(text) = &self.manifests else {
            return Ok(Vec::new());
        };

        let objects = manifest::read(text.as_bytes())
            .map_err(|problem| Problem::new("manifests", problem.to_string()))?;
        if objects.is_empty() {
            return Err(Problem::new(
                "manifests",
                "the manifests contain no objects",
            ));
        }
        Ok(objects)
    }

    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Self {
        let settings = ApplySettings {
            namespace: fields.optional("namespace"),
            selector: fields.or_default("selector"),
            force_conflicts: fields.or_default("forceConflicts"),
        };
        let job = Self {
            common,
            settings,
            clusters: fields.or_default("clusters"),
            workloads: fields.or_default("workloads"),
            members: fields.or_default("members"),
            manifests: fields.optional("manifests").map(UnicodeText::into_string),
            uploads: fields.or_default("uploads"),
        };
        note_all(file, job.problems());
        job
    }

    pub(in crate::job) fn order(&self, index: usize) -> Option<ApplyOrder> {
        Some(ApplyOrder {
            uploads: self.uploads_of(index)?.to_vec(),
            settings: self.settings.clone(),
        })
    }

    fn uploads_of(&self, index: usize) -> Option<&[Transfer]> {
        let cluster = self.placement(index)?.cluster?;
        Some(self.uploads.get(&cluster)?)
    }

    /// Returns a cluster that the job has no objects for.
    fn cluster_without_objects(&self) -> Option<ClusterName> {
        if self.manifests.is_some() {
            return None;
        }
        self.agents()
            .into_iter()
            .find(|cluster| !self.uploads.contains_key(cluster))
    }
}

impl Sealed for Apply {}

impl JobSpec for Apply {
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
            targets_nodes: false,
            takes_node_lease: false,
            binds_to_manager: true,
            placement_varies: true,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Delivered,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();

        let mut titles = HashSet::new();
        for Target { title, .. } in self.targets(&BTreeMap::new()) {
            if !titles.insert(title.clone()) {
                let fix = format!("{title} is listed twice; remove one");
                problems.push(Problem::new("", fix));
            }
        }

        if let Some(cluster) = self.cluster_without_objects() {
            let message = format!("missing, and no manifests were uploaded for cluster {cluster}");
            problems.push(Problem::new("manifests", message));
        }
        problems.extend(self.objects().err());
        problems
    }

    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let target = |(cluster, managed): (ClusterName, Option<Managed>)| Target {
            title: managed.map_or_else(|| cluster.to_string(), |managed| managed.to_string()),
            site: (&cluster).into(),
            node: None,
        };
        self.destinations().into_iter().map(target).collect()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        // These positions follow the order of `destinations`.
        let managed_at = self.clusters.len();
        let workloads_at = managed_at + usize::from(self.common.managed.is_some());
        let members_at = workloads_at + self.workloads.len();

        retain_at(&mut self.clusters, 0, is_kept);
        self.common.managed.take_if(|_| !is_kept(managed_at));
        retain_at(&mut self.workloads, workloads_at, is_kept);
        retain_at(&mut self.members, members_at, is_kept);
    }

    fn placement(&self, index: usize) -> Option<Placement> {
        let (cluster, managed) = self.destinations().into_iter().nth(index)?;
        Some(Placement {
            runs_at_site: false,
            cluster: Some(cluster),
            managed,
        })
    }

    fn host(&self, _index: usize, _recorded: Option<&Route>) -> Option<Host> {
        None
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        None
    }

    fn cluster(&self) -> ClusterName {
        let named = self.common.cluster.as_ref().or(self.clusters.first());
        named.cloned().unwrap_or_default()
    }

    fn clusters(&self) -> BTreeSet<ClusterName> {
        self.agents()
    }

    fn uploads(&self, index: usize) -> Vec<(TransferId, u64)> {
        let uploads = self.uploads_of(index).unwrap_or_default().iter();
        uploads
            .map(|upload| (upload.transfer.clone(), upload.parts))
            .collect()
    }

    /// Each upload of the same objects gets a new id, and keeps its checksum.
    fn clear_generated_fields(&mut self) {
        for upload in self.uploads.values_mut().flatten() {
            upload.transfer = TransferId::of("");
        }
    }
}
