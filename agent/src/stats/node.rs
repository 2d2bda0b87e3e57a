//! The node role: reads the kubelet beside it. It only publishes, and asks neither a coordinator nor an API server.

use muster_bus::Bus;
use muster_cluster::kubelet::{Credentials, Endpoint, Link};
use muster_messages::sample::{About, NodeSample, Sample, Via};
use muster_messages::value::{ClusterName, NodeName, SiteName};
use tokio::time::{Instant, MissedTickBehavior};

use super::{StatsConfig, publish, reading, silence, trouble};

const KUBELET_PORT: u16 = 10250;
const EDGECORE_PORT: u16 = 10350;

/// An agent for one node.
pub struct NodeRole {
    /// The agent's name.
    pub agent: String,
    /// The node's cluster.
    pub cluster: ClusterName,
    /// Its site.
    pub site: SiteName,
    /// Its name.
    pub node: NodeName,
    /// Its kubelet. The default is a kubelet's port on loopback, and then edgecore's.
    pub kubelet: Option<Endpoint>,
    /// What a kubelet asks for, and edgecore does not.
    pub credentials: Option<Credentials>,
    /// How often it is read.
    pub stats: StatsConfig,
}

impl NodeRole {
    /// Publishes a sample at each interval, until it is dropped.
    pub async fn run(self, bus: Bus) {
        let Self {
            agent,
            cluster,
            site,
            node,
            kubelet,
            credentials,
            stats,
        } = self;
        let local = |port, tls_name| Endpoint {
            host: "127.0.0.1".to_owned(),
            port,
            tls_name,
        };
        // A kubelet's certificate has its node's name, but not the loopback address.
        let named = |given: Endpoint| match given.host.parse::<std::net::IpAddr>() {
            Ok(ip) if ip.is_loopback() => Endpoint {
                tls_name: given.tls_name.map(|_| node.to_string()),
                ..given
            },
            _ => given,
        };
        let usual = || {
            vec![
                local(KUBELET_PORT, Some(node.to_string())),
                local(EDGECORE_PORT, None),
            ]
        };
        let (endpoints, mut link) = (
            kubelet.map_or_else(usual, |given| vec![named(given)]),
            Link::default(),
        );
        let (mut ticks, mut complaint) = (tokio::time::interval(stats.interval.duration()), None);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let started = Instant::now();
            let answer = match tokio::time::timeout(
                stats.timeout.duration(),
                link.summary(&endpoints, credentials.as_ref()),
            )
            .await
            {
                Ok(answer) => answer.map_err(|error| trouble(Via::Node, error)),
                Err(_) => Err(silence(stats.timeout)),
            };
            let reading = reading(&node, Via::Node, started.elapsed(), &link, answer);
            let now = reading.outcome.as_ref().err();
            if let Some(trouble) = now.filter(|trouble| complaint != Some(trouble.reason)) {
                tracing::warn!("could not read the kubelet: {}", trouble.message);
            }
            complaint = now.map(|trouble| trouble.reason);
            let about = NodeSample {
                node: node.to_string(),
                site: site.clone(),
                facts: None,
                reading: Some(reading),
            };
            let about = About::Node(Box::new(about));
            publish(
                &bus,
                &Sample {
                    cluster: cluster.clone(),
                    agent: agent.clone(),
                    interval: stats.interval,
                    about,
                },
            )
            .await;
        }
    }
}
