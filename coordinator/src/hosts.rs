//! Host records, which bind each Node name to one machine. They are never pruned.

use std::sync::Arc;

use jiff::Timestamp;
use muster_bus::Error;
use muster_messages::call::Intent;
use muster_messages::failure::Failure;
use muster_messages::host::{HostRecord, Joined, Machine, NodeState, Route};
use muster_messages::task::TaskId;
use muster_messages::value::NodeName;

use crate::Shared;
use crate::decide::{self, JobRecord};
use crate::jobs::JobView;

fn key(job: &JobRecord, name: &NodeName) -> String {
    format!("host.{}.{name}", job.cluster_uid.as_deref().unwrap_or("none"))
}

impl Shared {
    pub(crate) async fn host(&self, job: &JobRecord, name: &NodeName) -> Result<Option<HostRecord>, Error> {
        Ok(self.store.get(&key(job, name)).await?.value)
    }

    /// Binds the machine's Node name to it, or says why that can't be.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        view: &JobView,
        index: usize,
        machine: &Machine,
        intent: Intent,
    ) -> Result<Result<(), Failure>, Error> {
        let (job, target) = (view.record(), &view.targets[index]);
        let settings = target.host.settings.clone();
        let wanted = HostRecord {
            cluster: job.job.cluster(),
            cluster_uid: job.cluster_uid.clone().unwrap_or_default(),
            machine: machine.clone(),
            route: Route {
                site: target.site.clone(),
                address: target.host.address.clone(),
                port: settings.port,
                user: settings.user,
                credential: settings.credential,
            },
            reserved_by: TaskId { job: job.id.clone(), target: index },
            joined: None,
        };
        let key = key(&job, &machine.name);
        loop {
            let existing = self.store.get::<HostRecord>(&key).await?;
            let contested = match &existing.value {
                Some(record) if record.reserved_by != wanted.reserved_by => self.is_open(&record.reserved_by).await?,
                _ => false,
            };
            let record = match decide::reserve(existing.value.as_ref(), contested, wanted.clone(), intent) {
                Ok(record) => record,
                Err(refusal) => return Ok(Err(refusal)),
            };
            if existing.value.as_ref() == Some(&record)
                || self.store.swap(&key, existing.revision, &record).await?.is_some()
            {
                return Ok(Ok(()));
            }
        }
    }

    /// Notes that a recorded machine's Node has been Ready.
    pub(crate) async fn mark_joined(&self, job: &JobRecord, name: &NodeName, node: &NodeState) -> Result<(), Error> {
        let joined = |record: Option<&HostRecord>| {
            let record = record.filter(|record| node.is_of(&record.machine.machine_id))?;
            let is_news = record.joined.as_ref().is_none_or(|joined| joined.node_uid != node.uid);
            let joined = Some(Joined { node_uid: node.uid.clone(), at: Timestamp::now() });
            is_news.then(|| HostRecord { joined, ..record.clone() })
        };
        self.store.modify(&key(job, name), joined).await.map(drop)
    }

    async fn is_open(self: &Arc<Self>, task: &TaskId) -> Result<bool, Error> {
        let Some(view) = self.job(&task.job).await?.filter(|view| task.target < view.targets.len()) else {
            return Ok(false);
        };
        Ok(!self.task(&view, task.target).await?.status.state.has_ended())
    }
}
