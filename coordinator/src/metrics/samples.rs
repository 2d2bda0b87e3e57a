//! The latest samples of clusters and nodes.
//!
//! Each part of a sample expires on its own, so the series of a removed node go away.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use muster_messages::sample::{About, ClusterSample, Facts, NodeSample, Reading, Sample, Via};
use muster_messages::value::{ClusterName, NodeName, SiteName};
use muster_metrics::{Node, Page};
use parking_lot::Mutex;
use tokio::time::Instant;

/// Bounds the memory that samples take, since a node agent can make up names.
const MAX_NODES: usize = 200_000;

/// Holds the latest samples, and writes them to a metrics page.
#[derive(Default)]
pub(crate) struct Samples {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    nodes: BTreeMap<NodeKey, NodeParts>,
    clusters: BTreeMap<ClusterName, Expiring<ClusterSample>>,
    /// The sites that the store names. They override the site that a sample's sender gave.
    stored_sites: HashMap<NodeKey, SiteName>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct NodeKey {
    cluster: ClusterName,
    node: String,
}

/// The two parts of a node's sample, which may come from different agents.
#[derive(Clone, Default)]
struct NodeParts {
    facts: Option<Expiring<Part<Facts>>>,
    reading: Option<Expiring<Part<Reading>>>,
    /// Whether a site's agent has taken `reading`.
    is_from_site: bool,
}

/// One part of a node's sample, with the site that its sender gave.
#[derive(Clone)]
struct Part<T> {
    data: T,
    site: SiteName,
}

#[derive(Clone)]
struct Expiring<T> {
    value: Arc<T>,
    expires: Instant,
}

/// A node as it is written to a page.
struct NodeRow {
    key: NodeKey,
    site: SiteName,
    parts: NodeParts,
}

impl Samples {
    pub(crate) fn add(&self, sample: Sample) {
        let expires = Instant::now() + sample.lifetime();
        let is_from_site = sample.is_from_site();
        let mut state = self.state.lock();
        match sample.about {
            About::Cluster(value) => {
                let value = Expiring::new(value, expires);
                state.clusters.insert(sample.cluster, value);
            }
            About::Node(node) => state.add_node(sample.cluster, *node, is_from_site, expires),
        }
    }

    /// Replaces all stored sites.
    pub(crate) fn set_stored_sites(
        &self,
        sites: impl Iterator<Item = (ClusterName, NodeName, SiteName)>,
    ) {
        let with_key = |(cluster, node, site): (_, NodeName, _)| {
            let node = node.to_string();
            (NodeKey { cluster, node }, site)
        };
        let sites = sites.map(with_key).collect();
        self.state.lock().stored_sites = sites;
    }

    pub(crate) fn remove_expired(&self) {
        self.state.lock().remove_expired();
    }

    pub(crate) fn write(&self, page: &mut Page) {
        // The page is written from a copy, so that new samples do not wait for it.
        let mut state = self.state.lock();
        state.remove_expired();
        let rows = state.node_rows();
        let clusters = state.clusters.clone();
        drop(state);

        let clusters: Vec<_> = clusters
            .iter()
            .map(|(name, sample)| (&**name, &*sample.value))
            .collect();
        page.clusters(&clusters);

        let nodes: Vec<_> = rows.iter().map(NodeRow::as_node).collect();
        page.nodes(&nodes);
    }
}

impl State {
    fn add_node(
        &mut self,
        cluster: ClusterName,
        sample: NodeSample,
        is_from_site: bool,
        expires: Instant,
    ) {
        let key = NodeKey {
            cluster,
            node: sample.node,
        };
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&key) {
            return;
        }
        let parts = self.nodes.entry(key).or_default();

        if let Some(data) = sample.facts {
            let site = sample.site.clone();
            parts.facts = Some(Expiring::new(Part { data, site }, expires));
        }

        if let Some(data) = sample.reading
            && parts.takes(&data, is_from_site)
        {
            parts.is_from_site = is_from_site;
            let site = sample.site;
            parts.reading = Some(Expiring::new(Part { data, site }, expires));
        }
    }

    fn node_rows(&self) -> Vec<NodeRow> {
        let mut rows = Vec::new();
        for (key, parts) in &self.nodes {
            if !self.node_exists(key, parts) {
                continue;
            }
            let recorded = self.stored_sites.get(key).cloned();
            rows.push(NodeRow {
                key: key.clone(),
                site: recorded.unwrap_or_else(|| parts.reported_site(&key.cluster)),
                parts: parts.clone(),
            });
        }
        rows
    }

    /// Returns whether the cluster has this Node, or can't be asked.
    ///
    /// A node agent may go on after its Node is deleted, or may have the wrong name.
    fn node_exists(&self, key: &NodeKey, parts: &NodeParts) -> bool {
        let cluster = self.clusters.get(&key.cluster);
        let is_cluster_up = cluster.is_some_and(|sample| sample.value.is_up);
        parts.facts.is_some() || !is_cluster_up
    }

    fn remove_expired(&mut self) {
        self.clusters.retain(|_, sample| !sample.has_expired());
        self.nodes.retain(|_, parts| {
            parts.facts.take_if(|part| part.has_expired());
            parts.reading.take_if(|part| part.has_expired());
            parts.facts.is_some() || parts.reading.is_some()
        });
    }
}

impl NodeParts {
    /// Returns whether a new reading replaces the one that there is.
    fn takes(&self, new: &Reading, is_from_site: bool) -> bool {
        let Some(current) = self.reading.as_ref().filter(|part| !part.has_expired()) else {
            return true;
        };

        // A site measures a node whose own agent fails, and both keep publishing.
        let has_node_agent_failed = !is_from_site && new.via == Via::Node && new.outcome.is_err();
        new.replaces(&current.value.data) && !(self.is_from_site && has_node_agent_failed)
    }

    /// Returns the first site other than the cluster's default one that a sender gave.
    ///
    /// It depends only on the current parts, so every coordinator returns the same site.
    fn reported_site(&self, cluster: &ClusterName) -> SiteName {
        let default_site = SiteName::from(cluster);
        let reported = [
            self.facts.as_ref().map(|part| &part.value.site),
            self.reading.as_ref().map(|part| &part.value.site),
        ];
        let mut reported = reported.into_iter().flatten();
        let other_site = reported.find(|site| **site != default_site);
        other_site.cloned().unwrap_or(default_site)
    }
}

impl NodeRow {
    fn as_node(&self) -> Node<'_> {
        Node::new(
            [&self.key.cluster, &self.site, &self.key.node],
            self.parts.facts.as_ref().map(|part| &part.value.data),
            self.parts.reading.as_ref().map(|part| &part.value.data),
        )
    }
}

impl<T> Expiring<T> {
    fn new(value: impl Into<Arc<T>>, expires: Instant) -> Self {
        Self {
            value: value.into(),
            expires,
        }
    }

    fn has_expired(&self) -> bool {
        Instant::now() >= self.expires
    }
}
