//! Publishes one sample on NATS.

use muster_bus::Bus;
use muster_cluster::nodes::NodeSummary;
use muster_messages::fleet::labeled_site;
use muster_messages::sample::{About, ClusterSample, Facts, NodeSample, Reading, Sample};
use muster_messages::site_stats::SiteReport;
use muster_metrics::Page;

use crate::roles::cluster::ClusterContext;

/// Publishes a sample, along with its form in Prometheus's text format.
pub(super) async fn publish(bus: &Bus, sample: &Sample) {
    bus.publish_sample(sample, Page::of(sample).into()).await;
}

/// Publishes the cluster agent's sample of one node.
pub(crate) async fn publish_node(
    cluster: &ClusterContext,
    node: &NodeSummary,
    facts: Option<Facts>,
    reading: Option<Reading>,
) {
    let sample = NodeSample {
        node: node.name.clone(),
        site: labeled_site(&node.detail.labels).unwrap_or_else(|| (&cluster.name).into()),
        facts,
        reading,
    };
    publish_about(cluster, About::Node(Box::new(sample))).await;
}

/// Publishes a reading that a site's agent has taken.
pub(super) async fn publish_for_site(
    cluster: &ClusterContext,
    report: &SiteReport,
    node: &str,
    reading: Reading,
) {
    let about = NodeSample {
        node: node.to_owned(),
        site: report.site.clone(),
        facts: None,
        reading: Some(reading),
    };
    let sample = Sample {
        cluster: cluster.name.clone(),
        agent: Sample::site_as_agent(&report.site),
        interval: report.interval,
        about: About::Node(Box::new(about)),
    };
    publish(&cluster.agent.bus, &sample).await;
}

/// Publishes the cluster agent's sample of the cluster as a whole.
pub(super) async fn publish_cluster(cluster: &ClusterContext, sample: ClusterSample) {
    publish_about(cluster, About::Cluster(sample)).await;
}

async fn publish_about(cluster: &ClusterContext, about: About) {
    // What an embedded agent reads concerns only its own command.
    if !cluster.runs_duties {
        return;
    }

    let sample = Sample {
        cluster: cluster.name.clone(),
        agent: cluster.agent.name.clone(),
        interval: cluster.kubelets.config().interval,
        about,
    };
    publish(&cluster.agent.bus, &sample).await;
}
