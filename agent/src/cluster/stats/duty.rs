//! The standing duty of a service's agent: a sample of each of its nodes, in each interval.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use muster_bus::{During, Error};
use muster_cluster::csr::State;
use muster_cluster::nodes::NodeSummary;
use muster_messages::call::{HEARTBEAT, Heartbeat};
use muster_messages::sample::{About, ClusterSample, Sample, Via};
use muster_messages::task::Role;
use muster_messages::{subject, wire};
use tokio::time::{Instant, MissedTickBehavior};

use super::peers::Peers;
use super::{ClusterRole, Heard, lock};

/// Nodes are read in this many batches, spread over the interval.
const BATCHES: u32 = 150;

struct Duty {
    role: Arc<ClusterRole>,
    peers: Mutex<Peers>,
}

pub(in crate::cluster) async fn start(role: &Arc<ClusterRole>) -> Result<(), Error> {
    let (shared, duty) = (
        &role.shared,
        Arc::new(Duty {
            role: role.clone(),
            peers: Mutex::default(),
        }),
    );
    let heartbeats = shared
        .bus
        .client()
        .subscribe(subject::heartbeats(&Role::Cluster(role.name.clone())));
    let heartbeats = heartbeats
        .await
        .during("listen for the cluster's other agents")?;
    let samples = shared.bus.samples(subject::samples(&role.name)).await?;
    shared.duties.spawn(
        shared
            .stopping
            .clone()
            .run_until_cancelled_owned(async move {
                let heartbeats = heartbeats
                    .map(|message| duty.hear_peer(&message.payload))
                    .collect::<()>();
                tokio::join!(
                    heartbeats,
                    samples
                        .map(|sample| duty.hear_sample(&sample))
                        .collect::<()>(),
                    duty.rounds()
                );
            }),
    );
    Ok(())
}

impl Duty {
    fn hear_peer(&self, payload: &[u8]) {
        let is_peer = |beat: &Heartbeat| {
            beat.queue.lane.is_shared()
                && beat.cluster_uid.as_deref() == Some(self.role.cluster.uid())
        };
        if let Some(heartbeat) = wire::decode(payload).ok().filter(is_peer) {
            lock(&self.peers).note(heartbeat);
        }
    }

    fn hear_sample(
        &self,
        Sample {
            agent,
            interval,
            about,
            ..
        }: &Sample,
    ) {
        if let About::Node(sample) = about
            && let Some(reading) = &sample.reading
            && (reading.via == Via::Node || *agent != self.role.shared.name)
        {
            self.role.stats.kubelet(&sample.node).note(
                reading,
                Instant::now(),
                Sample::currency_of(*interval),
            );
        }
    }

    async fn rounds(self: &Arc<Self>) {
        let interval = self.role.stats.config.interval.duration();
        self.role.census();
        // Until every other agent has been heard, all nodes would seem to be this one's.
        tokio::time::sleep(HEARTBEAT.duration() + Duration::from_secs(1)).await;
        let (mut ticks, mut nodes) = (tokio::time::interval(interval), Vec::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let started = ticks.tick().await;
            // Kubelets can still be read while the API server can't.
            let is_up = self.survey(&mut nodes).await;
            for node in &nodes {
                tokio::time::sleep_until(started + interval / BATCHES * batch(node)).await;
                if lock(&self.peers).leave_to(&self.role.shared.name, &node.name) {
                    let work = self.clone().attend(node.clone(), is_up, interval);
                    tokio::spawn(
                        self.role
                            .shared
                            .stopping
                            .clone()
                            .run_until_cancelled_owned(work),
                    );
                }
            }
        }
    }

    /// Publishes the cluster's own sample, and brings `nodes` up to date. Returns whether they could be read.
    async fn survey(&self, nodes: &mut Vec<Arc<NodeSummary>>) -> bool {
        let role = &self.role;
        let seen = role.mirror.reader().read(|view| {
            *nodes = view.nodes().cloned().map(Arc::new).collect();
            view.csr_refusal().is_none().then(|| {
                view.requests()
                    .filter(|csr| csr.state == State::Pending)
                    .count()
            })
        });
        nodes.sort_by_cached_key(|node| batch(node));
        let names: HashSet<_> = nodes.iter().map(|node| &node.name).collect();
        lock(&role.stats.kubelets).retain(|name, _| names.contains(name));

        let expiries = ["cluster_ca", "agent_client"]
            .into_iter()
            .zip(role.cluster.expiries());
        let certificates = expiries
            .filter_map(|(name, time)| Some((name.to_owned(), time?)))
            .collect();
        let is_up = seen.is_ok();
        role.publish(About::Cluster(ClusterSample {
            is_up,
            pending_csrs: seen.ok().flatten(),
            certificates,
        }))
        .await;
        is_up
    }

    async fn attend(self: Arc<Self>, node: Arc<NodeSummary>, is_up: bool, interval: Duration) {
        let role = &self.role;
        // A list, or the node's last owner, may have read it in this interval already.
        let will_do = |Heard { reading, at, .. }: &Heard| match reading.via {
            Via::Node => reading.outcome.is_ok(),
            _ => at.elapsed() < interval * 3 / 4,
        };
        let reading = role.read(&node, role.stats.config.timeout, will_do).await;
        role.publish(role.about(&node, is_up.then(|| role.facts(&node)), reading))
            .await;
    }
}

fn batch(node: &NodeSummary) -> u32 {
    (BuildHasherDefault::<DefaultHasher>::default().hash_one(&node.name) % u64::from(BATCHES))
        as u32
}
