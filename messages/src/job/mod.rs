//! Jobs: what a user submits, as flags or as a file.
//!
//! Each kind of job has one module in `kinds`, with its fields, its reader, its rules and the order
//! that its agents get. Other crates ask a job through [`JobSpec`], and do not match on its kind.

mod agent_job;
mod common;
mod edgecore;
mod feature;
mod join_settings;
mod kinds;
mod kubeadm_checks;
mod maintenance;
mod node_target;
mod preparation;
mod rollout;
mod rules;
mod secret_settings;
mod spec;
pub(crate) mod step;
pub(crate) mod target;
pub(crate) mod watch_order;
pub(crate) mod work;

use std::collections::{BTreeMap, BTreeSet};

use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::Value;

pub use self::agent_job::{AgentChange, AgentJob, AgentOrder, AgentTarget};
pub use self::common::{ApiVersion, Common};
pub use self::feature::Feature;
pub use self::join_settings::{CgroupDriver, JoinSettings, Keadm, Kubeadm};
pub use self::kinds::*;
pub use self::maintenance::{Maintenance, MaintenanceOrder, MaintenanceSettings};
pub use self::node_target::NodeTarget;
pub use self::preparation::Preparation;
pub use self::rollout::Rollout;
pub use self::secret_settings::SecretSettings;
pub use self::spec::{Completion, Disruption, JobSpec, Placement, Policy, SshSettings};
pub use self::target::{Host, HostSettings, Target};
pub use crate::compat::job::*;
use crate::document::{self, Field, Problem, Read};
use crate::value::ids::QueueScope;
pub use crate::value::method::Method;
pub use crate::value::ssh_access::SshAccess;
use crate::value::{ClusterName, Managed, NodeName, Period, SiteName};
use crate::wire;

impl Job {
    /// Reads and checks a job in YAML or JSON. The error lists every problem.
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Problem>> {
        document::read(bytes)
    }

    /// Returns the JSON Schema of a job file.
    pub fn schema() -> Value {
        let mut schema = schemars::schema_for!(Job);
        RecursiveTransform(unwrap_description).transform(&mut schema);
        schema.to_value()
    }

    /// Returns a small job of this kind that can be scheduled as it is, for tests and examples.
    ///
    /// Returns `None` for a kind that this build does not know.
    pub fn example(kind: &JobKind) -> Option<Self> {
        let file = format!("apiVersion: muster/v1\nkind: {kind}\n{}", kind.example()?);
        Some(Self::parse(file.as_bytes()).expect("each kind's example is valid"))
    }

    /// Returns the fields that every kind has.
    pub fn common(&self) -> &Common {
        self.spec().common()
    }

    /// Returns the fields that every kind has, to change them.
    pub fn common_mut(&mut self) -> &mut Common {
        self.spec_mut().common_mut()
    }

    /// Returns the conflicts between the job's fields. [`Job::parse`] has checked these already.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.common_problems();
        problems.extend(self.spec().problems());
        problems
    }

    /// Returns the name of the cluster under which the job's events are published.
    pub fn cluster(&self) -> ClusterName {
        self.spec().cluster()
    }

    /// Returns the managed cluster whose UID the job is bound to.
    ///
    /// Returns `None` if the job is bound to the cluster that its agents run for.
    pub fn bound_managed_cluster(&self) -> Option<&Managed> {
        if self.spec().policy().binds_to_manager {
            return None;
        }
        self.common().managed.as_ref()
    }

    /// Returns how long the whole job may take.
    pub fn timeout(&self) -> Period {
        self.common()
            .timeout
            .unwrap_or_else(|| self.spec().policy().timeout)
    }

    /// Returns how many targets are worked on at once.
    pub fn concurrency(&self) -> usize {
        match self.common().concurrency {
            Some(limit) => limit.get().into(),
            None => self.spec().policy().concurrency,
        }
    }

    /// Returns whether the job trusts a host whose SSH key is not known yet.
    pub fn accepts_new_host_keys(&self) -> bool {
        self.spec().accepts_new_host_keys()
    }

    /// Returns what the job works on, one target for each task.
    pub fn targets(&self) -> Vec<Target> {
        self.targets_with(&BTreeMap::new())
    }

    /// Returns the targets, given the site that each node's host record names.
    pub fn targets_with(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        self.spec().targets(recorded)
    }

    /// Returns the host of the target at `index`, if it does not depend on a host record.
    pub fn host(&self, index: usize) -> Option<Host> {
        if self.spec().policy().targets_nodes {
            return None;
        }
        self.spec().host(index, None)
    }

    /// Returns the host list of a job that may hold a whole inventory.
    pub fn hosts_mut(&mut self) -> Option<&mut Vec<Host>> {
        self.spec_mut().inventory_mut()
    }

    /// Returns what every agent that takes part in the job must support.
    ///
    /// An agent that lacks one of these would fail to read the task, or would ignore a setting.
    pub fn required_features(&self) -> BTreeSet<Feature> {
        let mut features = BTreeSet::from([Feature::for_kind(&self.job_kind())]);
        features.extend(self.common().waive.iter().filter_map(Feature::for_waiver));
        features.extend(self.spec().newer_settings());
        features
    }

    /// Returns a new job that starts at once, for the targets whose positions `is_kept` accepts.
    pub fn for_retry(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let mut job = self.clone();
        job.spec_mut().retain(&is_kept);

        let common = job.common_mut();
        common.idempotency_key = None;
        common.rollout.start_at = None;
        common.rollout.deadline = None;
        job
    }

    /// Returns a hash of what the job asks for.
    ///
    /// The file's layout, the idempotency key and encrypted values do not change the hash.
    pub fn digest(&self) -> String {
        let mut job = self.clone();
        job.common_mut().idempotency_key = None;
        job.common_mut().sealed_credentials.clear();
        job.spec_mut().clear_generated_fields();
        wire::sha256_hex(&wire::json(&job))
    }

    /// Returns the problems that a job of any kind can have.
    fn common_problems(&self) -> Vec<Problem> {
        let spec = self.spec();
        let common = spec.common();
        let mut problems = Vec::new();

        if common.has_malformed_cluster_uid() {
            let fix = "set this to the UID of the namespace kube-system, or remove it";
            problems.push(Problem::new("clusterUid", fix));
        }
        if !spec.policy().has_rollout && !is_default(&common.rollout) {
            let fix = format!("a {} job has no rollout; remove this", self.job_kind());
            problems.push(Problem::new("rollout", fix));
        }
        if common.timeout.is_some() && common.rollout.deadline.is_some() {
            problems.push(Problem::new(
                "timeout",
                "set either a timeout or a deadline, not both",
            ));
        }

        problems.extend(common.rollout.problems());
        if let Some(disruption) = spec.disruption() {
            problems.extend(disruption.problems(common.rollout.window));
        }
        problems
    }
}

impl Read for Job {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let common = Common::read_from(fields);
            let Some(kind) = fields.required::<JobKind>("kind") else {
                fields.skip_rest();
                return None;
            };

            let job = kind.read_job(&field, fields, common)?;
            rules::note_all(&field, job.common_problems());
            Some(job)
        })
    }
}

impl QueueScope {
    /// Returns the private scope of one embedded job. The same job always gets the same scope.
    pub fn private(job: &Job) -> Self {
        Self(job.digest()[..16].to_owned())
    }
}

/// Joins the lines of a description, which are wrapped in the doc comment that it comes from.
fn unwrap_description(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests;
