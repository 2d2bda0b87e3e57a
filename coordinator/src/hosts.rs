//! Host records, which bind each Node name to one machine. Only `leave` removes one.

use std::sync::{Arc, PoisonError};

use jiff::Timestamp;
use muster_bus::Error;
use muster_messages::api::{ApiError, Page, PinRequest};
use muster_messages::call::Intent;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::{HostRecord, Joined, Machine, NodeState};
use muster_messages::task::TaskId;
use muster_messages::value::NodeName;

use crate::Shared;
use crate::api::unavailable;
use crate::decide::{self, JobRecord};
use crate::jobs::JobView;
use crate::store::Stored;

fn key(job: &JobRecord, name: &NodeName) -> String {
    key_in(job.cluster_uid.as_deref().unwrap_or("none"), name)
}

fn key_in(cluster_uid: &str, name: &NodeName) -> String {
    format!("host.{cluster_uid}.{name}")
}

impl Shared {
    pub(crate) async fn host(
        &self,
        job: &JobRecord,
        name: &NodeName,
    ) -> Result<Option<HostRecord>, Error> {
        Ok(self.store.get(&key(job, name)).await?.value)
    }

    /// The records of the job's cluster, in the order of their last change.
    pub(crate) async fn all_hosts(&self, job: &JobRecord) -> Result<Vec<HostRecord>, Error> {
        let (present, _) = self
            .store
            .watch(&format!(
                "host.{}.>",
                job.cluster_uid.as_deref().unwrap_or("none")
            ))
            .await?;
        Ok(present.into_iter().map(|stored| stored.value).collect())
    }

    pub(crate) async fn host_in(
        &self,
        cluster_uid: &str,
        name: &NodeName,
    ) -> Result<Option<HostRecord>, Error> {
        Ok(self.store.get(&key_in(cluster_uid, name)).await?.value)
    }

    /// Binds the machine's Node name to it, or says why that can't be.
    pub(crate) async fn reserve(
        self: &Arc<Self>,
        view: &JobView,
        index: usize,
        machine: &Machine,
        intent: Intent,
    ) -> Result<Result<(), Failure>, Error> {
        let key = key(&view.record(), &machine.name);
        loop {
            let existing = self.store.get(&key).await?;
            let record = match self
                .reservation(existing.value.as_ref(), view, index, machine, intent)
                .await?
            {
                Ok(record) => record,
                Err(refusal) => return Ok(Err(refusal)),
            };
            if existing.value.as_ref() == Some(&record)
                || self
                    .store
                    .swap(&key, existing.revision, &record)
                    .await?
                    .is_some()
            {
                return Ok(Ok(()));
            }
        }
    }

    /// What a reservation would meet, with nothing stored.
    pub(crate) async fn vet(
        self: &Arc<Self>,
        view: &JobView,
        index: usize,
        machine: &Machine,
        intent: Intent,
    ) -> Result<Vec<Failure>, Error> {
        let mut objections = view
            .siblings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .note(&view.targets, index, machine);
        objections.retain(|_| intent != Intent::Keep);
        let existing = self.host(&view.record(), &machine.name).await?;
        objections.extend(
            self.reservation(existing.as_ref(), view, index, machine, intent)
                .await?
                .err(),
        );
        Ok(objections)
    }

    async fn reservation(
        self: &Arc<Self>,
        existing: Option<&HostRecord>,
        view: &JobView,
        index: usize,
        machine: &Machine,
        intent: Intent,
    ) -> Result<Result<HostRecord, Failure>, Error> {
        let Some(wanted) = view
            .record()
            .host_record(index, &view.targets[index].site, machine)
        else {
            return Ok(Err(Failure::new(
                Code::TASK_UNSUPPORTED,
                "only a join reserves a name",
                "upgrade the agent",
            )));
        };
        let contested = match existing {
            Some(record) if record.reserved_by != wanted.reserved_by => {
                self.is_open(&record.reserved_by).await?
            }
            _ => false,
        };
        Ok(decide::reserve(existing, contested, wanted, intent))
    }

    /// Whether a join that has not ended holds the record.
    pub(crate) async fn is_being_joined(
        self: &Arc<Self>,
        record: &HostRecord,
    ) -> Result<bool, Error> {
        Ok(record.joined.is_none() && self.is_open(&record.reserved_by).await?)
    }

    /// Deletes the record of a node that has left, unless a new join has taken the name meanwhile.
    pub(crate) async fn forget_host(
        self: &Arc<Self>,
        job: &JobRecord,
        name: &NodeName,
    ) -> Result<(), Error> {
        let key = key(job, name);
        while let Stored {
            value: Some(record),
            revision,
        } = self.store.get(&key).await?
        {
            if self.is_being_joined(&record).await? || self.store.delete(&key, revision).await? {
                break;
            }
        }
        Ok(())
    }

    /// Up to `limit` records, from the store's position `from`, of one Node name or of all.
    pub(crate) async fn hosts(
        &self,
        name: Option<&NodeName>,
        from: u64,
        limit: usize,
    ) -> Result<Page<HostRecord>, Error> {
        self.store
            .page(
                &format!("host.*.{}", name.map_or(">", |name| name)),
                from,
                limit,
            )
            .await
    }

    /// Makes the record expect a new key, and any machine that proves to hold it.
    pub(crate) async fn pin(&self, request: &PinRequest) -> Result<HostRecord, ApiError> {
        let PinRequest {
            name,
            host_key,
            cluster,
            cluster_uid,
        } = request;
        let mut records = self
            .hosts(Some(name), 0, usize::MAX)
            .await
            .map_err(unavailable)?
            .items;
        records.retain(|record| {
            cluster
                .as_ref()
                .is_none_or(|cluster| record.cluster == *cluster)
        });
        records.retain(|record| {
            cluster_uid
                .as_ref()
                .is_none_or(|uid| record.cluster_uid == *uid)
        });
        let missing = || {
            ApiError::new(
                Code::REQUEST_NOT_FOUND,
                format!("there is no host record {name}; `muster hosts` lists them"),
            )
        };
        if let [_, _, ..] = records[..] {
            let clusters: Vec<_> = records
                .iter()
                .map(|record| format!("{} ({})", record.cluster, record.cluster_uid))
                .collect();
            let message = format!(
                "the clusters {} each have a host {name}; name one, or give its UID",
                clusters.join(", ")
            );
            return Err(ApiError::new(Code::REQUEST_INVALID, message));
        }
        let pinned = |record: Option<&HostRecord>| {
            let mut record = record?.clone();
            (record.machine.host_key, record.machine.machine_id) =
                (host_key.clone(), String::new());
            Some(record)
        };
        let key = key_in(&records.first().ok_or_else(missing)?.cluster_uid, name);
        self.store
            .modify(&key, pinned)
            .await
            .map_err(unavailable)?
            .value
            .ok_or_else(missing)
    }

    /// Notes that a recorded machine's Node has been Ready.
    pub(crate) async fn mark_joined(
        &self,
        job: &JobRecord,
        name: &NodeName,
        node: &NodeState,
    ) -> Result<(), Error> {
        let joined = |record: Option<&HostRecord>| {
            let record = record.filter(|record| node.is_of(&record.machine.machine_id))?;
            let is_news = record
                .joined
                .as_ref()
                .is_none_or(|joined| joined.node_uid != node.uid);
            let joined = Some(Joined {
                node_uid: node.uid.clone(),
                at: Timestamp::now(),
            });
            is_news.then(|| HostRecord {
                joined,
                ..record.clone()
            })
        };
        self.store.modify(&key(job, name), joined).await.map(drop)
    }

    async fn is_open(self: &Arc<Self>, task: &TaskId) -> Result<bool, Error> {
        let Some(view) = self
            .job(&task.job)
            .await?
            .filter(|view| task.target < view.targets.len())
        else {
            return Ok(false);
        };
        Ok(!self
            .task(&view, task.target)
            .await?
            .status
            .state
            .has_ended())
    }
}
