//! The cluster agent's stats loop: it samples each of its share of the nodes once per interval.

use std::collections::HashSet;
use std::future::ready;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use muster_bus::{During, Error};
use muster_cluster::csr::State;
use muster_cluster::node_cache::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::call::{HEARTBEAT, Heartbeat};
use muster_messages::sample::{About, ClusterSample, Sample, Via};
use muster_messages::task::Role;
use muster_messages::{subject, wire};
use parking_lot::Mutex;
use tokio::time::MissedTickBehavior;

use super::peers::Peers;
use super::publish::{publish_cluster, publish_node};
use crate::kubelet::CachedReading;
use crate::roles::cluster::ClusterContext;

/// Nodes are read in this many batches, which are spread over the interval.
const BATCHES: u32 = 150;

/// Starts to sample the cluster's nodes, and to follow what other agents sample.
pub(in crate::duties) async fn start(cluster: &Arc<ClusterContext>) -> Result<(), Error> {
    let bus = &cluster.agent.bus;
    let role = Role::Cluster(cluster.name.clone());
    let heartbeats = bus
        .client()
        .subscribe(subject::heartbeats(&role))
        .await
        .during("subscribe to the heartbeats of the cluster's other agents")?;
    let samples = bus.samples(subject::samples(&cluster.name)).await?;

    let sampler = Sampler {
        cluster: cluster.clone(),
        peers: Mutex::default(),
    };
    cluster.agent.spawn_until_stopping(async move {
        let follow_peers = heartbeats.for_each(|message| {
            sampler.on_heartbeat(&message.payload);
            ready(())
        });
        let follow_samples = samples.for_each(|sample| {
            sampler.on_sample(&sample);
            ready(())
        });
        tokio::join!(follow_peers, follow_samples, sampler.run());
    });
    Ok(())
}

struct Sampler {
    cluster: Arc<ClusterContext>,
    peers: Mutex<Peers>,
}

impl Sampler {
    /// Notes the heartbeat of a service's agent that has the same cluster.
    fn on_heartbeat(&self, payload: &[u8]) {
        let Ok(heartbeat) = wire::decode::<Heartbeat>(payload) else {
            return;
        };

        let has_this_cluster = heartbeat.cluster_uid.as_deref() == Some(self.cluster.api.uid());
        if has_this_cluster && heartbeat.queue.lane.is_shared() {
            self.peers.lock().record(heartbeat);
        }
    }

    /// Stores a reading that another agent took.
    fn on_sample(&self, sample: &Sample) {
        let About::Node(about) = &sample.about else {
            return;
        };
        let Some(reading) = &about.reading else {
            return;
        };

        if reading.via != Via::Node && sample.agent == self.cluster.agent.name {
            return;
        }

        let cached = CachedReading::received(reading.clone(), sample.interval);
        self.cluster.kubelets.update(&about.node, |latest| {
            if sample.is_from_site() {
                latest.store_from_site(cached);
            } else {
                latest.store(cached);
            }
        });
    }

    /// Samples the cluster and this agent's nodes at each interval, for as long as it is awaited.
    async fn run(&self) {
        let agent = &self.cluster.agent;
        let interval = self.cluster.kubelets.config().interval.duration();

        // Start counting pods now, so that the first samples have the counts.
        self.cluster.kubelets.pod_counts();
        // Until every other agent's heartbeat has arrived, all nodes would seem to be this one's.
        tokio::time::sleep(HEARTBEAT.duration() + Duration::from_secs(1)).await;

        let mut nodes = Vec::new();
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let started = ticks.tick().await;
            let is_api_up = self.sample_cluster(&mut nodes).await;

            for node in &nodes {
                tokio::time::sleep_until(started + interval / BATCHES * batch_of(node)).await;
                if self.peers.lock().is_owner(&agent.name, &node.name) {
                    let sampling = sample_node(self.cluster.clone(), node.clone(), is_api_up);
                    tokio::spawn(agent.stopping.clone().run_until_cancelled_owned(sampling));
                }
            }
        }
    }

    /// Publishes the cluster's own sample, updates `nodes`, and returns whether the API is up.
    ///
    /// While it is down, `nodes` stays as it was, since their kubelets can still be read.
    async fn sample_cluster(&self, nodes: &mut Vec<Arc<NodeSummary>>) -> bool {
        let cluster = &self.cluster;
        let pending_csrs = cluster.cache.reader().read(|view| {
            *nodes = view.nodes().cloned().map(Arc::new).collect();
            count_pending_csrs(view)
        });
        let is_up = pending_csrs.is_ok();

        nodes.sort_by_cached_key(|node| batch_of(node));
        let names: HashSet<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
        cluster.kubelets.retain(|name| names.contains(name));

        let certificates = ["cluster_ca", "agent_client"]
            .into_iter()
            .zip(cluster.api.expiries())
            .filter_map(|(name, expires)| Some((name.to_owned(), expires?)))
            .collect();
        let sample = ClusterSample {
            is_up,
            pending_csrs: pending_csrs.unwrap_or_default(),
            certificates,
        };
        publish_cluster(cluster, sample).await;

        is_up
    }
}

/// Reads one node's kubelet if that is due, and publishes the node's sample.
async fn sample_node(cluster: Arc<ClusterContext>, node: Arc<NodeSummary>, is_api_up: bool) {
    let kubelets = &cluster.kubelets;
    let config = kubelets.config();

    let is_good_enough = |cached: &CachedReading| match cached.reading.via {
        Via::Node => cached.reading.outcome.is_ok(),
        // `muster nodes`, or the node's previous owner, may have read it in this interval.
        _ => cached.taken.elapsed() < config.interval.duration() * 3 / 4,
    };
    let reading = kubelets.read(&node, config.timeout, is_good_enough).await;

    let facts = is_api_up.then(|| kubelets.facts(&node));
    publish_node(&cluster, &node, facts, reading).await;
}

/// Returns the number of pending CSRs, or `None` if the agent may not watch CSRs.
fn count_pending_csrs(view: &View<'_>) -> Option<usize> {
    if view.csr_refusal().is_some() {
        return None;
    }
    let pending = view.requests().filter(|csr| csr.state == State::Pending);
    Some(pending.count())
}

/// Returns the batch in which a node is read. It is the same in every interval.
fn batch_of(node: &NodeSummary) -> u32 {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&node.name);
    (hash % u64::from(BATCHES)) as u32
}
