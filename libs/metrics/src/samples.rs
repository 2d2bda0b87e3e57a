//! The gauges of nodes and clusters: the same in one agent's sample as on the coordinator's page.

use muster_messages::nodes::Figure;
use muster_messages::sample::{About, ClusterSample, Facts, Reading, Resources, Sample};

use crate::{Page, seconds};

/// Any other would let a Node add labels without bound.
const CONDITIONS: [&str; 4] = [
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];

/// All that is known of one node.
pub struct Node<'a> {
    labels: [(&'static str, &'a str); 3],
    facts: Option<&'a Facts>,
    reading: Option<&'a Reading>,
    figures: Resources<Figure>,
}

impl<'a> Node<'a> {
    /// `place` is its cluster, its site and its name.
    pub fn new(
        place: [&'a str; 3],
        facts: Option<&'a Facts>,
        reading: Option<&'a Reading>,
    ) -> Self {
        let labels = [
            ("cluster", place[0]),
            ("site", place[1]),
            ("node", place[2]),
        ];
        Self {
            labels,
            facts,
            reading,
            figures: Resources::of(facts, reading),
        }
    }
}

/// A series' own labels, and its value.
type Series = (Vec<(&'static str, String)>, f64);

fn plain(value: Option<impl Into<f64>>) -> Option<Series> {
    value.map(|value| (Vec::new(), value.into()))
}

impl Page {
    /// The body of a sample.
    pub fn of(Sample { cluster, about, .. }: &Sample) -> Self {
        let mut page = Self::default();
        match about {
            About::Node(it) => page.nodes(&[Node::new(
                [cluster, &it.site, &it.node],
                it.facts.as_ref(),
                it.reading.as_ref(),
            )]),
            About::Cluster(it) => page.clusters(&[(cluster, it)]),
        }
        page
    }

    /// Adds every gauge of these nodes. What is unknown has no series.
    pub fn nodes(&mut self, nodes: &[Node<'_>]) {
        self.health(nodes);
        self.resources(nodes);
        self.scrapes(nodes);
    }

    fn each<S: IntoIterator<Item = Series>>(
        &mut self,
        nodes: &[Node<'_>],
        name: &str,
        help: &str,
        of: impl Fn(&Node<'_>) -> S,
    ) {
        let series = nodes.iter().flat_map(|node| {
            let shared = || {
                node.labels
                    .into_iter()
                    .map(|(name, value)| (name, value.to_owned()))
            };
            of(node)
                .into_iter()
                .map(move |(own, value)| (shared().chain(own), value))
        });
        self.gauge(&format!("muster_node_{name}"), help, series);
    }

    fn health(&mut self, nodes: &[Node<'_>]) {
        self.each(nodes, "info", "Always 1.", |node| {
            let Facts {
                kubelet_version,
                primary,
                ..
            } = node.facts?;
            Some((
                vec![
                    ("kubelet_version", kubelet_version.clone()),
                    ("primary", primary.to_string()),
                ],
                1.0,
            ))
        });
        self.each(nodes, "ready", "Whether the Node is Ready.", |node| {
            plain(node.facts.map(Facts::is_ready))
        });
        self.each(
            nodes,
            "connected",
            "Whether the control plane hears from it.",
            |node| plain(node.facts.map(|facts| facts.connected)),
        );
        self.each(
            nodes,
            "schedulable",
            "Whether it is not cordoned.",
            |node| plain(node.facts.map(|facts| facts.schedulable)),
        );
        self.each(nodes, "condition", "Whether it has this trouble.", |node| {
            let series = |name: &str| {
                Some((
                    vec![("condition", name.to_owned())],
                    (*node.facts?.conditions.get(name)?)?.into(),
                ))
            };
            CONDITIONS
                .into_iter()
                .filter_map(series)
                .collect::<Vec<_>>()
        });
    }

    fn resources(&mut self, nodes: &[Node<'_>]) {
        for (index, (resource, unit)) in [
            ("cpu", "_cores"),
            ("memory", "_bytes"),
            ("pods", ""),
            ("disk", "_bytes"),
        ]
        .into_iter()
        .enumerate()
        {
            let mut add = |part: &str, help: &str, pick: fn(&Figure) -> Option<f64>| {
                self.each(nodes, &format!("{resource}_{part}{unit}"), help, |node| {
                    plain(pick(node.figures.named()[index].1))
                });
            };
            add("capacity", "What the node has.", |figure| figure.capacity);
            add("allocatable", "What pods may use.", |figure| {
                figure.allocatable
            });
            add("used", "What is in use.", |figure| figure.used);
            add("available", "What is left.", |figure| figure.available);
        }
        self.each(
            nodes,
            "usage_unknown",
            "Always 1; says why a figure is absent.",
            |node| {
                let series = |(resource, figure): (&str, &Figure)| {
                    let reason = node.reading.and(figure.unknown.as_ref())?.reason;
                    Some((
                        vec![
                            ("resource", resource.to_owned()),
                            ("reason", reason.to_string()),
                        ],
                        1.0,
                    ))
                };
                node.figures
                    .named()
                    .into_iter()
                    .filter_map(series)
                    .collect::<Vec<_>>()
            },
        );
    }

    fn scrapes(&mut self, nodes: &[Node<'_>]) {
        self.each(
            nodes,
            "scrape_up",
            "Whether its kubelet gave a summary.",
            |node| {
                node.reading.map(|reading| {
                    (
                        vec![("via", reading.via.to_string())],
                        reading.outcome.is_ok().into(),
                    )
                })
            },
        );
        self.each(
            nodes,
            "scrape_duration_seconds",
            "How long that took.",
            |node| plain(node.reading.map(|reading| reading.seconds)),
        );
        self.each(
            nodes,
            "scrape_timestamp_seconds",
            "When that was.",
            |node| plain(node.reading.map(|reading| seconds(reading.time))),
        );
        self.each(
            nodes,
            "certificate_expiry_timestamp_seconds",
            "When its serving certificate expires.",
            |node| plain(node.reading?.certificate_expires.map(seconds)),
        );
    }

    /// Adds every gauge of these clusters.
    pub fn clusters(&mut self, clusters: &[(&str, &ClusterSample)]) {
        let all = || {
            clusters
                .iter()
                .map(|(name, sample)| (("cluster", (*name).to_owned()), *sample))
        };
        let up = all().map(|(label, sample)| ([label], sample.is_up.into()));
        self.gauge(
            "muster_cluster_up",
            "Whether its agent can read its Nodes.",
            up,
        );
        let pending =
            all().filter_map(|(label, sample)| Some(([label], sample.pending_csrs? as f64)));
        self.gauge(
            "muster_cluster_pending_csrs",
            "The kubelets' CSRs that nobody has decided on.",
            pending,
        );
        let expiries = all().flat_map(|(label, sample)| {
            let series = move |(name, time): (&String, _)| {
                (
                    [label.clone(), ("certificate", name.clone())],
                    seconds(time),
                )
            };
            sample
                .certificates
                .iter()
                .map(|(name, time)| (name, *time))
                .map(series)
        });
        self.gauge(
            "muster_cluster_certificate_expiry_timestamp_seconds",
            "When this certificate expires.",
            expiries,
        );
    }
}
