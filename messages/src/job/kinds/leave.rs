//! The `Leave` job: takes nodes out of a cluster.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem};
use crate::failure::{Code, Failure};
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_TIMEOUT};
use crate::job::is_default;
use crate::job::node_target::{NodeTarget, NodeTargets};
use crate::job::rules::{note_all, positions_of, read_targets, retain_at};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, Target};
use crate::value::ssh_access::SshAccess;
use crate::value::{NodeName, Period, SiteName};

pub(super) const EXAMPLE: &str = "nodes: [{name: till-1, address: 192.0.2.1}]";

/// Going on after a blocked drain would cordon every node, and leave no room for the blocked pods.
const HALTS_ON: &[Code] = &[Code::DRAIN_BLOCKED];

/// Drains nodes, resets their hosts, and removes their Nodes and host records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Leave {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How the nodes leave.
    #[serde(flatten)]
    pub settings: LeaveSettings,
    /// Settings for every node that lacks its own. They come before those in its host record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: SshAccess,
    /// The nodes to take out.
    #[schemars(length(min = 1))]
    pub nodes: Vec<NodeTarget>,
}

/// How the nodes of a job leave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaveSettings {
    /// The hosts are dead or gone: they are not contacted, and so not reset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreachable: bool,
    /// How long a node's pods have to go. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain_timeout: Option<Period>,
    /// Trusts a host whose key is not known yet. A changed key is still refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
}

impl LeaveSettings {
    /// Returns how long the drain of one node may take.
    pub fn drain_timeout(&self) -> Period {
        self.drain_timeout.unwrap_or(Period::minutes(5))
    }
}

/// What an agent needs to take one node out of its cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaveOrder {
    /// The node, with the job's defaults filled in.
    pub member: NodeTarget,
    /// How it leaves.
    pub settings: LeaveSettings,
    /// When the job was accepted. A Node that is newer is not removed.
    pub since: Timestamp,
}

impl LeaveOrder {
    /// Returns the failure for a node that took the name after the job was accepted.
    pub fn replaced(name: &str) -> Failure {
        Failure::new(
            Code::NODE_REPLACED,
            format!("{name} joined after this job was submitted"),
            "to remove the new node too, submit a new job",
        )
    }
}

impl Leave {
    /// Returns the node at `index`, with the job's defaults filled in.
    pub fn member(&self, index: usize) -> Option<NodeTarget> {
        self.node_targets().get(index)
    }

    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Self> {
        let settings = LeaveSettings {
            unreachable: fields.or_default("unreachable"),
            drain_timeout: fields.optional("drainTimeout"),
            accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
        };
        let defaults = fields.or_default("defaults");
        let nodes = read_targets(file, fields, "nodes")?;

        let job = Self {
            common,
            settings,
            defaults,
            nodes: nodes.items,
        };
        note_all(file, job.node_targets().problems(&nodes.positions));
        Some(job)
    }

    pub(in crate::job) fn order(&self, index: usize, accepted: Timestamp) -> Option<LeaveOrder> {
        Some(LeaveOrder {
            member: self.node_targets().get(index)?,
            settings: self.settings.clone(),
            since: accepted,
        })
    }

    fn node_targets(&self) -> NodeTargets<'_> {
        NodeTargets {
            common: &self.common,
            defaults: &self.defaults,
            nodes: &self.nodes,
        }
    }
}

impl Sealed for Leave {}

impl JobSpec for Leave {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }

    fn policy(&self) -> Policy {
        Policy {
            // Nodes that drain at the same time evict pods onto each other.
            concurrency: 1,
            timeout: DEFAULT_TIMEOUT,
            has_rollout: true,
            targets_nodes: true,
            takes_node_lease: true,
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: HALTS_ON,
            first_step: Step::Check,
            completion: Completion::Left,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.node_targets().problems(&positions_of(&self.nodes))
    }

    fn targets(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        self.node_targets().targets(recorded)
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.nodes, 0, is_kept);
    }

    fn placement(&self, _index: usize) -> Option<Placement> {
        if self.settings.unreachable {
            // A dead host may have taken its site's agent with it.
            return Some(Placement::cluster_only(&self.common));
        }
        Some(Placement::site_and_cluster(&self.common))
    }

    fn host(&self, index: usize, recorded: Option<&Route>) -> Option<Host> {
        self.node_targets().get(index)?.host(recorded, None)
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        let mut host_keys = Vec::new();
        if !self.settings.unreachable {
            let keys = self.nodes.iter_mut().map(|node| &mut node.host_key);
            host_keys.extend(keys.enumerate());
        }
        Some(SshSettings {
            defaults: &mut self.defaults,
            accept_new_host_keys: &mut self.settings.accept_new_host_keys,
            host_keys,
        })
    }

    fn accepts_new_host_keys(&self) -> bool {
        self.settings.accept_new_host_keys
    }
}
