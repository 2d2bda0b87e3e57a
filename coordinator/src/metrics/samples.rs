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
const SWEEP: Duration = Duration::from_secs(60);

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

#[derive(Clone)]
struct Latest {
    site: SiteName,
    facts: Option<Lapsing<Facts>>,
    reading: Option<Lapsing<Reading>>,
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
            About::Cluster(value) => drop(self.clusters.insert(cluster, Lapsing { value: value.into(), until })),
            About::Node(sample) => self.note_node(cluster, *sample, until),
        }
    }

    fn note_node(
        &mut self,
        cluster: ClusterName,
        NodeSample { node, site, facts, reading }: NodeSample,
        until: Instant,
    ) {
        let is_default_site = *site == *cluster;
        let key = (cluster, node);
        if self.nodes.len() >= MOST_NODES && !self.nodes.contains_key(&key) {
            return;
        }
        let latest = self.nodes.entry(key).or_insert_with(|| Latest { site: site.clone(), facts: None, reading: None });
        // The cluster role always gives the default, where a node's own agent may know better.
        if !is_default_site {
            latest.site = site;
        }
        if let Some(facts) = facts {
            latest.facts = Some(Lapsing { value: facts.into(), until });
        }
        let current = latest.reading.as_ref().and_then(Lapsing::get);
        if let Some(reading) = reading.filter(|new| current.is_none_or(|current| new.replaces(current))) {
            latest.reading = Some(Lapsing { value: reading.into(), until });
        }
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
            let placed = |(key, latest): (&Key, &Latest)| {
                (key.clone(), Latest { site: state.sites.get(key).unwrap_or(&latest.site).clone(), ..latest.clone() })
            };
            (state.nodes.iter().map(placed).collect::<Vec<_>>(), state.clusters.clone())
        };
        page.clusters(&clusters.iter().map(|(name, sample)| (&**name, &*sample.value)).collect::<Vec<_>>());
        let nodes = nodes.iter().map(|((cluster, node), Latest { site, facts, reading })| {
            Node::new([cluster, site, node], facts.as_ref().map(|it| &*it.value), reading.as_ref().map(|it| &*it.value))
        });
        page.nodes(&nodes.collect::<Vec<_>>());
    }

    fn note_record(&self, Stored { value: HostRecord { cluster, machine, route, .. }, .. }: Stored<HostRecord>) {
        self.lock().sites.insert((cluster, machine.name.to_string()), route.site);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) async fn listen(shared: &Arc<Shared>) -> Result<Arc<Samples>, Error> {
    let (samples, arriving) = (Arc::new(Samples::default()), shared.bus.samples(subject::SAMPLES.to_owned()).await?);
    let (this, kept) = (shared.clone(), samples.clone());
    shared.spawn(async move {
        let records = this.store.follow("host.>", |record| kept.note_record(record));
        let sweeps = async {
            loop {
                tokio::time::sleep(SWEEP).await;
                kept.lock().sweep();
            }
        };
        tokio::join!(arriving.map(|sample| kept.lock().note(sample)).collect::<()>(), records, sweeps);
    });
    Ok(samples)
}
