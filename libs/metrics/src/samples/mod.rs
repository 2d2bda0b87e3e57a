//! The gauges of nodes and clusters. They are the same in an agent's sample and on the
//! coordinator's page.

use muster_messages::nodes::Figure;
use muster_messages::sample::{About, ClusterSample, Facts, Reading, Resources, Sample};

use crate::page::{Page, seconds};

/// The conditions that have a series. A Node can report others, and so could add series without
/// limit.
const CONDITIONS: [&str; 4] = [
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];

/// All that is known of one node.
pub struct Node<'a> {
    cluster: &'a str,
    site: &'a str,
    name: &'a str,
    facts: Option<&'a Facts>,
    reading: Option<&'a Reading>,
    figures: Resources<Figure>,
}

impl<'a> Node<'a> {
    /// Combines what the API server and the kubelet say of a node. `place` is its cluster, its
    /// site and its name.
    pub fn new(
        place: [&'a str; 3],
        facts: Option<&'a Facts>,
        reading: Option<&'a Reading>,
    ) -> Self {
        let [cluster, site, name] = place;
        Self {
            cluster,
            site,
            name,
            facts,
            reading,
            figures: Resources::of(facts, reading),
        }
    }

    /// Returns the labels that all of this node's series have.
    fn labels(&self) -> [Label; 3] {
        [
            ("cluster", self.cluster.to_owned()),
            ("site", self.site.to_owned()),
            ("node", self.name.to_owned()),
        ]
    }
}

type Label = (&'static str, String);

/// One series of a node's gauge.
struct Series {
    /// The labels that it has beside those of its node.
    labels: Vec<Label>,
    value: f64,
}

impl Series {
    fn new(value: impl Into<f64>) -> Self {
        Self {
            labels: Vec::new(),
            value: value.into(),
        }
    }

    fn label(mut self, name: &'static str, value: impl ToString) -> Self {
        self.labels.push((name, value.to_string()));
        self
    }
}

impl Page {
    /// Returns the gauges of one sample, which are the body of its message.
    pub fn of(sample: &Sample) -> Self {
        let mut page = Self::default();
        match &sample.about {
            About::Node(node) => page.nodes(&[Node::new(
                [&sample.cluster, &node.site, &node.node],
                node.facts.as_ref(),
                node.reading.as_ref(),
            )]),
            About::Cluster(cluster) => page.clusters(&[(&sample.cluster, cluster)]),
        }
        page
    }

    /// Adds every gauge of these nodes. What is unknown has no series.
    pub fn nodes(&mut self, nodes: &[Node<'_>]) {
        let mut gauges = NodeGauges { page: self, nodes };
        gauges.add_health();
        gauges.add_resources();
        gauges.add_scrapes();
    }

    /// Adds every gauge of these clusters, each given with its name.
    pub fn clusters(&mut self, clusters: &[(&str, &ClusterSample)]) {
        let mut up = Vec::new();
        let mut pending_csrs = Vec::new();
        let mut expiries = Vec::new();
        for &(name, sample) in clusters {
            let cluster = ("cluster", name.to_owned());
            up.push(([cluster.clone()], sample.is_up.into()));
            if let Some(count) = sample.pending_csrs {
                pending_csrs.push(([cluster.clone()], count as f64));
            }
            for (certificate, expires) in &sample.certificates {
                let labels = [cluster.clone(), ("certificate", certificate.clone())];
                expiries.push((labels, seconds(*expires)));
            }
        }

        self.gauge(
            "muster_cluster_up",
            "Whether the cluster agent can read the cluster's Nodes.",
            up,
        );
        self.gauge(
            "muster_cluster_pending_csrs",
            "Number of pending kubelet CSRs.",
            pending_csrs,
        );
        self.gauge(
            "muster_cluster_certificate_expiry_timestamp_seconds",
            "Unix time at which the certificate expires.",
            expiries,
        );
    }
}

/// Adds gauges to a page, each with the series of all nodes.
struct NodeGauges<'a> {
    page: &'a mut Page,
    nodes: &'a [Node<'a>],
}

impl NodeGauges<'_> {
    /// Adds the gauge `muster_node_NAME`, with the series that `series_of` gives for each node.
    fn add<S>(&mut self, name: &str, help: &str, series_of: impl Fn(&Node<'_>) -> S)
    where
        S: IntoIterator<Item = Series>,
    {
        let all_series = self.nodes.iter().flat_map(|node| {
            series_of(node).into_iter().map(|series| {
                let labels = node.labels().into_iter().chain(series.labels);
                (labels, series.value)
            })
        });
        self.page
            .gauge(&format!("muster_node_{name}"), help, all_series);
    }

    fn add_health(&mut self) {
        self.add("info", "Always 1.", info_series);
        self.add("ready", "Whether the Node is Ready.", |node| {
            Some(Series::new(node.facts?.is_ready()))
        });
        self.add(
            "connected",
            "Whether the node is connected to the control plane.",
            |node| Some(Series::new(node.facts?.connected)),
        );
        self.add(
            "schedulable",
            "Whether the Node is schedulable (not cordoned).",
            |node| Some(Series::new(node.facts?.schedulable)),
        );
        self.add(
            "condition",
            "Whether the Node has this condition.",
            condition_series,
        );
    }

    fn add_resources(&mut self) {
        self.add_resource("cpu", "_cores", |figures| &figures.cpu);
        self.add_resource("memory", "_bytes", |figures| &figures.memory);
        self.add_resource("pods", "", |figures| &figures.pods);
        self.add_resource("disk", "_bytes", |figures| &figures.disk);

        let help = "Always 1. The labels say why usage is unknown.";
        self.add("usage_unknown", help, unknown_usage_series);
    }

    fn add_resource(
        &mut self,
        resource: &str,
        unit: &str,
        pick: fn(&Resources<Figure>) -> &Figure,
    ) {
        let name = |amount: &str| format!("{resource}_{amount}{unit}");

        self.add(&name("capacity"), "Total capacity of the node.", |node| {
            pick(&node.figures).capacity.map(Series::new)
        });
        self.add(&name("allocatable"), "Amount that pods can use.", |node| {
            pick(&node.figures).allocatable.map(Series::new)
        });
        self.add(&name("used"), "Amount in use.", |node| {
            pick(&node.figures).used.map(Series::new)
        });
        self.add(&name("available"), "Amount still available.", |node| {
            pick(&node.figures).available.map(Series::new)
        });
    }

    fn add_scrapes(&mut self) {
        self.add(
            "scrape_up",
            "Whether the last kubelet scrape succeeded.",
            |node| {
                let reading = node.reading?;
                Some(Series::new(reading.outcome.is_ok()).label("via", reading.via))
            },
        );
        self.add(
            "scrape_duration_seconds",
            "Duration of the last kubelet scrape.",
            |node| Some(Series::new(node.reading?.seconds)),
        );
        self.add(
            "scrape_timestamp_seconds",
            "Unix time of the last kubelet scrape.",
            |node| Some(Series::new(seconds(node.reading?.time))),
        );
        self.add(
            "certificate_expiry_timestamp_seconds",
            "Unix time at which the kubelet's serving certificate expires.",
            |node| Some(Series::new(seconds(node.reading?.certificate_expires?))),
        );
    }
}

fn info_series(node: &Node<'_>) -> Option<Series> {
    let facts = node.facts?;
    let series = Series::new(1.0)
        .label("kubelet_version", &facts.kubelet_version)
        .label("primary", facts.primary);
    Some(series)
}

fn condition_series(node: &Node<'_>) -> Vec<Series> {
    let Some(facts) = node.facts else {
        return Vec::new();
    };

    let mut series = Vec::new();
    for condition in CONDITIONS {
        if let Some(&Some(is_true)) = facts.conditions.get(condition) {
            series.push(Series::new(is_true).label("condition", condition));
        }
    }
    series
}

/// Returns a series for each resource whose use is unknown although the kubelet was tried.
fn unknown_usage_series(node: &Node<'_>) -> Vec<Series> {
    if node.reading.is_none() {
        return Vec::new();
    }

    let mut series = Vec::new();
    for (resource, figure) in node.figures.named() {
        if let Some(unknown) = &figure.unknown {
            series.push(
                Series::new(1.0)
                    .label("resource", resource)
                    .label("reason", unknown.reason),
            );
        }
    }
    series
}

#[cfg(test)]
mod tests;
