//! The node role: reads the kubelet on its own machine.
//!
//! It only publishes, and needs neither a coordinator nor an API server.

use std::net::IpAddr;

use muster_bus::Bus;
use muster_cluster::kubelet::{Credentials, Endpoint, Link};
use muster_messages::sample::{About, NodeSample, Reading, Sample, Via};
use muster_messages::value::{ClusterName, NodeName, SiteName};
use tokio::time::{Instant, MissedTickBehavior};

use super::publish::publish;
use crate::kubelet::{self, StatsConfig, scrape};

/// The port on which edgecore serves the kubelet's API, without TLS.
const EDGECORE_PORT: u16 = 10350;

/// An agent that publishes the stats of the node that it runs on.
pub struct NodeRole {
    /// The agent's name in its samples.
    pub agent: String,
    /// The cluster that the node belongs to.
    pub cluster: ClusterName,
    /// The site that the node belongs to.
    pub site: SiteName,
    /// The name of the Node.
    pub node: NodeName,
    /// Where the kubelet listens. The default is its usual port on loopback, then edgecore's.
    pub kubelet: Option<Endpoint>,
    /// The credentials for a kubelet. edgecore needs none.
    pub credentials: Option<Credentials>,
    /// How often the kubelet is read, and how long it has to answer.
    pub stats: StatsConfig,
}

impl NodeRole {
    /// Publishes a sample at each interval, until the future is dropped.
    pub async fn run(mut self, bus: Bus) {
        let endpoints = endpoints(self.kubelet.take(), &self.node);
        let mut link = Link::default();
        let mut last_problem = None;

        let mut ticks = tokio::time::interval(self.stats.interval.duration());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let reading = self.read(&mut link, &endpoints).await;

            // A problem that lasts is logged once.
            let trouble = reading.outcome.as_ref().err();
            if let Some(trouble) = trouble
                && last_problem != Some(trouble.reason)
            {
                tracing::warn!("could not read the kubelet: {}", trouble.message);
            }
            last_problem = trouble.map(|trouble| trouble.reason);

            publish(&bus, &self.sample(reading)).await;
        }
    }

    async fn read(&self, link: &mut Link, endpoints: &[Endpoint]) -> Reading {
        let timeout = self.stats.timeout;
        let started = Instant::now();

        let fetch = link.summary(endpoints, self.credentials.as_ref());
        let answer = match tokio::time::timeout(timeout.duration(), fetch).await {
            Ok(answer) => answer.map_err(|error| scrape::explain(Via::Node, error)),
            Err(_) => Err(scrape::timed_out(timeout)),
        };
        scrape::record(&self.node, Via::Node, started.elapsed(), link, answer)
    }

    fn sample(&self, reading: Reading) -> Sample {
        let about = NodeSample {
            node: self.node.to_string(),
            site: self.site.clone(),
            facts: None,
            reading: Some(reading),
        };
        Sample {
            cluster: self.cluster.clone(),
            agent: self.agent.clone(),
            interval: self.stats.interval,
            about: About::Node(Box::new(about)),
        }
    }
}

/// Returns the endpoints to try, in order: the given one, or else the usual two.
///
/// On loopback, TLS is verified against the node's name, since a kubelet's certificate has that
/// name but not the loopback address.
fn endpoints(given: Option<Endpoint>, node: &NodeName) -> Vec<Endpoint> {
    let Some(mut endpoint) = given else {
        return vec![
            on_loopback(kubelet::DEFAULT_PORT, Some(node.to_string())),
            on_loopback(EDGECORE_PORT, None),
        ];
    };

    let is_loopback = endpoint
        .host
        .parse()
        .is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_loopback && endpoint.tls_name.is_some() {
        endpoint.tls_name = Some(node.to_string());
    }
    vec![endpoint]
}

fn on_loopback(port: u16, tls_name: Option<String>) -> Endpoint {
    Endpoint {
        host: "127.0.0.1".to_owned(),
        port,
        tls_name,
    }
}
