//! Which nodes each site has in each cluster, and how to reach their hosts.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::ApiError;
use muster_messages::fleet::{FleetNode, FleetPage, FleetRequest};
use muster_messages::host::HostRecord;
use muster_messages::job::NodeTarget;
use muster_messages::site_stats::StatsTarget;
use muster_messages::task::QueueScope;
use muster_messages::value::{Address, ClusterName, NodeName, SiteName};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::error::Error;
use crate::fleet::Fleet;
use crate::lifetime::Lifetime;
use crate::store::Pins;

/// After a roster is made, the next waits this many times as long as that took. So it takes a
/// twentieth of the time at most, and a small cluster's is up to date at once.
const COOLDOWN_FACTOR: u32 = 20;
const MAX_COOLDOWN: Duration = Duration::from_secs(45);

/// How long a caller waits for a new roster, before it makes do with the previous one.
const RENEWAL_WAIT: Duration = Duration::from_secs(3);

/// How many pins are read at once.
const CONCURRENCY: usize = 32;

/// The nodes of one cluster that belong to a site, by site.
#[derive(Default)]
pub(super) struct Roster(HashMap<SiteName, BTreeMap<NodeName, StatsTarget>>);

impl Roster {
    pub(super) fn sites(&self) -> impl Iterator<Item = &SiteName> {
        self.0.keys()
    }

    pub(super) fn nodes_of(
        &self,
        site: &SiteName,
    ) -> impl Iterator<Item = (&NodeName, &StatsTarget)> {
        self.0.get(site).into_iter().flatten()
    }
}

/// The latest roster of each cluster. Clones share them.
#[derive(Clone)]
pub(super) struct Rosters {
    fleet: Fleet,
    pins: Pins,
    lifetime: Lifetime,
    entries: Arc<Mutex<HashMap<ClusterName, Entry>>>,
}

#[derive(Default)]
struct Entry {
    /// It stays while the cluster's Nodes can't be listed, since their hosts can still be measured.
    latest: Option<Arc<Roster>>,
    is_being_made: bool,
    cooldown_until: Option<Instant>,
}

impl Rosters {
    pub(super) fn new(fleet: Fleet, pins: Pins, lifetime: Lifetime) -> Self {
        Self {
            fleet,
            pins,
            lifetime,
            entries: Arc::default(),
        }
    }

    /// Returns a cluster's roster. It first makes a new one if there is none or `wants_new`, unless
    /// one was made too recently.
    pub(super) async fn get(&self, cluster: &ClusterName, wants_new: bool) -> Option<Arc<Roster>> {
        if self.take_turn(cluster, wants_new) {
            let (done, finished) = oneshot::channel::<()>();
            let rosters = self.clone();
            let cluster = cluster.clone();
            self.lifetime.spawn(async move {
                rosters.renew(cluster).await;
                drop(done);
            });
            let _ = tokio::time::timeout(RENEWAL_WAIT, finished).await;
        }
        self.entries.lock().get(cluster)?.latest.clone()
    }

    /// Returns whether the caller is to make a new roster now.
    fn take_turn(&self, cluster: &ClusterName, wants_new: bool) -> bool {
        let mut entries = self.entries.lock();
        let entry = entries.entry(cluster.clone()).or_default();

        let is_cooling_down = entry.cooldown_until > Some(Instant::now());
        let is_due =
            (wants_new || entry.latest.is_none()) && !is_cooling_down && !entry.is_being_made;
        entry.is_being_made |= is_due;
        is_due
    }

    async fn renew(&self, cluster: ClusterName) {
        let started = Instant::now();
        let roster = self.make(&cluster).await;
        let cooldown = (started.elapsed() * COOLDOWN_FACTOR).min(MAX_COOLDOWN);

        let mut entries = self.entries.lock();
        let entry = entries.entry(cluster).or_default();
        entry.is_being_made = false;
        entry.cooldown_until = Some(Instant::now() + cooldown);
        match roster {
            Ok(roster) => entry.latest = Some(Arc::new(roster)),
            Err(error) => tracing::debug!(?error, "could not list the sites' nodes"),
        }
    }

    async fn make(&self, cluster: &ClusterName) -> Result<Roster, ApiError> {
        let mut roster = Roster::default();
        let mut request = FleetRequest::new(cluster.clone(), None);
        loop {
            let page = self.fleet.page(&QueueScope::shared(), &request).await?;
            for Member { site, name, target } in self.members(&page).await? {
                roster.0.entry(site).or_default().insert(name, target);
            }

            request.from = page.next;
            if request.from.is_none() {
                return Ok(roster);
            }
        }
    }

    async fn members(&self, page: &FleetPage) -> Result<Vec<Member>, Error> {
        let records = self.fleet.hosts.snapshot().await?;
        let members: Vec<_> = (page.items.iter())
            .filter_map(|node| Member::of(node, records.record(&page.cluster_uid, &node.name)))
            .collect();
        drop(records);

        let with_pins = stream::iter(members).map(|member| self.add_pin(member));
        with_pins.buffer_unordered(CONCURRENCY).try_collect().await
    }

    async fn add_pin(&self, mut member: Member) -> Result<Member, Error> {
        let target = &mut member.target;
        if target.host.host_key.is_none() {
            target.pinned = match self.pins.get(&member.site, &target.host).await {
                // One host's damaged pin must not stop the stats of all others.
                Err(Error::Damaged(_)) => None,
                pinned => pinned?,
            };
        }
        Ok(member)
    }
}

/// A node that belongs to a site.
struct Member {
    site: SiteName,
    name: NodeName,
    target: StatsTarget,
}

impl Member {
    /// Returns `None` for a node that has no site, no Node or no address, or is still being joined.
    fn of(node: &FleetNode, record: Option<&HostRecord>) -> Option<Self> {
        let object = node.node.as_ref()?;
        if record.is_some_and(|record| record.joined.is_none()) && !object.ready {
            return None;
        }

        let reported: Option<Address> =
            (object.addresses.first()).and_then(|ip| ip.to_string().parse().ok());
        let mut target: NodeTarget = node.name.parse().ok()?;
        target.host_key = record.map(|record| record.machine.host_key.clone());
        let host = target.host(record.map(|record| &record.route), reported.as_ref())?;

        Some(Self {
            site: node.site()?,
            name: node.name.clone(),
            target: StatsTarget::new(host, None, object.machine_id.clone()),
        })
    }
}
