//! Takes and frees node leases, so that two jobs never work on one node at once.
//!
//! The rules are in [`crate::decide::node_lease`]. A lease is taken by compare-and-set, so it holds
//! across coordinators and across lanes.

use std::sync::Arc;

use muster_messages::failure::describe;
use muster_messages::task::TaskId;
use muster_messages::value::NodeName;

use crate::agents::Presence;
use crate::decide::node_lease::{self, Contender, Holder, NodeLease, Party, Verdict};
use crate::decide::{JobRecord, TaskRecord};
use crate::error::Error;
use crate::store::{JobStore, LeaseKey, LeaseRecords};

/// A handle on the node leases of all clusters.
#[derive(Clone)]
pub(crate) struct NodeLeases {
    pub(crate) records: LeaseRecords,
    pub(crate) jobs: JobStore,
    pub(crate) presence: Presence,
}

/// The records of a task whose lease is in force.
struct HolderRecords {
    job: Arc<JobRecord>,
    task: TaskRecord,
}

impl HolderRecords {
    fn party(&self) -> Party<'_> {
        Party {
            job: &self.job,
            task: &self.task,
        }
    }
}

/// Returns the key of a node's lease in the job's cluster.
///
/// No task is offered before its job is bound to a cluster, so an unbound job takes no lease.
fn key_in(job: &JobRecord, node: &NodeName) -> Option<LeaseKey> {
    Some(LeaseKey::new(job.cluster_uid.as_ref()?, node))
}

impl NodeLeases {
    /// Tries to take a node's lease. The contender holds it if the result is [`Verdict::Take`].
    pub(crate) async fn acquire(&self, contender: Contender<'_>) -> Result<Verdict, Error> {
        let Some(key) = key_in(contender.party.job, contender.node) else {
            return Ok(Verdict::Take);
        };
        let wanted = contender.party.lease();

        loop {
            let stored = self.records.get(&key).await?;
            if stored.value.as_ref() == Some(&wanted) {
                return Ok(Verdict::Take);
            }

            if let Some(records) = self.holder_of(stored.value.as_ref()).await? {
                let holder = Holder {
                    party: records.party(),
                    is_interrupted: self.presence.has_command_stopped(&records.job.lane).await,
                };
                let verdict = node_lease::contend(contender, holder);
                if verdict != Verdict::Take {
                    return Ok(verdict);
                }
            }
            if self.records.replace(&key, stored.revision, &wanted).await? {
                return Ok(Verdict::Take);
            }
        }
    }

    /// Returns whether a task of `job` that waits for `holder` has to go on waiting.
    pub(crate) async fn is_still_held_by(
        &self,
        holder: &TaskId,
        job: &JobRecord,
        node: &NodeName,
    ) -> Result<bool, Error> {
        let Some(current) = self.holder(job, node).await? else {
            return Ok(false);
        };
        Ok(current.party().id() == *holder
            && !self.presence.has_command_stopped(&current.job.lane).await)
    }

    /// Returns whether a task other than a join is working on a node of the job's cluster.
    pub(crate) async fn is_held_by_non_join(
        &self,
        job: &JobRecord,
        node: &NodeName,
    ) -> Result<bool, Error> {
        let holder = self.holder(job, node).await?;
        Ok(holder.is_some_and(|holder| !holder.party().is_join()))
    }

    /// Deletes the lease of a task that has ended, unless another task has taken it since.
    pub(crate) async fn release(&self, ended: Party<'_>) -> Result<(), Error> {
        let node = ended.task.status.node.as_ref();
        let Some(key) = node.and_then(|node| key_in(ended.job, node)) else {
            return Ok(());
        };
        let stored = self.records.get(&key).await?;
        if stored.value == Some(ended.lease()) {
            self.records.delete(&key, stored.revision).await?;
        }
        Ok(())
    }

    /// Deletes every lease that is not in force, such as one that a crash kept from being released.
    pub(crate) async fn prune(&self) -> Result<(), Error> {
        for key in self.records.keys().await? {
            if let Err(error) = self.prune_one(&key).await {
                tracing::warn!("{}", describe(&error));
            }
        }
        Ok(())
    }

    async fn prune_one(&self, key: &LeaseKey) -> Result<(), Error> {
        let stored = self.records.get(key).await?;
        if stored.value.is_some() && self.holder_of(stored.value.as_ref()).await?.is_none() {
            self.records.delete(key, stored.revision).await?;
        }
        Ok(())
    }

    async fn holder(
        &self,
        job: &JobRecord,
        node: &NodeName,
    ) -> Result<Option<HolderRecords>, Error> {
        let Some(key) = key_in(job, node) else {
            return Ok(None);
        };
        let lease = self.records.get(&key).await?.value;
        self.holder_of(lease.as_ref()).await
    }

    /// Reads the holder of a lease from the store. Returns `None` if the lease is not in force.
    async fn holder_of(&self, lease: Option<&NodeLease>) -> Result<Option<HolderRecords>, Error> {
        let Some(lease) = lease else {
            return Ok(None);
        };
        let Some(view) = self.jobs.find_job_of(&lease.holder).await? else {
            return Ok(None);
        };

        let records = HolderRecords {
            job: view.record(),
            task: self.jobs.task(&view, lease.holder.target).await?,
        };
        Ok(records.party().holds(lease).then_some(records))
    }
}
