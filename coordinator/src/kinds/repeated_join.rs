//! `Join`: finds out how the nodes of hosts that have joined before differ from what a job asks for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use muster_messages::check::Check;
use muster_messages::fleet::{Assignment, NodeObject};
use muster_messages::host::{HostRecord, Machine};
use muster_messages::job::Job;
use muster_messages::query::NodeQuery;
use muster_messages::value::{JobId, NodeName};

use crate::decide::JobRecord;
use crate::decide::repeated_join::{RepeatedJoin, Settings};
use crate::error::Error;
use crate::fleet::Fleet;
use crate::store::{JobStore, JobView};

/// The most Nodes in one answer, which must fit a NATS message with all their labels.
const NAMES_PER_QUERY: usize = 100;

/// A target whose host has joined before.
pub(super) struct JoinedHost<'a> {
    pub(super) index: usize,
    pub(super) machine: &'a Machine,
    pub(super) record: Option<&'a HostRecord>,
}

/// Compares the targets of one join with their nodes.
pub(super) struct Differences<'a> {
    jobs: &'a JobStore,
    fleet: &'a Fleet,
    job: &'a JobRecord,
    /// The earlier jobs that have been looked up.
    earlier: HashMap<JobId, Option<Arc<JobView>>>,
}

impl<'a> Differences<'a> {
    pub(super) fn new(jobs: &'a JobStore, fleet: &'a Fleet, job: &'a JobRecord) -> Self {
        Self {
            jobs,
            fleet,
            job,
            earlier: HashMap::new(),
        }
    }

    /// Returns a warning for each host that differs, by its position in the job.
    ///
    /// There are none if the cluster agent is too old to describe the Nodes.
    pub(super) async fn warnings(
        &mut self,
        hosts: &[JoinedHost<'_>],
    ) -> Result<HashMap<usize, Check>, Error> {
        let mut warnings = HashMap::new();
        for batch in hosts.chunks(NAMES_PER_QUERY) {
            let nodes = batch.iter().map(|host| host.machine.name.clone()).collect();
            let query = NodeQuery::Named { nodes };
            let answer = self.fleet.ask(&self.job.lane, self.job.job.common(), query);
            let Ok::<BTreeMap<NodeName, NodeObject>, _>(nodes) = answer.await else {
                break;
            };

            let assignments = self.assignments(batch).await?;
            for (host, assigned) in batch.iter().zip(assignments) {
                if let Some(node) = nodes.get(&host.machine.name)
                    && let Some(warning) = self.warning(host, node, assigned.as_ref()).await?
                {
                    warnings.insert(host.index, warning);
                }
            }
        }
        Ok(warnings)
    }

    async fn assignments(
        &self,
        hosts: &[JoinedHost<'_>],
    ) -> Result<Vec<Option<Assignment>>, Error> {
        let cluster_uid = self.job.cluster_uid.as_deref().unwrap_or_default();
        let stored = self.fleet.assignments.snapshot().await?;
        let of_host =
            |host: &JoinedHost<'_>| stored.assignment(cluster_uid, &host.machine.name).cloned();
        Ok(hosts.iter().map(of_host).collect())
    }

    async fn warning(
        &mut self,
        host: &JoinedHost<'_>,
        node: &NodeObject,
        assigned: Option<&Assignment>,
    ) -> Result<Option<Check>, Error> {
        let Some(wanted) = settings_of(&self.job.job, host.index) else {
            return Ok(None);
        };
        let original = match host.record {
            Some(record) if wanted.has_hidden() => self.original_settings(record).await?,
            _ => None,
        };

        let repeated = RepeatedJoin {
            wanted: &wanted,
            original: original.as_ref(),
            machine: host.machine,
            node,
            assigned,
        };
        Ok(repeated.warning())
    }

    /// Returns the settings of the task that made the record, if it really joined the host.
    async fn original_settings(&mut self, record: &HostRecord) -> Result<Option<Settings>, Error> {
        let id = &record.reserved_by;
        if !self.earlier.contains_key(&id.job) {
            self.earlier
                .insert(id.job.clone(), self.jobs.find(&id.job).await?);
        }
        let Some(view) = &self.earlier[&id.job] else {
            return Ok(None);
        };

        let Some(settings) = settings_of(&view.record().job, id.target) else {
            return Ok(None);
        };
        let task = self.jobs.task(view, id.target).await?;
        Ok(task.status.changed.then_some(settings))
    }
}

fn settings_of(job: &Job, index: usize) -> Option<Settings> {
    let Job::Join(join) = job else {
        return None;
    };
    Some(Settings {
        host: job.host(index)?.settings,
        keadm: join.settings.keadm.clone(),
    })
}
