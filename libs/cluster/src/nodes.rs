//! Nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{Api, ResourceExt};

use crate::Cluster;
use crate::error::{Error, request};

/// What Muster keeps of a Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSummary {
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// When it was made.
    pub created: Timestamp,
    /// The machine id that it reports; empty until it does.
    pub machine_id: String,
    /// Why it is not Ready; `None` when it is.
    pub not_ready: Option<String>,
    /// Its InternalIPs, then its ExternalIPs.
    pub addresses: Vec<IpAddr>,
    /// Whether it has a control plane's label.
    pub is_control_plane: bool,
    /// Whether it has KubeEdge's label.
    pub is_edge: bool,
    /// What only lists and stats need.
    pub detail: Arc<NodeDetail>,
}

/// The rest of a Node, without what changes at every heartbeat.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NodeDetail {
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// By type; `None` for Unknown.
    pub conditions: BTreeMap<String, Option<bool>>,
    /// Whether it has the taint for that.
    pub is_unreachable: bool,
    /// Whether it is cordoned.
    pub is_unschedulable: bool,
    /// Its kubelet's version.
    pub kubelet_version: String,
    /// Its kubelet's port.
    pub kubelet_port: Option<u16>,
    /// Cores, bytes of memory, pods and bytes of disk.
    pub capacity: [Option<f64>; 4],
    /// The same, less what is reserved.
    pub allocatable: [Option<f64>; 4],
}

impl From<&Node> for NodeDetail {
    fn from(node: &Node) -> Self {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let amounts = |all: Option<&BTreeMap<String, Quantity>>| {
            let amount =
                |name| crate::quantity::parse(&all?.get(name)?.0).filter(|amount| *amount >= 0.0);
            ["cpu", "memory", "pods", "ephemeral-storage"].map(amount)
        };
        let truth = |status: &str| {
            ["True", "False"]
                .contains(&status)
                .then(|| status == "True")
        };
        let conditions = status
            .and_then(|status| status.conditions.as_ref())
            .into_iter()
            .flatten();
        let mut taints = spec
            .and_then(|spec| spec.taints.as_ref())
            .into_iter()
            .flatten();
        let port = status.and_then(|status| {
            Some(
                status
                    .daemon_endpoints
                    .as_ref()?
                    .kubelet_endpoint
                    .as_ref()?
                    .port,
            )
        });
        let version = status
            .and_then(|status| status.node_info.as_ref())
            .map(|info| info.kubelet_version.chars().take(64));
        Self {
            labels: node.labels().clone(),
            conditions: conditions
                .take(32)
                .map(|one| (one.type_.chars().take(128).collect(), truth(&one.status)))
                .collect(),
            is_unreachable: taints.any(|taint| taint.key == "node.kubernetes.io/unreachable"),
            is_unschedulable: spec.and_then(|spec| spec.unschedulable).unwrap_or_default(),
            kubelet_version: version.into_iter().flatten().collect(),
            kubelet_port: port
                .and_then(|port| u16::try_from(port).ok())
                .filter(|port| *port != 0),
            capacity: amounts(status.and_then(|status| status.capacity.as_ref())),
            allocatable: amounts(status.and_then(|status| status.allocatable.as_ref())),
        }
    }
}

impl From<Node> for NodeSummary {
    fn from(node: Node) -> Self {
        let has_role = |role: &str| {
            node.labels()
                .contains_key(&format!("node-role.kubernetes.io/{role}"))
        };
        let (is_control_plane, is_edge) = (
            has_role("control-plane") || has_role("master"),
            has_role("edge"),
        );
        let detail = Arc::new((&node).into());
        let (name, metadata, status) = (
            node.name_any(),
            node.metadata,
            node.status.unwrap_or_default(),
        );
        let of_type = |kind| {
            status
                .addresses
                .iter()
                .flatten()
                .filter(move |address| address.type_ == kind)
        };
        let addresses = of_type("InternalIP")
            .chain(of_type("ExternalIP"))
            .filter_map(|ip| ip.address.parse().ok());
        let going = metadata
            .deletion_timestamp
            .map(|_| "it is being deleted".to_owned());
        Self {
            name,
            uid: metadata.uid.unwrap_or_default(),
            created: metadata
                .creation_timestamp
                .map(|time| time.0)
                .unwrap_or_default(),
            not_ready: going
                .or_else(|| why_not_ready(status.conditions.as_deref().unwrap_or_default())),
            addresses: addresses.map(|ip: IpAddr| ip.to_canonical()).collect(),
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

fn why_not_ready(conditions: &[NodeCondition]) -> Option<String> {
    const LONGEST: usize = 400;
    let cause = match conditions
        .iter()
        .find(|condition| condition.type_ == "Ready")
    {
        Some(ready) if ready.status == "True" => return None,
        Some(ready) => ready
            .message
            .as_ref()
            .or(ready.reason.as_ref())
            .unwrap_or(&ready.status),
        None => "it has not reported its state",
    };
    let is_trouble = |kind: &str| kind.ends_with("Pressure") || kind == "NetworkUnavailable";
    let others = conditions
        .iter()
        .filter(|other| other.status == "True" && is_trouble(&other.type_));
    let parts: Vec<&str> = [cause]
        .into_iter()
        .chain(others.map(|other| other.type_.as_str()))
        .collect();
    Some(parts.join("; ").chars().take(LONGEST).collect())
}

impl Cluster {
    /// Reads one Node from the API server itself.
    pub async fn node(&self, name: &str) -> Result<Option<NodeSummary>, Error> {
        let api = Api::<Node>::all(self.client.clone());
        Ok(request(format!("read the Node {name}"), api.get_opt(name))
            .await?
            .map(NodeSummary::from))
    }
}
