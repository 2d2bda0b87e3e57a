//! Jobs: what a user submits. Flags and files reach the same types.

mod again;
mod apply;
mod host_keys;
mod join;
mod leave;
mod logs;
mod monitor;
mod nodes;
mod preparation;
mod read;
mod render;
mod rollout;
mod rules;
mod target;

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use apply::{Apply, ApplySettings};
pub use host_keys::HostKeys;
pub use join::{CgroupDriver, Join, JoinSettings, Keadm, Kubeadm, Method};
pub use leave::{Leave, LeaveSettings, Member};
pub use logs::{Excerpt, LogHost, LogSource, Logs, LogsSettings, Means};
pub use monitor::{Monitor, Newcomer, Until};
pub use nodes::Nodes;
pub use preparation::Preparation;
pub use render::{Blank, Cloud, ExtraFile, Network, Openshift, Profile, Render, RenderSettings};
pub use rollout::Rollout;
use target::Roster;
pub use target::{Host, HostSettings, Reach, Target};

use crate::check::Waiver;
use crate::document::{self, Problem};
use crate::value::{
    ClusterName, IdempotencyKey, Managed, NodeName, Period, SiteName, TransferId, choice,
};

choice!(
    /// The version of the job format.
    ApiVersion, "a version of the job format" {
        /// The first version.
        V1 = "muster/v1",
    }
);

choice!(
    /// What a job does.
    Kind, "a kind of job" {
        /// Joins hosts to a cluster.
        Join = "Join",
        /// Takes nodes out of a cluster.
        Leave = "Leave",
        /// Follows machines that join by other means.
        Monitor = "Monitor",
        /// Makes machines' user-data.
        Render = "Render",
        /// Lists a cluster's nodes.
        Nodes = "Nodes",
        /// Creates or updates objects.
        Apply = "Apply",
        /// Collects logs.
        Logs = "Logs",
        /// Reads and pins hosts' SSH keys.
        HostKeys = "HostKeys",
    }
);

/// A job for Muster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub enum Job {
    /// Joins hosts over SSH and waits until their Nodes are Ready.
    Join(Join),
    /// Drains nodes, resets their hosts, and removes their Nodes and host records.
    Leave(Leave),
    /// Follows machines that join by other means.
    Monitor(Monitor),
    /// Makes machines' first-boot user-data, and stores each in a Secret named after its machine.
    Render(Box<Render>),
    /// Lists a cluster's nodes, with their capacity and use.
    Nodes(Nodes),
    /// Creates or updates objects in one or more clusters, by server-side apply.
    Apply(Apply),
    /// Collects the logs of hosts, or of all of a workload cluster.
    Logs(Logs),
    /// Reads hosts' SSH keys through their sites' agents, and pins them.
    HostKeys(HostKeys),
}

/// The fields that every kind of job has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Common {
    /// The version of this format.
    pub api_version: ApiVersion,
    /// The cluster's name, as its agents were started with. The default is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    /// The cluster to work on, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The UID of the cluster's kube-system namespace. The default is what the cluster's agents report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_uid: Option<String>,
    /// A repeated submission with this key gives the same job; one with another body is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<IdempotencyKey>,
    /// How long the whole job may take, with any wait for an agent. The default is 24h, and 90m for a Monitor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// How many targets are worked on at once. The default is 50, and 1 for a Leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<NonZeroU16>,
    /// Waves, limits and times.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Rollout,
    /// Runs the checks and gives the plan, but changes nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// The codes of checks that may fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waive: Vec<Waiver>,
    /// SSH credentials that the CLI has encrypted, each to its site's key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sealed_credentials: BTreeMap<SiteName, String>,
}

impl Default for Common {
    fn default() -> Self {
        Self {
            api_version: ApiVersion::V1,
            cluster: None,
            managed: None,
            cluster_uid: None,
            idempotency_key: None,
            timeout: None,
            concurrency: None,
            rollout: Rollout::default(),
            dry_run: false,
            waive: Vec::new(),
            sealed_credentials: BTreeMap::new(),
        }
    }
}

impl Common {
    fn default_site(&self) -> SiteName {
        (&self.cluster.clone().unwrap_or_default()).into()
    }
}

impl Job {
    /// Reads and checks a job in YAML or JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self, Vec<Problem>> {
        document::read(bytes)
    }

    /// The JSON Schema of a job file.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Job).to_value()
    }

    /// The job's kind.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Join(_) => Kind::Join,
            Self::Leave(_) => Kind::Leave,
            Self::Monitor(_) => Kind::Monitor,
            Self::Render(_) => Kind::Render,
            Self::Nodes(_) => Kind::Nodes,
            Self::Apply(_) => Kind::Apply,
            Self::Logs(_) => Kind::Logs,
            Self::HostKeys(_) => Kind::HostKeys,
        }
    }

    /// The fields that every kind has.
    pub fn common(&self) -> &Common {
        match self {
            Self::Join(join) => &join.common,
            Self::Leave(leave) => &leave.common,
            Self::Monitor(monitor) => &monitor.common,
            Self::Render(render) => &render.common,
            Self::Nodes(nodes) => &nodes.common,
            Self::Apply(apply) => &apply.common,
            Self::Logs(logs) => &logs.common,
            Self::HostKeys(scan) => &scan.common,
        }
    }

    /// The fields that every kind has, to change.
    pub fn common_mut(&mut self) -> &mut Common {
        match self {
            Self::Join(join) => &mut join.common,
            Self::Leave(leave) => &mut leave.common,
            Self::Monitor(monitor) => &mut monitor.common,
            Self::Render(render) => &mut render.common,
            Self::Nodes(nodes) => &mut nodes.common,
            Self::Apply(apply) => &mut apply.common,
            Self::Logs(logs) => &mut logs.common,
            Self::HostKeys(scan) => &mut scan.common,
        }
    }

    /// The cluster's name; of several, the one under which the job's events are published.
    pub fn cluster(&self) -> ClusterName {
        let listed = if let Self::Apply(apply) = self {
            apply.clusters.first()
        } else {
            None
        };
        self.common()
            .cluster
            .as_ref()
            .or(listed)
            .cloned()
            .unwrap_or_default()
    }

    /// The managed cluster that the job is pinned to. Apply and Logs are pinned to its manager: it may not be up.
    pub fn pinned_within(&self) -> Option<&Managed> {
        self.common()
            .managed
            .as_ref()
            .filter(|_| !matches!(self, Self::Apply(_) | Self::Logs(_)))
    }

    /// How long the whole job may take.
    pub fn timeout(&self) -> Period {
        self.common()
            .timeout
            .unwrap_or(Period::minutes(if self.kind() == Kind::Monitor {
                90
            } else {
                24 * 60
            }))
    }

    /// How many targets are worked on at once.
    pub fn concurrency(&self) -> usize {
        let default = match self {
            Self::Join(_)
            | Self::Render(_)
            | Self::Apply(_)
            | Self::Logs(_)
            | Self::HostKeys(_) => 50,
            // Nodes that drain together evict pods onto each other.
            Self::Leave(_) | Self::Nodes(_) => 1,
            Self::Monitor(monitor) => monitor.machines.len(),
        };
        self.common()
            .concurrency
            .map_or(default, |limit| limit.get().into())
    }

    /// Whether it trusts a host whose key is not known yet.
    pub fn accepts_new_host_keys(&self) -> bool {
        matches!(self, Self::Join(join) if join.settings.accept_new_host_keys)
            || matches!(self, Self::Leave(leave) if leave.settings.accept_new_host_keys)
            || matches!(self, Self::Logs(logs) if logs.settings.accept_new_host_keys)
    }

    /// What the job works on. A task's number is its target's position here.
    pub fn targets(&self) -> Vec<Target> {
        self.targets_with(&BTreeMap::new())
    }

    /// The same, given the sites that host records name for the cluster's nodes.
    pub fn targets_with(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        match self {
            Self::Join(join) => join.roster().targets(),
            Self::HostKeys(scan) => scan.roster().targets(),
            Self::Leave(leave) => leave.targets(recorded),
            Self::Monitor(monitor) => monitor.targets(),
            Self::Render(render) => render.targets(),
            Self::Nodes(nodes) => nodes.targets(),
            Self::Apply(apply) => apply.targets(),
            Self::Logs(logs) => logs.targets(),
        }
    }

    fn roster(&self) -> Option<Roster<'_>> {
        match self {
            Self::Join(join) => Some(join.roster()),
            Self::HostKeys(scan) => Some(scan.roster()),
            _ => None,
        }
    }

    /// The host that the target at this position logs in to, where the job alone settles it.
    pub fn host(&self, index: usize) -> Option<Host> {
        match (self, self.roster()) {
            (Self::Logs(logs), _) => logs.sources.get(index)?.host.host(),
            (_, roster) => Some(roster?.hosts.get(index)?.with_defaults(roster?.defaults)),
        }
    }

    /// The list of a job that may have a whole inventory.
    pub fn hosts_mut(&mut self) -> Option<&mut Vec<Host>> {
        match self {
            Self::Join(Join { hosts, .. }) | Self::HostKeys(HostKeys { hosts, .. }) => Some(hosts),
            _ => None,
        }
    }

    /// A hash of what the job asks for, which its layout, key and encryption don't change.
    pub fn digest(&self) -> String {
        let mut job = self.clone();
        job.common_mut().idempotency_key = None;
        job.common_mut().sealed_credentials.clear();
        match &mut job {
            Self::Apply(apply) => apply
                .uploads
                .values_mut()
                .flatten()
                .for_each(|upload| upload.transfer = TransferId::of("")),
            Self::Logs(logs) => logs.sources.clear(),
            _ => {}
        }
        crate::wire::sha256_hex(&crate::wire::json(&job))
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests;
