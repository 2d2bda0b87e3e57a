//! `Logs`: finds the sources of the logs that a job asks for, and how to reach each one.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::ApiError;
use muster_messages::host::HostRecord;
use muster_messages::job::{JobSpec, LogHost, LogSource, LogTransport, Logs};
use muster_messages::query::{LogLocations, Query};
use muster_messages::task::QueueScope;
use muster_messages::value::{NodeName, SiteName};

use crate::error::Error;
use crate::fleet::Fleet;
use crate::store::{HostRecords, MAX_IN_FLIGHT};

/// The directory of the source that holds the cluster's objects and events.
const RESOURCES_DIRECTORY: &str = "resources";

/// Returns the sources of a job, with the address and SSH settings of each host filled in.
///
/// A job that names its hosts works without a cluster agent, since the cluster may be what is
/// broken.
pub(super) async fn find_sources(
    fleet: &Fleet,
    logs: &Logs,
    lane: &QueueScope,
) -> Result<Vec<LogSource>, ApiError> {
    let names = logs.hosts.iter().filter_map(|host| host.name.clone());
    let names: Vec<_> = names.collect();
    let query = Query::Whereabouts(names.clone());
    let queries = &fleet.queries;
    let managed = logs.common.managed.as_ref();
    let locations = match queries.query(lane, &logs.cluster(), managed, query).await {
        Ok(locations) => Some(locations),
        Err(failure) if logs.hosts.is_empty() => return Err(failure.into()),
        Err(_) => None,
    };
    let has_cluster_agent = locations.is_some();

    let locations: LogLocations = locations.unwrap_or_default();
    let sites = match &locations.uid {
        Some(uid) => fleet.sites(lane, &logs.common, uid, names).await?,
        None => assigned_sites(fleet, logs).await?,
    };

    let finder = SourceFinder {
        hosts: &fleet.hosts,
        logs,
        locations,
        sites,
    };
    let mut sources: Vec<_> = stream::iter(finder.candidates())
        .map(|candidate| finder.complete(candidate))
        .buffered(MAX_IN_FLIGHT)
        .try_collect()
        .await?;

    if has_cluster_agent && let Ok(folder) = RESOURCES_DIRECTORY.parse() {
        sources.push(LogSource {
            folder,
            means: LogTransport::Api,
            host: LogHost::default(),
        });
    }
    Ok(sources)
}

/// Returns the assigned sites of a job's cluster. Without a cluster agent, only its name is known.
async fn assigned_sites(fleet: &Fleet, logs: &Logs) -> Result<BTreeMap<NodeName, SiteName>, Error> {
    let cluster = logs.cluster();
    let assignments = fleet.assignments.snapshot().await?;
    Ok(assignments
        .values()
        .filter(|record| record.cluster == cluster && record.managed == logs.common.managed)
        .map(|record| (record.name.clone(), record.assignment.site.clone()))
        .collect())
}

/// Combines what the job, the host records and the cluster say about each source.
struct SourceFinder<'a> {
    hosts: &'a HostRecords,
    logs: &'a Logs,
    locations: LogLocations,
    /// The sites of the named nodes, including those that have no host record.
    sites: BTreeMap<NodeName, SiteName>,
}

/// A source whose SSH settings are not complete yet.
struct Candidate {
    source: LogSource,
    /// What the job says about the source's host.
    requested: LogHost,
}

impl SourceFinder<'_> {
    /// Returns the hosts that the job names, or else all sources that the cluster knows.
    fn candidates(&self) -> Vec<Candidate> {
        if !self.logs.hosts.is_empty() {
            let hosts = self.logs.hosts.iter();
            return hosts.filter_map(|host| self.candidate_for(host)).collect();
        }
        let unrequested = |source: &LogSource| Candidate {
            source: source.clone(),
            requested: LogHost::default(),
        };
        self.locations.parts.iter().map(unrequested).collect()
    }

    /// Returns the cluster's source of the host's name, unless the job gives the host's address.
    fn candidate_for(&self, host: &LogHost) -> Option<Candidate> {
        let folder = host.folder()?;
        let known = match (&host.name, &host.address) {
            (Some(name), None) => self.known_source(name).cloned(),
            _ => None,
        };
        let source = known.unwrap_or_else(|| LogSource {
            folder,
            means: LogTransport::Ssh,
            host: host.clone(),
        });
        Some(Candidate {
            source,
            requested: host.clone(),
        })
    }

    fn known_source(&self, name: &NodeName) -> Option<&LogSource> {
        let suffix = format!("/{name}");
        self.locations.parts.iter().find(|source| {
            source.host.name.as_ref() == Some(name) || source.folder.ends_with(&suffix)
        })
    }

    /// Fills in the SSH settings of a source.
    ///
    /// Each setting comes from the first that has it: the job's host, the job's defaults, the host
    /// record, the cluster, or a guess.
    async fn complete(&self, candidate: Candidate) -> Result<LogSource, Error> {
        let Candidate {
            mut source,
            requested,
        } = candidate;
        if source.means != LogTransport::Ssh {
            return Ok(source);
        }
        let name = source.host.name.clone();

        let mut defaults = LogHost::default();
        defaults.reach = self.logs.defaults.clone();

        let mut recorded = LogHost::default();
        recorded.reach.site = name.as_ref().and_then(|name| self.sites.get(name)).cloned();
        if let Some(name) = &name
            && let Some(record) = self.record(name).await?
        {
            recorded.host_key = record.pinned_key().cloned();
            recorded.reach = record.route.reach();
            recorded.address = Some(record.route.address);
        }

        let mut guessed = LogHost::default();
        let addresses = &self.locations.addresses;
        let node_address = name.as_ref().and_then(|name| addresses.get(name)).cloned();
        guessed.address = node_address.or_else(|| requested.name.as_ref()?.parse().ok());

        source.host = requested
            .or(defaults)
            .or(recorded)
            .or(source.host)
            .or(guessed);
        source.host.name = name;
        Ok(source)
    }

    /// Returns the latest record of this name in the job's cluster.
    async fn record(&self, name: &NodeName) -> Result<Option<HostRecord>, Error> {
        let is_in_cluster = |record: &HostRecord| match &self.locations.uid {
            Some(uid) => record.cluster_uid == *uid,
            None => {
                record.cluster == self.logs.cluster() && record.managed == self.logs.common.managed
            }
        };
        let records = self.hosts.named(name).await?;
        Ok(records.into_iter().rfind(is_in_cluster))
    }
}
