//! `Join`: ends the tasks of hosts that have already joined, without logging in to them.
//!
//! A host that is not recognized here is logged in to, which is slower but always correct.

use std::collections::HashMap;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::check::Check;
use muster_messages::failure::Failure;
use muster_messages::host::HostRecord;
use muster_messages::job::{Host, Join};
use muster_messages::query::{Query, ReadyNode};

use super::repeated_join::{Differences, JoinedHost};
use crate::decide::already_joined::{is_still_joined, matches_record};
use crate::decide::{Input, JobRecord};
use crate::error::Error;
use crate::fleet::Fleet;
use crate::node_leases::NodeLeases;
use crate::store::{HostRecords, JobStore, JobView, MAX_IN_FLIGHT};

const NAMES_PER_QUERY: usize = 500;

/// Looks for the hosts of one join that need no work.
pub(super) struct AlreadyJoined<'a> {
    pub(super) jobs: &'a JobStore,
    pub(super) hosts: &'a HostRecords,
    pub(super) leases: &'a NodeLeases,
    pub(super) fleet: &'a Fleet,
    pub(super) view: &'a JobView,
    pub(super) job: &'a JobRecord,
    pub(super) join: &'a Join,
}

/// A target that has not started.
struct Unstarted {
    index: usize,
    host: Host,
}

/// A target that has not started, and whose host record says that it has joined.
struct Candidate {
    index: usize,
    host: Host,
    record: HostRecord,
}

impl Candidate {
    fn as_joined_host(&self) -> JoinedHost<'_> {
        JoinedHost {
            index: self.index,
            machine: &self.record.machine,
            record: Some(&self.record),
        }
    }
}

impl AlreadyJoined<'_> {
    /// Ends the task of each host whose record matches the job, and whose Node is Ready.
    pub(super) async fn finish_tasks(&self) -> Result<(), Error> {
        if self.join.settings.recheck || self.job.is_dry_run() {
            return Ok(());
        }

        let mut differences = Differences::new(self.jobs, self.fleet, self.job);
        for batch in self.candidates().await?.chunks(NAMES_PER_QUERY) {
            let confirmed = match self.confirm_with_cluster(batch).await {
                Ok(confirmed) => confirmed,
                Err(failure) => {
                    let job = &self.job.id;
                    tracing::warn!(
                        %job,
                        "could not confirm which hosts have already joined, so each will be \
                         checked over SSH: {failure}"
                    );
                    break;
                }
            };

            let hosts: Vec<_> = confirmed.iter().map(|it| it.as_joined_host()).collect();
            let mut warnings = differences.warnings(&hosts).await?;

            let finishes: Vec<_> = confirmed
                .into_iter()
                .map(|candidate| self.finish_task(candidate, warnings.remove(&candidate.index)))
                .collect();
            stream::iter(finishes)
                .buffer_unordered(MAX_IN_FLIGHT)
                .try_collect::<()>()
                .await?;
        }
        Ok(())
    }

    /// Ends a candidate's task, unless another job is working on its node or a leave has changed
    /// it. A Node is Ready during its drain, and for most of a minute after its host's reset.
    async fn finish_task(
        &self,
        candidate: &Candidate,
        warning: Option<Check>,
    ) -> Result<(), Error> {
        let name = &candidate.record.machine.name;
        let is_in_doubt = self.leases.is_held_by_non_join(self.job, name).await?
            || self.hosts.is_leaving(&candidate.record).await?;
        if !is_in_doubt {
            let input = Input::AlreadyJoined(name.clone(), warning);
            self.jobs.apply(self.view, candidate.index, &input).await?;
        }
        Ok(())
    }

    async fn candidates(&self) -> Result<Vec<Candidate>, Error> {
        let unstarted = self.unstarted();
        let records = self.records_for(&unstarted).await?;

        let mut by_address = HashMap::<_, Vec<_>>::new();
        for record in &records {
            let address = (record.route.site.clone(), record.route.address.clone());
            by_address.entry(address).or_default().push(record);
        }

        let mut candidates = Vec::new();
        for Unstarted { index, host } in unstarted {
            let site = &self.view.targets[index].site;
            let Some(records) = by_address.get(&(site.clone(), host.address.clone())) else {
                continue;
            };
            let mut newest_first = records.iter().copied().rev();
            let matching =
                newest_first.find(|record| matches_record(self.join, &host, site, record));
            if let Some(record) = matching.cloned() {
                candidates.push(Candidate {
                    index,
                    host,
                    record,
                });
            }
        }
        Ok(candidates)
    }

    fn unstarted(&self) -> Vec<Unstarted> {
        let mut unstarted = Vec::new();
        for (index, task) in self.view.tasks().iter().enumerate() {
            if task.is_unstarted()
                && let Some(host) = self.job.job.host(index)
            {
                unstarted.push(Unstarted { index, host });
            }
        }
        unstarted
    }

    /// Reads the records that `targets` may have: by name if they are few, and else all of them.
    async fn records_for(&self, targets: &[Unstarted]) -> Result<Vec<HostRecord>, Error> {
        let Some(cluster_uid) = &self.job.cluster_uid else {
            return Ok(Vec::new());
        };
        let names = targets.iter().map(|target| target.host.name.as_ref());
        let all_names: Option<Vec<_>> = names.collect();

        match all_names {
            Some(names) if names.len() <= MAX_IN_FLIGHT => {
                let reads = names
                    .into_iter()
                    .map(|name| self.hosts.get(cluster_uid, name));
                Ok(try_join_all(reads).await?.into_iter().flatten().collect())
            }
            _ => self.hosts.in_cluster(cluster_uid).await,
        }
    }

    /// Returns the candidates whose Nodes the cluster agent finds Ready and unchanged.
    async fn confirm_with_cluster<'c>(
        &self,
        candidates: &'c [Candidate],
    ) -> Result<Vec<&'c Candidate>, Failure> {
        let names = candidates
            .iter()
            .map(|candidate| candidate.record.machine.name.clone());
        let query = Query::Ready(names.collect());
        let cluster = self.job.job.cluster();
        let managed = self.join.common.managed.as_ref();
        let nodes: Vec<ReadyNode> = self
            .fleet
            .queries
            .query(&self.job.lane, &cluster, managed, query)
            .await?;

        let by_name: HashMap<_, _> = nodes
            .iter()
            .map(|ready| (ready.node.name.as_str(), ready))
            .collect();
        let is_confirmed = |Candidate { host, record, .. }: &&Candidate| {
            let ready = by_name.get(&*record.machine.name);
            ready.is_some_and(|ready| is_still_joined(self.join, host, record, ready))
        };
        Ok(candidates.iter().filter(is_confirmed).collect())
    }
}
