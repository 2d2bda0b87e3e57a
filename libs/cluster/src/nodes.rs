//! Nodes.

use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use kube::{Api, ResourceExt};

use crate::Cluster;
use crate::error::{Error, request};

/// What Muster keeps of a Node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
}

impl From<Node> for NodeSummary {
    fn from(node: Node) -> Self {
        let has_role = |role: &str| node.labels().contains_key(&format!("node-role.kubernetes.io/{role}"));
        let (is_control_plane, is_edge) = (has_role("control-plane") || has_role("master"), has_role("edge"));
        let (name, metadata, status) = (node.name_any(), node.metadata, node.status.unwrap_or_default());
        let of_type = |kind| status.addresses.iter().flatten().filter(move |address| address.type_ == kind);
        let addresses = of_type("InternalIP").chain(of_type("ExternalIP")).filter_map(|ip| ip.address.parse().ok());
        let going = metadata.deletion_timestamp.map(|_| "it is being deleted".to_owned());
        Self {
            name,
            uid: metadata.uid.unwrap_or_default(),
            created: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            not_ready: going.or_else(|| why_not_ready(status.conditions.as_deref().unwrap_or_default())),
            addresses: addresses.map(|ip: IpAddr| ip.to_canonical()).collect(),
            machine_id: status.node_info.map(|info| info.machine_id).unwrap_or_default(),
            is_control_plane,
            is_edge,
        }
    }
}

fn why_not_ready(conditions: &[NodeCondition]) -> Option<String> {
    const LONGEST: usize = 400;
    let cause = match conditions.iter().find(|condition| condition.type_ == "Ready") {
        Some(ready) if ready.status == "True" => return None,
        Some(ready) => ready.message.as_ref().or(ready.reason.as_ref()).unwrap_or(&ready.status),
        None => "it has not reported its state",
    };
    let is_trouble = |kind: &str| kind.ends_with("Pressure") || kind == "NetworkUnavailable";
    let others = conditions.iter().filter(|other| other.status == "True" && is_trouble(&other.type_));
    let parts: Vec<&str> = [cause].into_iter().chain(others.map(|other| other.type_.as_str())).collect();
    Some(parts.join("; ").chars().take(LONGEST).collect())
}

impl Cluster {
    /// Reads one Node from the API server itself.
    pub async fn node(&self, name: &str) -> Result<Option<NodeSummary>, Error> {
        let api = Api::<Node>::all(self.client.clone());
        Ok(request(format!("read the Node {name}"), api.get_opt(name)).await?.map(NodeSummary::from))
    }
}
