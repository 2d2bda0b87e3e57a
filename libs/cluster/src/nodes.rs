//! Reading Nodes, and the summary that Muster keeps of each.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, NodeCondition, NodeSpec, NodeStatus, Taint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{Api, ResourceExt};

use crate::request::request;
use crate::text::truncate;
use crate::{Cluster, Error, cordon, quantity};

/// The namespace of the Leases that kubelets renew.
pub const LEASE_NAMESPACE: &str = "kube-node-lease";

const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";

/// The resources in [`NodeDetail::capacity`], in order.
const RESOURCES: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];

// A Node writes its own status, so what is kept of that is bounded.
const MAX_CONDITIONS: usize = 32;
const MAX_CONDITION_TYPE_CHARS: usize = 128;
const MAX_VERSION_CHARS: usize = 64;
const MAX_ID_CHARS: usize = 64;
const MAX_REASON_CHARS: usize = 400;

/// What Muster keeps of a Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSummary {
    /// The Node's name.
    pub name: String,
    /// The Node's UID, which tells it from an earlier or later Node of the same name.
    pub uid: String,
    /// When the Node was created.
    pub created: Timestamp,
    /// The machine id that it reports; empty until it does.
    pub machine_id: String,
    /// Why it is not Ready; `None` when it is.
    pub not_ready: Option<String>,
    /// Its InternalIPs, then its ExternalIPs.
    pub addresses: Vec<IpAddr>,
    /// Whether it has the role label `control-plane` or `master`.
    pub is_control_plane: bool,
    /// Whether it has KubeEdge's role label, `edge`.
    pub is_edge: bool,
    /// The parts that only lists and stats need.
    pub detail: Arc<NodeDetail>,
}

/// The rest of a Node, without what changes at every heartbeat.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NodeDetail {
    /// The Node's labels.
    pub labels: BTreeMap<String, String>,
    /// The status of each condition, by type; `None` for Unknown.
    pub conditions: BTreeMap<String, Option<bool>>,
    /// Its taints, each as `KEY=VALUE:EFFECT`.
    pub taints: Vec<String>,
    /// Whether it has the taint `node.kubernetes.io/unreachable`.
    pub is_unreachable: bool,
    /// Whether it is cordoned.
    pub is_unschedulable: bool,
    /// The owner of its cordon, while that is one that [`Cluster::cordon_as`] made.
    pub cordon_owner: Option<String>,
    /// Whether it has been deleted, and only its finalizers keep it.
    pub is_being_deleted: bool,
    /// The finalizers that must be removed before it can be deleted.
    pub finalizers: Vec<String>,
    /// The version of its kubelet.
    pub kubelet_version: String,
    /// The boot ID of its host.
    pub boot_id: String,
    /// The port on which its kubelet listens.
    pub kubelet_port: Option<u16>,
    /// Its cores, bytes of memory, pods and bytes of disk, in that order.
    pub capacity: [Option<f64>; 4],
    /// The part of [`NodeDetail::capacity`] that is not reserved.
    pub allocatable: [Option<f64>; 4],
}

impl Cluster {
    /// Reads one Node from the API server, with no cache in between.
    pub async fn node(&self, name: &str) -> Result<Option<NodeSummary>, Error> {
        let api = Api::<Node>::all(self.client());
        let node = request(format!("read the Node {name}"), api.get_opt(name)).await?;
        Ok(node.map(NodeSummary::from))
    }

    /// Returns when a Node's kubelet last renewed its Lease, by the clock of the kubelet's host.
    pub async fn lease_renewal(&self, node: &str) -> Result<Option<Timestamp>, Error> {
        let api = Api::<Lease>::namespaced(self.client(), LEASE_NAMESPACE);
        let lease = request(format!("read the Lease of {node}"), api.get_opt(node)).await?;
        Ok(lease.and_then(|lease| Some(lease.spec?.renew_time?.0)))
    }
}

impl From<Node> for NodeSummary {
    fn from(node: Node) -> Self {
        let name = node.name_any();
        let is_control_plane = has_role(&node, "control-plane") || has_role(&node, "master");
        let is_edge = has_role(&node, "edge");
        let detail = Arc::new(NodeDetail::from(&node));

        let metadata = node.metadata;
        let status = node.status.unwrap_or_default();
        let not_ready = match metadata.deletion_timestamp {
            Some(_) => Some("it is being deleted".to_owned()),
            None => why_not_ready(conditions(&status)),
        };

        Self {
            name,
            uid: metadata.uid.unwrap_or_default(),
            created: metadata
                .creation_timestamp
                .map(|time| time.0)
                .unwrap_or_default(),
            not_ready,
            addresses: ip_addresses(&status),
            machine_id: status
                .node_info
                .map(|info| info.machine_id)
                .unwrap_or_default(),
            is_control_plane,
            is_edge,
            detail,
        }
    }
}

impl From<&Node> for NodeDetail {
    fn from(node: &Node) -> Self {
        let empty_spec = NodeSpec::default();
        let spec = node.spec.as_ref().unwrap_or(&empty_spec);
        let empty_status = NodeStatus::default();
        let status = node.status.as_ref().unwrap_or(&empty_status);

        let taints = spec.taints.as_deref().unwrap_or_default();
        let info = status.node_info.as_ref();
        let version = info.map_or("", |info| &info.kubelet_version);
        let boot_id = info.map_or("", |info| &info.boot_id);

        Self {
            labels: node.labels().clone(),
            conditions: condition_statuses(conditions(status)),
            taints: taints.iter().map(taint_text).collect(),
            is_unreachable: taints.iter().any(|taint| taint.key == UNREACHABLE_TAINT),
            is_unschedulable: spec.unschedulable.unwrap_or_default(),
            cordon_owner: cordon::owner(node).map(str::to_owned),
            is_being_deleted: node.metadata.deletion_timestamp.is_some(),
            finalizers: node.finalizers().to_vec(),
            kubelet_version: truncate(version, MAX_VERSION_CHARS),
            boot_id: truncate(boot_id, MAX_ID_CHARS),
            kubelet_port: kubelet_port(status),
            capacity: amounts(status.capacity.as_ref()),
            allocatable: amounts(status.allocatable.as_ref()),
        }
    }
}

fn taint_text(taint: &Taint) -> String {
    let value = taint.value.as_deref().unwrap_or_default();
    format!("{}={value}:{}", taint.key, taint.effect)
}

fn has_role(node: &Node, role: &str) -> bool {
    let label = format!("node-role.kubernetes.io/{role}");
    node.labels().contains_key(&label)
}

fn conditions(status: &NodeStatus) -> &[NodeCondition] {
    status.conditions.as_deref().unwrap_or_default()
}

fn condition_statuses(conditions: &[NodeCondition]) -> BTreeMap<String, Option<bool>> {
    let mut statuses = BTreeMap::new();
    for condition in conditions.iter().take(MAX_CONDITIONS) {
        let status = match condition.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        };
        statuses.insert(truncate(&condition.type_, MAX_CONDITION_TYPE_CHARS), status);
    }
    statuses
}

fn ip_addresses(status: &NodeStatus) -> Vec<IpAddr> {
    let mut ips = Vec::new();
    for address_type in ["InternalIP", "ExternalIP"] {
        for address in status.addresses.iter().flatten() {
            if address.type_ == address_type
                && let Ok(ip) = address.address.parse::<IpAddr>()
            {
                ips.push(ip.to_canonical());
            }
        }
    }
    ips
}

fn kubelet_port(status: &NodeStatus) -> Option<u16> {
    let endpoint = status
        .daemon_endpoints
        .as_ref()?
        .kubelet_endpoint
        .as_ref()?;
    u16::try_from(endpoint.port).ok().filter(|port| *port != 0)
}

/// Returns the amount of each of [`RESOURCES`]. One that is malformed or negative is unknown.
fn amounts(quantities: Option<&BTreeMap<String, Quantity>>) -> [Option<f64>; 4] {
    RESOURCES.map(|resource| {
        let Quantity(text) = quantities?.get(resource)?;
        quantity::parse(text).filter(|amount| *amount >= 0.0)
    })
}

/// Returns the Ready condition's message, followed by the other conditions that may explain it.
fn why_not_ready(conditions: &[NodeCondition]) -> Option<String> {
    let ready = conditions
        .iter()
        .find(|condition| condition.type_ == "Ready");
    let cause = match ready {
        Some(ready) if ready.status == "True" => return None,
        Some(ready) => ready
            .message
            .as_ref()
            .or(ready.reason.as_ref())
            .unwrap_or(&ready.status),
        None => "it has not reported its status",
    };

    let mut parts = vec![cause];
    for condition in conditions {
        let is_problem =
            condition.type_.ends_with("Pressure") || condition.type_ == "NetworkUnavailable";
        if is_problem && condition.status == "True" {
            parts.push(&condition.type_);
        }
    }
    Some(truncate(&parts.join("; "), MAX_REASON_CHARS))
}
