//! `Join`: reserves a Node name for a machine in a host record, and confirms the record once the
//! Node is Ready.

use muster_messages::call::Intent;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::{HostRecord, Machine, NodeState};

use crate::decide::reservation;
use crate::error::Error;
use crate::store::{HostRecords, JobStore, JobView, MoveRecords, Pins, Stored};

/// The host record of one join task.
pub(super) struct Reservations<'a> {
    pub(super) jobs: &'a JobStore,
    pub(super) hosts: &'a HostRecords,
    pub(super) pins: &'a Pins,
    pub(super) moves: &'a MoveRecords,
    pub(super) view: &'a JobView,
    pub(super) index: usize,
}

/// What reserving a name would do to the store as it is now.
enum Plan {
    Refuse(Failure),
    LeaveUnchanged,
    Write {
        over: Box<Stored<Option<HostRecord>>>,
        record: HostRecord,
    },
}

impl Reservations<'_> {
    /// Returns the objections of the job's other targets and of the host records to `machine`.
    pub(super) async fn vet(
        &self,
        machine: &Machine,
        intent: Intent,
    ) -> Result<Vec<Failure>, Error> {
        let mut objections = self.view.find_duplicates(self.index, machine);
        if intent == Intent::Keep {
            // The host has joined already, so it is the other target that must give way.
            objections.clear();
        }
        if self.view.record().checks_replacement() {
            objections.extend(reservation::vet_replacement(machine, intent));
        } else if let Plan::Refuse(failure) = self.plan(machine, intent).await? {
            objections.push(failure);
        }
        Ok(objections)
    }

    /// Binds the machine's Node name to it. Returns a failure if it can't have that name.
    pub(super) async fn reserve(
        &self,
        machine: &Machine,
        intent: Intent,
    ) -> Result<Option<Failure>, Error> {
        loop {
            match self.plan(machine, intent).await? {
                Plan::Refuse(failure) => return Ok(Some(failure)),
                Plan::LeaveUnchanged => return Ok(None),
                Plan::Write { over, record } => {
                    self.pins
                        .follow_record(over.value.as_ref(), &record)
                        .await?;
                    if self.hosts.replace(over.revision, &record).await? {
                        return Ok(None);
                    }
                }
            }
        }
    }

    /// Marks the record of the reserved name as joined, if `node` is that machine's.
    pub(super) async fn confirm(&self, node: &NodeState) -> Result<(), Error> {
        let job = self.view.record();
        let task = self.jobs.task(self.view, self.index).await?;
        let (Some(cluster_uid), Some(watch)) = (&job.cluster_uid, &task.watch) else {
            return Ok(());
        };
        let name = &watch.machine.name;
        self.hosts.unmark_leaving(cluster_uid, name).await?;
        self.hosts.mark_joined(cluster_uid, name, node).await
    }

    async fn plan(&self, machine: &Machine, intent: Intent) -> Result<Plan, Error> {
        let job = self.view.record();
        let site = &self.view.targets[self.index].site;
        let Some(mut wanted) = reservation::wanted_record(&job, self.index, site, machine) else {
            return Ok(Plan::Refuse(Failure::new(
                Code::TASK_UNSUPPORTED,
                "the agent tried to reserve a Node name in a job that is not a join",
                "upgrade the agent",
            )));
        };

        let stored = self
            .hosts
            .get_with_revision(&wanted.cluster_uid, &machine.name)
            .await?;
        let existing = stored.value.as_ref();
        // The job's address is out of date if this task has found the machine elsewhere.
        if let Some(record) = existing
            && record.route.address != wanted.route.address
            && self
                .moves
                .of(record)
                .await?
                .was_followed_by(&wanted.reserved_by)
        {
            wanted.route.address = record.route.address.clone();
        }

        let is_contested = match existing {
            Some(record) if record.reserved_by != wanted.reserved_by => {
                self.jobs.is_open(&record.reserved_by).await?
            }
            _ => false,
        };

        let decision = reservation::reserve(existing, is_contested, wanted, intent);
        Ok(match decision {
            Err(failure) => Plan::Refuse(failure),
            Ok(record) if existing == Some(&record) => Plan::LeaveUnchanged,
            Ok(record) => Plan::Write {
                over: Box::new(stored),
                record,
            },
        })
    }
}
