//! The latest samples. Each part lapses by itself, so a removed node's series go away.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use muster_bus::Error;
use muster_messages::host::HostRecord;
use muster_messages::sample::{About, ClusterSample, Facts, NodeSample, Reading, Sample};
use muster_messages::subject;
use muster_messages::value::{ClusterName, SiteName};
use muster_metrics::{Node, Page};
use tokio::time::Instant;

use crate::Shared;
use crate::store::Stored;

/// A node agent can make up names, which must not fill the memory.
const MOST_NODES: usize = 200_000;
const SWEEP: Duration = Duration::from_secs(300);

type Key = (ClusterName, String);

#[derive(Default)]
pub(super) struct Samples(Mutex<State>);

#[derive(Default)]
struct State {
    nodes: BTreeMap<Key, Latest>,
    clusters: BTreeMap<ClusterName, Lapsing<ClusterSample>>,
    /// From host records, which know better than a sample's sender.
    sites: HashMap<Key, SiteName>,
}

/// Each part with the site that its sender gave.
#[derive(Clone, Default)]
struct Latest {
    facts: Option<Lapsing<(Facts, SiteName)>>,
    reading: Option<Lapsing<(Reading, SiteName)>>,
}

impl Latest {
    /// It depends on nothing that one coordinator could remember and another not.
    fn site(&self, cluster: &ClusterName) -> SiteName {
        let given = [
            self.facts.as_ref().map(|it| &it.value.1),
            self.reading.as_ref().map(|it| &it.value.1),
        ];
        given
            .into_iter()
            .flatten()
            .find(|site| ***site != **cluster)
            .cloned()
            .unwrap_or_else(|| cluster.into())
    }
}

#[derive(Clone)]
struct Lapsing<T> {
    value: Arc<T>,
    until: Instant,
}

impl<T> Lapsing<T> {
    fn get(&self) -> Option<&T> {
        (Instant::now() < self.until).then_some(&self.value)
    }
}

impl State {
    fn note(&mut self, sample: Sample) {
        let (until, Sample { cluster, about, .. }) = (Instant::now() + sample.lifetime(), sample);
        match about {
            About::Cluster(value) => drop(self.clusters.insert(
                cluster,
                Lapsing {
                    value: value.into(),
                    until,
                },
            )),
            About::Node(sample) => self.note_node(cluster, *sample, until),
        }
    }

    fn note_node(
        &mut self,
        cluster: ClusterName,
        NodeSample {
            node,
            site,
            facts,
            reading,
        }: NodeSample,
        until: Instant,
    ) {
        let key = (cluster, node);
        if self.nodes.len() >= MOST_NODES && !self.nodes.contains_key(&key) {
            return;
        }
        let latest = self.nodes.entry(key).or_default();
        if let Some(facts) = facts {
            latest.facts = Some(Lapsing {
                value: (facts, site.clone()).into(),
                until,
            });
        }
        let current = latest.reading.as_ref().and_then(Lapsing::get);
        if let Some(reading) =
            reading.filter(|new| current.is_none_or(|(current, _)| new.replaces(current)))
        {
            latest.reading = Some(Lapsing {
                value: (reading, site).into(),
                until,
            });
        }
    }

    /// An agent may go on after its Node is deleted, or may have the wrong name.
    fn is_real(&self, (cluster, _): &Key, latest: &Latest) -> bool {
        latest.facts.is_some()
            || !self
                .clusters
                .get(cluster)
                .is_some_and(|sample| sample.value.is_up)
    }

    fn sweep(&mut self) {
        self.clusters.retain(|_, sample| sample.get().is_some());
        self.nodes.retain(|_, latest| {
            latest.facts.take_if(|facts| facts.get().is_none());
            latest.reading.take_if(|reading| reading.get().is_none());
            latest.facts.is_some() || latest.reading.is_some()
        });
    }
}

impl Samples {
    pub(super) fn show(&self, page: &mut Page) {
        // The page is written from a copy, so that samples do not wait for it.
        let (nodes, clusters) = {
            let mut state = self.lock();
            state.sweep();
            let real = state
                .nodes
                .iter()
                .filter(|(key, latest)| state.is_real(key, latest));
            let placed = real.map(|(key, latest)| {
                (
                    key.clone(),
                    state
                        .sites
                        .get(key)
                        .cloned()
                        .unwrap_or_else(|| latest.site(&key.0)),
                    latest.clone(),
                )
            });
            (placed.collect::<Vec<_>>(), state.clusters.clone())
        };
        page.clusters(
            &clusters
                .iter()
                .map(|(name, sample)| (&**name, &*sample.value))
                .collect::<Vec<_>>(),
        );
        let nodes = nodes
            .iter()
            .map(|((cluster, node), site, Latest { facts, reading })| {
                Node::new(
                    [cluster, site, node],
                    facts.as_ref().map(|it| &it.value.0),
                    reading.as_ref().map(|it| &it.value.0),
                )
            });
        page.nodes(&nodes.collect::<Vec<_>>());
    }

    /// A watch does not show a deleted record, so all are read again from time to time.
    async fn follow_records(&self, shared: &Shared) {
        let entry = |Stored {
                         value:
                             HostRecord {
                                 cluster,
                                 machine,
                                 route,
                                 ..
                             },
                         ..
                     }| { ((cluster, machine.name.to_string()), route.site) };
        loop {
            if let Ok((present, later)) = shared.store.watch("host.>").await {
                self.lock().sites = present.into_iter().map(entry).collect();
                let changes = later
                    .map(|record| self.lock().sites.extend([entry(record)]))
                    .collect::<()>();
                let _ = tokio::time::timeout(SWEEP, changes).await;
            }
            self.lock().sweep();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn listen(shared: &Arc<Shared>) -> Result<Arc<Samples>, Error> {
    let (samples, arriving) = (
        Arc::new(Samples::default()),
        shared.bus.samples(subject::SAMPLES.to_owned()).await?,
    );
    let (this, kept) = (shared.clone(), samples.clone());
    shared.spawn(async move {
        tokio::join!(
            arriving
                .map(|sample| kept.lock().note(sample))
                .collect::<()>(),
            kept.follow_records(&this)
        );
    });
    Ok(samples)
}
