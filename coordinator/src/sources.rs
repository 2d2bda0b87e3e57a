//! Finds where the logs that a job asks for are.

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::ApiError;
use muster_messages::host::HostRecord;
use muster_messages::job::{LogHost, LogSource, Logs, Means};
use muster_messages::task::{Lane, Question, Whereabouts};
use muster_messages::value::NodeName;

use crate::api::unavailable;
use crate::{OVERLAP, Shared};

impl Shared {
    /// Hosts that are named need no cluster: it may be what is broken.
    pub(crate) async fn sources(
        &self,
        lane: &Lane,
        logs: &Logs,
    ) -> Result<Vec<LogSource>, ApiError> {
        let (cluster, managed) = (
            logs.common.cluster.clone().unwrap_or_default(),
            logs.common.managed.as_ref(),
        );
        let names = logs
            .hosts
            .iter()
            .filter_map(|host| host.name.clone())
            .collect();
        let (found, has_agent) = match self
            .ask(lane, &cluster, managed, Question::Whereabouts(names))
            .await
        {
            Ok(found) => (found, true),
            Err(failure) if logs.hosts.is_empty() => return Err(failure.into()),
            Err(_) => (Whereabouts::default(), false),
        };
        let is_its = |record: &HostRecord| match &found.uid {
            Some(uid) => record.cluster_uid == *uid,
            None => record.cluster == cluster && record.managed.as_ref() == managed,
        };
        let settle = async |(asked, part): (LogHost, LogSource)| {
            let name = part.host.name.as_ref().filter(|_| part.means == Means::Ssh);
            let records = match name {
                Some(name) => self.hosts(Some(name), 0, usize::MAX).await?.items,
                None => Vec::new(),
            };
            Ok(merge(
                asked,
                part,
                records.into_iter().rfind(is_its),
                logs,
                &found,
            ))
        };
        let lookups: Vec<_> = wanted(logs, &found).into_iter().map(settle).collect();
        let mut sources: Vec<_> = stream::iter(lookups)
            .buffered(OVERLAP)
            .try_collect()
            .await
            .map_err(unavailable)?;
        let objects = "resources".parse().ok().filter(|_| has_agent);
        sources.extend(objects.map(|folder| LogSource {
            folder,
            means: Means::Api,
            host: LogHost::default(),
        }));
        Ok(sources)
    }
}

/// Each source, with what the job says of it.
fn wanted(logs: &Logs, found: &Whereabouts) -> Vec<(LogHost, LogSource)> {
    if logs.hosts.is_empty() {
        return found
            .parts
            .iter()
            .map(|part| (LogHost::default(), part.clone()))
            .collect();
    }
    let is_called = |part: &LogSource, name: &NodeName| {
        part.host.name.as_ref() == Some(name) || part.folder.ends_with(&format!("/{name}"))
    };
    let pair = |asked: &LogHost| {
        let part = asked
            .name
            .as_ref()
            .and_then(|name| found.parts.iter().find(|part| is_called(part, name)));
        let own = LogSource {
            folder: asked.folder()?,
            means: Means::Ssh,
            host: asked.clone(),
        };
        Some((
            asked.clone(),
            part.filter(|_| asked.address.is_none())
                .cloned()
                .unwrap_or(own),
        ))
    };
    logs.hosts.iter().filter_map(pair).collect()
}

fn merge(
    asked: LogHost,
    mut part: LogSource,
    record: Option<HostRecord>,
    logs: &Logs,
    found: &Whereabouts,
) -> LogSource {
    if part.means != Means::Ssh {
        return part;
    }
    let [mut defaults, mut recorded, mut guessed] = <[LogHost; 3]>::default();
    defaults.reach = logs.defaults.clone();
    if let Some(record) = record {
        recorded.host_key = record.pinned_key().cloned();
        (recorded.reach, recorded.address) = (record.route.reach(), Some(record.route.address));
    }
    let reported = part
        .host
        .name
        .as_ref()
        .and_then(|name| found.addresses.get(name))
        .cloned();
    guessed.address = reported.or_else(|| asked.name.as_ref()?.parse().ok());
    let name = part.host.name.clone();
    part.host = asked.or(defaults).or(recorded).or(part.host).or(guessed);
    part.host.name = name;
    part
}
