//! The list of a cluster's nodes, and the calculation of their resource figures.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sample::{Facts, Reading, Reason, Resources, Trouble, Usage, Via};
use crate::document::{Field, Problem, Read};
use crate::value::{ClusterName, Managed, Period, Selector, SiteName};

/// A request for a cluster's nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodesRequest {
    /// The cluster's name. The default is `default`.
    pub cluster: ClusterName,
    /// The cluster to list, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// Selects the nodes by their labels.
    pub selector: Selector,
    /// How long kubelets have to answer, all together.
    pub timeout: Option<Period>,
    /// The `next` of the previous reply.
    ///
    /// It is a Node's name, so any of the cluster's agents can give the next page.
    pub from: Option<String>,
}

impl NodesRequest {
    /// The longest `timeout`. The agent must answer before the coordinator's own timeout.
    pub const LONGEST: Period = Period::seconds(20);
}

impl Read for NodesRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let cluster = fields.or_default("cluster");
            let selector = fields.or_default("selector");
            let timeout = fields.optional("timeout");
            if timeout > Some(Self::LONGEST) {
                let fix = format!("use at most {}", Self::LONGEST);
                field.note(Problem::new("timeout", fix));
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

/// A page of a cluster's nodes, sorted by name. `None` means unknown, and `warnings` says why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeList<N = NodeStatus> {
    /// The name of the cluster.
    pub cluster: ClusterName,
    /// Whether kURL installed it.
    pub kurl_enabled: Option<bool>,
    /// Whether kURL set it up for high availability.
    pub ha: Option<bool>,
    /// What could not be read.
    pub warnings: Vec<String>,
    /// As many nodes as fit one message.
    pub nodes: Vec<N>,
    /// The `from` of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl<N> NodeList<N> {
    /// Returns the same list with each node converted.
    pub fn map<M>(self, convert: impl FnMut(N) -> M) -> NodeList<M> {
        NodeList {
            cluster: self.cluster,
            kurl_enabled: self.kurl_enabled,
            ha: self.ha,
            warnings: self.warnings,
            nodes: self.nodes.into_iter().map(convert).collect(),
            next: self.next,
        }
    }
}

/// A node in the reply to the request `nodes`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedNode {
    /// What the cluster agent reports.
    #[serde(flatten)]
    pub status: NodeStatus,
    /// The node's site, if Muster manages the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// Whether its site's agent has measured it. Its `via` is then [`Via::Node`].
    #[serde(
        default,
        rename = "viaSite",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub via_site: bool,
}

impl ListedNode {
    /// Adds a site to a node's status.
    pub fn new(status: NodeStatus, site: Option<SiteName>) -> Self {
        Self {
            status,
            site,
            via_site: false,
        }
    }
}

/// The status and resources of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    /// The Node's name.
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
    /// When its kubelet was last tried.
    pub read: Option<Timestamp>,
}

/// The figures for one resource of one node. `None` means unknown.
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
    /// Capacity less used. Never below zero.
    pub free: Option<f64>,
    /// Why `used` is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<Trouble>,
}

impl Figure {
    fn new(capacity: Option<f64>, allocatable: Option<f64>, used: Result<f64, Trouble>) -> Self {
        let (used, unknown) = match used {
            Ok(used) => (Some(used), None),
            Err(trouble) => (None, Some(trouble)),
        };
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
    /// Calculates a node's figures from what the API server and the kubelet report.
    pub fn of(facts: Option<&Facts>, reading: Option<&Reading>) -> Self {
        let no_facts = Facts::default();
        let facts = facts.unwrap_or(&no_facts);
        let unread = trouble(Reason::Unread);
        let usage = reading.map_or(Err(&unread), |reading| reading.outcome.as_ref());

        Self {
            cpu: cpu(facts, usage),
            memory: memory(facts, usage),
            pods: pods(facts, usage),
            disk: disk(facts, usage),
        }
    }

    /// Returns each resource with its name.
    pub fn named(&self) -> [(&'static str, &Figure); 4] {
        [
            ("cpu", &self.cpu),
            ("memory", &self.memory),
            ("pods", &self.pods),
            ("disk", &self.disk),
        ]
    }
}

/// What a kubelet has reported, or why it has not.
type Reported<'a> = Result<&'a Usage, &'a Trouble>;

fn cpu(facts: &Facts, usage: Reported<'_>) -> Figure {
    let capacity = facts.capacity.cpu;
    let used = used(usage, |used| used.cpu).and_then(|used| plausible(used, capacity));
    Figure::new(capacity, facts.allocatable.cpu, used)
}

fn memory(facts: &Facts, usage: Reported<'_>) -> Figure {
    let capacity = facts.capacity.memory;
    let used = used(usage, |used| used.memory).and_then(|used| plausible(used, capacity));

    let mut figure = Figure::new(capacity, facts.allocatable.memory, used);
    if let (Some(_), Ok(usage)) = (figure.used, usage) {
        figure.free = usage.memory_free.or(figure.free);
    }
    figure
}

fn pods(facts: &Facts, usage: Reported<'_>) -> Figure {
    let running = used(usage, |used| used.pods);
    // A pod counts once it is bound to the Node, but only the kubelet may know of a static pod.
    let used = match facts.pods {
        Some(bound) => Ok(f64::from(bound).max(running.unwrap_or_default())),
        None => running,
    };
    Figure::new(facts.capacity.pods, facts.allocatable.pods, used)
}

fn disk(facts: &Facts, usage: Reported<'_>) -> Figure {
    let reported_capacity = usage.ok().and_then(|usage| usage.disk_capacity);
    let capacity = reported_capacity.or(facts.capacity.disk);
    let used = used(usage, |used| used.disk);

    // A file system reserves blocks, so its free space is not its capacity less what is used.
    let free = match (&used, usage) {
        (Ok(_), Ok(usage)) => usage.disk_free,
        _ => None,
    };
    Figure {
        available: free,
        free,
        ..Figure::new(capacity, facts.allocatable.disk, used)
    }
}

/// One resource's usage, or why the kubelet gave none.
type Measured = Result<f64, Reason>;

/// Returns the usage of the resource that `pick` selects.
fn used(usage: Reported<'_>, pick: fn(&Resources<Measured>) -> Measured) -> Result<f64, Trouble> {
    let usage = usage.map_err(Trouble::clone)?;
    pick(&usage.used).map_err(trouble)
}

/// Refuses a usage that is far above the capacity. A rate over a short time can be a little above.
fn plausible(used: f64, capacity: Option<f64>) -> Result<f64, Trouble> {
    const TOLERANCE: f64 = 1.5;

    if capacity.is_some_and(|capacity| capacity > 0.0 && used > capacity * TOLERANCE) {
        return Err(trouble(Reason::Impossible));
    }
    Ok(used)
}

fn trouble(reason: Reason) -> Trouble {
    let message = match reason {
        Reason::Unread => "no agent has read this kubelet",
        Reason::Missing => "the kubelet does not report it",
        Reason::Stale => "the kubelet has stopped updating it",
        _ => "the kubelet reports an impossible value",
    };
    Trouble {
        reason,
        message: message.to_owned(),
    }
}
