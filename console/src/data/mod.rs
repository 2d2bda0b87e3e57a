//! What has been read from the coordinator, shared by all pages and tabs.

mod feed;
mod history;
mod job;
mod nodes;

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use muster_client::{Client, Error};
use muster_messages::api::JobInfo;
use muster_messages::api::audit::{AuditEntry, AuditRequest};
use muster_messages::api::sites::SiteStatus;
use muster_messages::failure::describe;
use muster_messages::stage::Csr;
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, JobId, Moment};
use parking_lot::Mutex;

pub(crate) use self::feed::Snapshot;
use self::feed::{Feed, Feeds, Pace, Source};
pub(crate) use self::history::{NodeKey, NodeRequest};
pub(crate) use self::job::LiveJob;
pub(crate) use self::nodes::{Inventory, Node, Usage};

/// For one job's tasks. A read costs only what has changed.
const INCREMENTAL: Pace = Pace {
    shortest_pause: Duration::from_millis(250),
    pause_factor: 0,
    is_optional: false,
};
/// For the list of jobs, whose counts show progress.
const FREQUENT: Pace = Pace {
    shortest_pause: Duration::from_millis(400),
    pause_factor: 20,
    is_optional: false,
};
/// For lists that grow with the fleet.
const RELAXED: Pace = Pace {
    shortest_pause: Duration::from_secs(2),
    pause_factor: 40,
    is_optional: false,
};
/// For a node's timeline, for which the audit log is searched.
const SEARCHED: Pace = Pace {
    is_optional: true,
    ..RELAXED
};
/// For resource usage, for which kubelets may be asked.
const MEASURED: Pace = Pace {
    shortest_pause: Duration::from_secs(10),
    pause_factor: 20,
    is_optional: true,
};

/// How many jobs are kept with their tasks, and how many results of each other kind of query.
const KEPT_JOBS: usize = 16;
const KEPT_QUERIES: usize = 32;

/// The pending CSRs of one cluster, or why they are not known.
pub(crate) type ClusterCsrs = (ClusterName, Result<Vec<Csr>, Error>);

/// The feeds of one console.
pub(crate) struct Data {
    pub(crate) client: Client,
    scope: QueueScope,
    jobs: Arc<Feed<Vec<JobInfo>>>,
    sites: Arc<Feed<Vec<SiteStatus>>>,
    inventory: Arc<Feed<Inventory>>,
    csrs: Arc<Feed<Vec<ClusterCsrs>>>,
    job: Feeds<JobId, LiveJob>,
    usage: Feeds<Vec<(ClusterName, String)>, Usage>,
    history: Feeds<NodeKey, Vec<NodeRequest>>,
    /// By the age of the oldest entry.
    audit: Feeds<Option<SignedDuration>, Vec<AuditEntry>>,
}

/// Returns a feed that calls `read` with its own copy of `client` and `scope`.
fn feed<T, F>(
    client: &Client,
    scope: &QueueScope,
    pace: Pace,
    read: impl Fn(Client, QueueScope) -> F + Send + Sync + 'static,
) -> Arc<Feed<T>>
where
    T: Send + Sync + 'static,
    F: Future<Output = Result<T, Error>> + Send + 'static,
{
    let client = client.clone();
    let scope = scope.clone();
    Feed::new(pace, move |_| {
        let reading = read(client.clone(), scope.clone());
        async move { reading.await.map(Arc::new) }
    })
}

impl Data {
    pub(crate) fn new(client: Client, scope: QueueScope) -> Self {
        let jobs = async |client: Client, _| Ok(client.jobs().await?.value);
        let sites = async |client: Client, scope| Ok(client.sites(&scope).await?.value);
        Self {
            jobs: feed(&client, &scope, FREQUENT, jobs),
            sites: feed(&client, &scope, RELAXED, sites),
            inventory: feed(&client, &scope, RELAXED, nodes::read_inventory),
            csrs: feed(&client, &scope, RELAXED, read_csrs),
            job: Feeds::new(KEPT_JOBS),
            usage: Feeds::new(KEPT_QUERIES),
            history: Feeds::new(KEPT_QUERIES),
            audit: Feeds::new(KEPT_QUERIES),
            client,
            scope,
        }
    }

    pub(crate) fn is_embedded(&self) -> bool {
        !self.scope.is_shared()
    }

    /// Has a job read again before it is next shown.
    pub(crate) fn expire_job(&self, id: &JobId) {
        self.job.forget(id);
    }

    fn job_feed(&self, id: &JobId) -> Arc<Feed<LiveJob>> {
        self.job.get_or(id.clone(), || {
            let client = self.client.clone();
            let id = id.clone();
            Feed::new(INCREMENTAL, move |last| {
                job::read(client.clone(), id.clone(), last)
            })
        })
    }
}

async fn read_csrs(client: Client, scope: QueueScope) -> Result<Vec<ClusterCsrs>, Error> {
    let agents = client.agents_of(&scope).await?.value;
    let mut lists = Vec::new();
    for cluster in agents.clusters() {
        let csrs = client.csrs(cluster, None, &scope).await;
        lists.push((cluster.clone(), csrs.map(|csrs| csrs.value)));
    }
    Ok(lists)
}

/// How old a page's data is.
#[derive(Clone, Default)]
pub(crate) struct Freshness {
    /// When its oldest part was read.
    pub(crate) read_at: Option<Timestamp>,
    /// Why some of it can't be read again.
    pub(crate) problem: Option<String>,
}

/// Reads the data for one page, and remembers which feeds the page depends on.
pub(crate) struct Reader<'a> {
    pub(crate) data: &'a Data,
    sources: Mutex<Vec<(Arc<dyn Source>, u64)>>,
    freshness: Mutex<Freshness>,
    /// How long it waits for data of which there is no recent value.
    long_wait: Duration,
}

impl<'a> Reader<'a> {
    /// Returns a reader for a whole page. It waits for as long as the client repeats a request.
    pub(crate) fn new(data: &'a Data) -> Self {
        Self::waiting(data, Duration::from_secs(8))
    }

    /// Returns a reader that waits no longer than this for any data.
    pub(crate) fn waiting(data: &'a Data, long_wait: Duration) -> Self {
        Self {
            data,
            sources: Mutex::default(),
            freshness: Mutex::default(),
            long_wait,
        }
    }

    /// Keeps the page's feeds going, and returns whether any has changed since it was read.
    pub(crate) fn is_outdated(&self) -> bool {
        let sources = self.sources.lock();
        let changed = sources
            .iter()
            .filter(|(source, version)| source.clone().poll() != *version);
        changed.count() > 0
    }

    pub(crate) fn freshness(&self) -> Freshness {
        self.freshness.lock().clone()
    }

    async fn read<T: Send + Sync + 'static>(&self, feed: &Arc<Feed<T>>) -> Snapshot<T> {
        let snapshot = feed.get(self.long_wait).await;
        self.sources.lock().push((feed.clone(), snapshot.version));
        if snapshot.value.is_none() {
            return snapshot;
        }

        let mut freshness = self.freshness.lock();
        freshness.read_at = freshness
            .read_at
            .into_iter()
            .chain([snapshot.read_at])
            .min();
        if let Some(error) = &snapshot.error {
            freshness.problem = Some(describe(&**error));
        } else if snapshot.is_stalled {
            freshness
                .problem
                .get_or_insert("The coordinator is slow to answer.".to_owned());
        }
        snapshot
    }

    /// Returns the jobs, newest first.
    pub(crate) async fn jobs(&self) -> Snapshot<Vec<JobInfo>> {
        self.read(&self.data.jobs).await
    }

    /// Returns the sites, by name.
    pub(crate) async fn sites(&self) -> Snapshot<Vec<SiteStatus>> {
        self.read(&self.data.sites).await
    }

    pub(crate) async fn inventory(&self) -> Snapshot<Inventory> {
        self.read(&self.data.inventory).await
    }

    pub(crate) async fn csrs(&self) -> Snapshot<Vec<ClusterCsrs>> {
        self.read(&self.data.csrs).await
    }

    pub(crate) async fn job(&self, id: &JobId) -> Snapshot<LiveJob> {
        self.read(&self.data.job_feed(id)).await
    }

    /// Returns the resource usage of these nodes, if that is known by now.
    pub(crate) async fn usage(&self, nodes: &[&Node]) -> Option<Arc<Usage>> {
        let Data { client, scope, .. } = self.data;
        let wanted = nodes::hostnames(nodes);
        let source = self.data.usage.get_or(wanted.clone(), || {
            feed(client, scope, MEASURED, move |client, scope| {
                nodes::read_usage(client, scope, wanted.clone())
            })
        });
        self.read(&source).await.value
    }

    /// Returns what has happened to a node, newest first.
    pub(crate) async fn history(&self, node: NodeKey) -> Snapshot<Vec<NodeRequest>> {
        let Data { client, scope, .. } = self.data;
        let source = self.data.history.get_or(node.clone(), || {
            feed(client, scope, SEARCHED, move |client, _| {
                history::read(client, node.clone())
            })
        });
        self.read(&source).await
    }

    /// Returns the audit log's entries up to this age, oldest first.
    pub(crate) async fn audit(&self, age: Option<SignedDuration>) -> Snapshot<Vec<AuditEntry>> {
        let Data { client, scope, .. } = self.data;
        let read = move |client: Client, _| async move {
            let mut request = AuditRequest::default();
            request.since = age.map(|age| Moment(Timestamp::now() - age));
            Ok(client.audit(&request).await?.value)
        };
        let source = self
            .data
            .audit
            .get_or(age, || feed(client, scope, RELAXED, read));
        self.read(&source).await
    }
}
