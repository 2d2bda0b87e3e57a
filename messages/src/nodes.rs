//! The list of a cluster's nodes, and the arithmetic of its figures.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::sample::{Facts, Reading, Reason, Resources, Trouble, Usage, Via};
use crate::value::{ClusterName, Managed, Period, Selector};

/// A request for a cluster's nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodesRequest {
    /// The cluster's name. The default is `default`.
    pub cluster: ClusterName,
    /// The cluster that is meant, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// Which nodes.
    pub selector: Selector,
    /// How long kubelets have to answer, all together.
    pub timeout: Option<Period>,
    /// The `next` of the reply before, to go on from there.
    pub from: Option<String>,
}

impl NodesRequest {
    /// An agent must answer before the coordinator gives up on it.
    pub const LONGEST: Period = Period::seconds(20);
}

impl Read for NodesRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (cluster, selector) = (fields.or_default("cluster"), fields.or_default("selector"));
            let timeout = fields.optional("timeout");
            if timeout > Some(Self::LONGEST) {
                field.note(crate::document::Problem::new(
                    "timeout",
                    format!("use at most {}", Self::LONGEST),
                ));
            }
            Some(Self {
                cluster,
                managed: Managed::read(fields),
                selector,
                timeout,
                from: fields.optional("from"),
            })
        })
    }
}

/// A cluster's nodes, by name. `None` is unknown, and `warnings` says why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeList {
    /// The cluster.
    pub cluster: ClusterName,
    /// Whether kURL installed it.
    pub kurl_enabled: Option<bool>,
    /// Whether kURL set it up for high availability.
    pub ha: Option<bool>,
    /// What could not be read.
    pub warnings: Vec<String>,
    /// As many as fit one message.
    pub nodes: Vec<NodeStatus>,
    /// Set when there are more: send it as `from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// One node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// Whether the control plane hears from it.
    pub connected: bool,
    /// Whether it is Ready.
    pub ready: bool,
    /// Whether it is a control-plane node.
    pub primary: bool,
    /// Whether it is not cordoned.
    pub schedulable: bool,
    /// Whether it is cordoned and gone, and the control plane does not depend on it.
    pub can_delete: bool,
    /// Its kubelet's version.
    pub kubelet_version: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its conditions; `None` for Unknown.
    pub conditions: BTreeMap<String, Option<bool>>,
    /// Its resources.
    #[serde(flatten)]
    pub figures: Resources<Figure>,
    /// The route by which its kubelet was last tried.
    pub via: Option<Via>,
    /// When that was.
    pub read: Option<Timestamp>,
}

/// One resource of one node. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// What the node has.
    pub capacity: Option<f64>,
    /// What pods may use.
    pub allocatable: Option<f64>,
    /// What is in use.
    pub used: Option<f64>,
    /// Allocatable less used; for the disk, what can be written. Never below zero.
    pub available: Option<f64>,
    /// The same of the whole capacity.
    pub free: Option<f64>,
    /// Why `used` is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<Trouble>,
}

impl Figure {
    fn new(capacity: Option<f64>, allocatable: Option<f64>, used: Result<f64, Trouble>) -> Self {
        let (used, unknown) = (used.as_ref().ok().copied(), used.err());
        let rest = |total: Option<f64>| Some((total? - used?).max(0.0));
        Self {
            capacity,
            allocatable,
            used,
            available: rest(allocatable),
            free: rest(capacity),
            unknown,
        }
    }
}

impl Resources<Figure> {
    /// Puts together what the API server and the kubelet say.
    pub fn of(facts: Option<&Facts>, reading: Option<&Reading>) -> Self {
        /// A rate over a short time can overshoot.
        const PLAUSIBLE: f64 = 1.5;
        let (unknown, unread) = (Facts::default(), trouble(Reason::Unread));
        let Facts {
            capacity,
            allocatable,
            pods,
            ..
        } = facts.unwrap_or(&unknown);
        let usage = reading.map_or(Err(&unread), |reading| reading.outcome.as_ref());
        let used = |pick: fn(&Usage) -> Result<f64, Reason>, limit: Option<f64>| match pick(
            usage.map_err(Trouble::clone)?,
        )
        .map_err(trouble)?
        {
            used if limit.is_some_and(|limit| limit > 0.0 && used > limit * PLAUSIBLE) => {
                Err(trouble(Reason::Impossible))
            }
            used => Ok(used),
        };
        // A pod takes its place once it is bound, but a static one may be known only to its kubelet.
        let pods = match (pods.map(f64::from), used(|usage| usage.used.pods, None)) {
            (Some(bound), running) => Ok(bound.max(running.unwrap_or_default())),
            (None, running) => running,
        };
        let usage = usage.ok();
        let mut memory = Figure::new(
            capacity.memory,
            allocatable.memory,
            used(|usage| usage.used.memory, capacity.memory),
        );
        memory.free = memory
            .used
            .and(usage.and_then(|usage| usage.memory_free))
            .or(memory.free);
        let disk_capacity = usage
            .and_then(|usage| usage.disk_capacity)
            .or(capacity.disk);
        let mut disk = Figure::new(
            disk_capacity,
            allocatable.disk,
            used(|usage| usage.used.disk, None),
        );
        disk.free = disk.used.and(usage.and_then(|usage| usage.disk_free));
        disk.available = disk.free;
        Self {
            cpu: Figure::new(
                capacity.cpu,
                allocatable.cpu,
                used(|usage| usage.used.cpu, capacity.cpu),
            ),
            pods: Figure::new(capacity.pods, allocatable.pods, pods),
            memory,
            disk,
        }
    }

    /// Each with its name.
    pub fn named(&self) -> [(&'static str, &Figure); 4] {
        [
            ("cpu", &self.cpu),
            ("memory", &self.memory),
            ("pods", &self.pods),
            ("disk", &self.disk),
        ]
    }
}

fn trouble(reason: Reason) -> Trouble {
    let message = match reason {
        Reason::Unread => "no agent has read this kubelet",
        Reason::Missing => "the kubelet's summary lacks it",
        Reason::Stale => "the kubelet has stopped updating it",
        _ => "the kubelet's figure can't be true",
    };
    Trouble {
        reason,
        message: message.to_owned(),
    }
}
