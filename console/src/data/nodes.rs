//! The nodes of all clusters, and their resource usage.

use std::collections::{BTreeMap, HashMap};

use muster_client::{Client, Error};
use muster_messages::api::AgentInfo;
use muster_messages::fleet::{FleetNode, FleetRequest};
use muster_messages::nodes::{Figure, NodesRequest};
use muster_messages::sample::Resources;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{ClusterName, Period, SiteName};

/// The label by which a few Nodes are selected. Every kubelet sets it.
const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
const KUBELET_TIMEOUT: Period = Period::seconds(3);

pub(crate) struct Node {
    pub(crate) cluster: ClusterName,
    pub(crate) site: Option<SiteName>,
    /// Whether its cluster has answered. If not, only its host record is known.
    pub(crate) is_current: bool,
    pub(crate) details: FleetNode,
}

pub(crate) struct Inventory {
    /// Sorted by name.
    pub(crate) nodes: Vec<Node>,
    /// How many nodes report each version.
    pub(crate) versions: BTreeMap<String, usize>,
    /// Each cluster, with the reason if it could not be asked.
    pub(crate) clusters: BTreeMap<ClusterName, Option<String>>,
    /// The agents of the service that serve a cluster.
    pub(crate) cluster_agents: Vec<AgentInfo>,
}

/// Each node's resources, by its cluster and its name.
pub(crate) type Usage = HashMap<(ClusterName, String), Resources<Figure>>;

impl Node {
    fn new(cluster: &ClusterName, details: FleetNode, is_current: bool) -> Self {
        Self {
            cluster: cluster.clone(),
            site: details.site(),
            is_current,
            details,
        }
    }

    /// Returns its kubelet's version, or an empty text.
    pub(crate) fn version(&self) -> &str {
        self.details
            .node
            .as_ref()
            .map_or("", |node| &node.kubelet_version)
    }

    pub(crate) fn address(&self) -> Option<String> {
        match (&self.details.host, &self.details.node) {
            (Some(host), _) => Some(host.route.address.to_string()),
            (None, node) => Some(node.as_ref()?.addresses.first()?.to_string()),
        }
    }
}

pub(super) async fn read_inventory(client: Client, scope: QueueScope) -> Result<Inventory, Error> {
    let mut nodes = Vec::new();
    let mut clusters = BTreeMap::new();
    for cluster in client.agents_of(&scope).await?.value.clusters() {
        let listing = client
            .fleet(&FleetRequest::new(cluster.clone(), None), &scope)
            .await;
        let failure = match listing {
            Ok(listed) => {
                nodes.extend(
                    listed
                        .value
                        .into_iter()
                        .map(|node| Node::new(cluster, node, true)),
                );
                None
            }
            Err(Error::Refused(refusal)) => Some(refusal.message),
            Err(error) => return Err(error),
        };
        clusters.insert(cluster.clone(), failure);
    }

    if clusters.is_empty() || clusters.values().any(Option::is_some) {
        let records = client.hosts().await?.value;
        let unlisted = records
            .iter()
            .filter(|record| clusters.get(&record.cluster) != Some(&None));
        nodes.extend(unlisted.map(|record| Node::new(&record.cluster, record.into(), false)));
    }
    nodes.sort_by(|a, b| a.details.name.cmp(&b.details.name));

    let mut versions = BTreeMap::new();
    for node in nodes.iter().filter(|node| !node.version().is_empty()) {
        *versions.entry(node.version().to_owned()).or_default() += 1;
    }

    let mut cluster_agents = client.agent_details().await?.value;
    cluster_agents
        .retain(|agent| matches!(agent.status.role, Role::Cluster(_)) && !agent.status.embedded);
    Ok(Inventory {
        nodes,
        versions,
        clusters,
        cluster_agents,
    })
}

/// Returns the cluster and the hostname label of each node that has a Node.
pub(super) fn hostnames(nodes: &[&Node]) -> Vec<(ClusterName, String)> {
    let hostname = |node: &&Node| {
        let labels = &node.details.node.as_ref()?.labels;
        Some((node.cluster.clone(), labels.get(HOSTNAME_LABEL)?.clone()))
    };
    nodes.iter().filter_map(hostname).collect()
}

/// Reads the usage of the Nodes with these hostname labels. A cluster that does not answer is left out.
pub(super) async fn read_usage(
    client: Client,
    scope: QueueScope,
    wanted: Vec<(ClusterName, String)>,
) -> Result<Usage, Error> {
    let mut by_cluster = BTreeMap::<ClusterName, Vec<String>>::new();
    for (cluster, hostname) in wanted {
        by_cluster.entry(cluster).or_default().push(hostname);
    }

    let mut usage = Usage::new();
    for (cluster, hostnames) in by_cluster {
        let Ok(selector) = format!("{HOSTNAME_LABEL} in ({})", hostnames.join(",")).parse() else {
            continue;
        };
        let request = NodesRequest {
            cluster: cluster.clone(),
            selector,
            timeout: Some(KUBELET_TIMEOUT),
            ..NodesRequest::default()
        };
        let listed = match client.nodes(&request, &scope).await {
            Err(Error::Refused(_)) => continue,
            result => result?.value.nodes,
        };
        for node in listed {
            usage.insert((cluster.clone(), node.status.name), node.status.figures);
        }
    }
    Ok(usage)
}
