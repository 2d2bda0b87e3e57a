//! All that has happened to one node: the requests about it, and the events of its tasks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_client::{Client, Error};
use muster_messages::api::TaskStatus;
use muster_messages::api::audit::{AuditEntry, AuditRequest};
use muster_messages::event::Body;
use muster_messages::value::{ClusterName, SiteName};

/// Events are read for this many of the latest jobs. Earlier jobs have only their audit entries.
const JOBS_WITH_EVENTS: usize = 20;
const CONCURRENT_READS: usize = 4;

/// The names under which jobs may have known a node.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct NodeKey {
    pub(crate) cluster: ClusterName,
    pub(crate) name: String,
    /// A job that gives no name for a host knows it by its address.
    pub(crate) place: Option<(SiteName, String)>,
}

/// One request about the node.
pub(crate) struct NodeRequest {
    /// Its targets are only those that stand for the node.
    pub(crate) entry: AuditEntry,
    /// If it made a job: each status that the node's task has had, oldest first.
    pub(crate) changes: Vec<(Timestamp, TaskStatus)>,
}

pub(super) async fn read(client: Client, node: NodeKey) -> Result<Vec<NodeRequest>, Error> {
    let by_address = async {
        match &node.place {
            Some((site, address)) => entries_about(&client, address, Some(site)).await,
            None => Ok(Vec::new()),
        }
    };
    let (mut entries, by_address) =
        futures::try_join!(entries_about(&client, &node.name, None), by_address)?;
    for entry in by_address {
        // The entry of a job that has ended has both the address and the name.
        match entries.iter_mut().find(|known| known.id == entry.id) {
            Some(known) => known.merge(entry),
            None => entries.push(entry),
        }
    }
    entries.retain(|entry| entry.clusters.is_empty() || entry.clusters.contains(&node.cluster));

    // A job's first entry is its submission. Later ones are pauses and the like.
    entries.sort_by_key(|entry| entry.at);
    let mut seen_jobs = BTreeSet::new();
    let mut is_submission = |entry: &AuditEntry| {
        entry.allowed
            && entry
                .job
                .as_ref()
                .is_some_and(|job| seen_jobs.insert(job.clone()))
    };
    let mut marked = Vec::from_iter(
        entries
            .into_iter()
            .map(|entry| (is_submission(&entry), entry)),
    );
    marked.sort_by_key(|(_, entry)| Reverse(entry.at));
    for (wants_events, _) in marked
        .iter_mut()
        .filter(|(is_submission, _)| *is_submission)
        .skip(JOBS_WITH_EVENTS)
    {
        *wants_events = false;
    }

    stream::iter(marked)
        .map(|(wants_events, entry)| with_changes(&client, entry, wants_events))
        .buffered(CONCURRENT_READS)
        .try_collect()
        .await
}

async fn entries_about(
    client: &Client,
    name: &str,
    site: Option<&SiteName>,
) -> Result<Vec<AuditEntry>, Error> {
    let mut request = AuditRequest::default();
    request.node = Some(name.to_owned());
    request.site = site.and_then(|site| site.parse().ok());

    let mut entries = client.audit(&request).await?.value;
    for entry in &mut entries {
        entry
            .targets
            .retain(|target| request.matches_target(target));
    }
    Ok(entries)
}

async fn with_changes(
    client: &Client,
    entry: AuditEntry,
    wants_events: bool,
) -> Result<NodeRequest, Error> {
    let mut changes = Vec::new();
    if wants_events && let Some(job) = &entry.job {
        let targets = entry.targets.iter().map(|target| &*target.name).collect();
        let events = match client.events_of(job, &targets).await {
            // The job has been pruned. Its audit entry is kept for longer.
            Err(Error::Refused(_)) => Vec::new(),
            result => result?.value,
        };
        for event in events {
            if let Body::TaskChanged(change) = event.body {
                changes.push((event.time, change.status));
            }
        }
    }
    Ok(NodeRequest { entry, changes })
}
