//! What is known of each node of a cluster: its host record, its assignment and its Node.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::host::{HostRecord, Route};
use crate::value::method::Method;
use crate::value::{ClusterName, Ip, Labels, Managed, NodeName, SiteName, Taint};

/// The label that names a Node's site.
pub const SITE_LABEL: &str = "muster/site";

/// Sets [`SITE_LABEL`] among `labels`, over any value that it has.
pub fn set_site_label(labels: &mut Labels, site: &SiteName) {
    // Every site name is a valid label value.
    if let (Ok(key), Ok(value)) = (SITE_LABEL.parse(), site.parse()) {
        labels.insert(key, value);
    }
}

/// Returns the site that [`SITE_LABEL`] names among a Node's labels, if that is a valid name.
pub fn labeled_site(labels: &BTreeMap<String, String>) -> Option<SiteName> {
    labels.get(SITE_LABEL)?.parse().ok()
}

/// A request for a page of a cluster's [`FleetNode`]s.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FleetRequest {
    /// The cluster's name. The default is `default`.
    pub cluster: ClusterName,
    /// The cluster to list, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The `next` of the previous reply.
    pub from: Option<NodeName>,
}

impl FleetRequest {
    /// Returns a request for the first page.
    pub fn new(cluster: ClusterName, managed: Option<Managed>) -> Self {
        Self {
            cluster,
            managed,
            from: None,
        }
    }
}

impl Read for FleetRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                cluster: fields.or_default("cluster"),
                managed: Managed::read(fields),
                from: fields.optional("from"),
            })
        })
    }
}

/// A page of a list that is sorted by Node name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FleetPage<T = FleetNode> {
    /// The UID of the cluster's kube-system namespace.
    pub cluster_uid: String,
    /// As many items as fit one message.
    pub items: Vec<T>,
    /// The `from` of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<NodeName>,
}

impl<T> FleetPage<T> {
    /// Returns a page of the cluster with this UID.
    pub fn new(cluster_uid: String, items: Vec<T>, next: Option<NodeName>) -> Self {
        Self {
            cluster_uid,
            items,
            next,
        }
    }
}

/// One Node name in one cluster, with all that is known under it.
///
/// A Node whose name is longer than a [`NodeName`] is never listed, since no job can name it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FleetNode {
    /// The Node's name.
    pub name: NodeName,
    /// The host record, if Muster has joined or begun to join the host over SSH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<RecordedHost>,
    /// What Muster has given the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assigned: Option<Assignment>,
    /// The Node, if the cluster has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeObject>,
}

impl FleetNode {
    /// Returns a node of which only the name is known yet.
    pub fn named(name: NodeName) -> Self {
        Self {
            name,
            host: None,
            assigned: None,
            node: None,
        }
    }

    /// Returns the node's site, or `None` if Muster does not manage the node.
    ///
    /// The Node's label counts last, because a kubelet can change its own labels.
    pub fn site(&self) -> Option<SiteName> {
        if let Some(host) = &self.host {
            return Some(host.route.site.clone());
        }
        if let Some(assigned) = &self.assigned {
            return Some(assigned.site.clone());
        }
        labeled_site(&self.node.as_ref()?.labels)
    }

    /// Returns about how many bytes it takes in a message, without the cost of encoding it.
    pub fn approximate_size(&self) -> usize {
        const FIXED_FIELDS: usize = 300;

        let assigned = self.assigned.as_ref().map_or(0, |assigned| {
            let labels = assigned.labels.iter();
            let labels: usize = labels.map(|(key, value)| pair_size(key, value)).sum();
            labels + taints_size(&assigned.taints)
        });
        let address = self
            .host
            .as_ref()
            .map_or(0, |host| host.route.address.len());
        let object = self.node.as_ref().map_or(0, NodeObject::approximate_size);
        FIXED_FIELDS + self.name.len() + address + assigned + object
    }

    /// Returns whether the cluster has the Node, and it is Ready.
    pub fn is_ready(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.ready)
    }
}

impl From<&HostRecord> for FleetNode {
    fn from(record: &HostRecord) -> Self {
        Self {
            host: Some(record.into()),
            ..Self::named(record.machine.name.clone())
        }
    }
}

/// The part of a [`HostRecord`] that lists of a whole fleet need.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RecordedHost {
    /// How the host is reached.
    pub route: Route,
    /// The method by which it was joined.
    pub method: Method,
    /// Its machine id. It is empty in a record that has just been pinned to a new key.
    pub machine_id: String,
    /// Whether its Node has been Ready. If not, the join is running or has failed.
    pub joined: bool,
}

impl From<&HostRecord> for RecordedHost {
    fn from(record: &HostRecord) -> Self {
        Self {
            route: record.route.clone(),
            method: record.machine.method,
            machine_id: record.machine.machine_id.clone(),
            joined: record.joined.is_some(),
        }
    }
}

/// The site, labels and taints that Muster has given a node.
///
/// Muster removes no label or taint that is not listed here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Assignment {
    /// The site that the node belongs to.
    pub site: SiteName,
    /// The labels that Muster has set, without [`SITE_LABEL`].
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The taints that Muster has set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

impl Assignment {
    /// Returns an assignment with these parts. [`SITE_LABEL`] is left out of the labels.
    pub fn new(site: SiteName, mut labels: Labels, taints: Vec<Taint>) -> Self {
        labels.retain(|key, _| **key != *SITE_LABEL);
        Self {
            site,
            labels,
            taints,
        }
    }
}

/// The part of a Kubernetes Node that lists of a whole fleet need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeObject {
    /// The Node's UID.
    pub uid: String,
    /// When the Node was created.
    pub created: Timestamp,
    /// The machine id that it reports; empty until it does.
    pub machine_id: String,
    /// Whether it is Ready.
    pub ready: bool,
    /// Whether it is a control-plane node.
    pub control_plane: bool,
    /// Whether it is a KubeEdge node.
    pub edge: bool,
    /// Its kubelet's version, such as `v1.34.3` or `v1.32.10-kubeedge-v1.23.1`.
    pub kubelet_version: String,
    /// Its InternalIPs, then its ExternalIPs.
    pub addresses: Vec<IpAddr>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its taints, including those that Kubernetes sets itself.
    pub taints: Vec<Taint>,
}

impl NodeObject {
    /// Returns the route to its first address, which stands in for that of a host record.
    pub fn route_in(&self, site: &SiteName) -> Option<Route> {
        Some(Route {
            site: site.clone(),
            address: (&Ip(*self.addresses.first()?)).into(),
            port: None,
            user: None,
            credential: None,
        })
    }

    /// Returns about how many bytes it takes in a message, without the cost of encoding it.
    pub fn approximate_size(&self) -> usize {
        const FIXED_FIELDS: usize = 300;
        const ADDRESS: usize = 42;

        let labels = self.labels.iter();
        FIXED_FIELDS
            + self.addresses.len() * ADDRESS
            + labels
                .map(|(key, value)| pair_size(key, value))
                .sum::<usize>()
            + taints_size(&self.taints)
    }
}

fn taints_size(taints: &[Taint]) -> usize {
    const EFFECT: usize = "PreferNoSchedule".len();
    let size = |taint: &Taint| pair_size(&taint.key, &taint.value) + EFFECT;
    taints.iter().map(size).sum()
}

fn pair_size(key: &str, value: &str) -> usize {
    key.len() + value.len() + r#""":"","#.len()
}
