//! The calls with which an agent follows a node's machine to a new address.

use std::time::Duration;

use muster_messages::call::{Answer, AttemptStatus, LocateAnswer};
use muster_messages::host::HostRecord;
use muster_messages::query::{LogLocations, Query};
use muster_messages::value::{Address, NodeName};

use super::context::{CallContext, empty_answer};
use crate::decide::relocation::moved_record;
use crate::error::Error;

/// How long the cluster agent has to answer. It is less than the caller waits.
const QUERY_TIMEOUT: Duration = Duration::from_secs(4);

impl CallContext<'_> {
    /// Says where the task's node may have moved to from `tried`.
    pub(super) async fn locate(&self, tried: &Address) -> Result<LocateAnswer, Error> {
        let status = self.status().await?;
        let mut moved = None;
        if self.is_working().await? {
            moved = self.record_at_reported_address(tried).await?;
        }
        Ok(LocateAnswer::new(empty_answer(status), moved))
    }

    /// Gives the node's record and its pin the address at which the caller has found its machine.
    pub(super) async fn record_move(
        &self,
        cluster_uid: &str,
        from: &Address,
        to: &Address,
    ) -> Result<Answer, Error> {
        let job = self.view.record();
        if job.is_dry_run() || !self.is_working().await? {
            return Ok(empty_answer(self.status().await?));
        }

        let mut records = self.records_of_node().await?.into_iter();
        if let Some(record) = records.find(|record| record.cluster_uid == cluster_uid) {
            while !self.try_move(&record, from, to).await? {}
        }
        Ok(empty_answer(AttemptStatus::Working))
    }

    /// Stores a move. Returns `false` if another write to the record came first.
    async fn try_move(
        &self,
        seen: &HostRecord,
        from: &Address,
        to: &Address,
    ) -> Result<bool, Error> {
        let kinds = &self.handler.kinds;
        let name = &seen.machine.name;
        let stored = kinds
            .hosts
            .get_with_revision(&seen.cluster_uid, name)
            .await?;
        let Some(record) = &stored.value else {
            return Ok(true);
        };
        let Some(moved) = self.moved(record, from, to).await? else {
            return Ok(true);
        };

        let task = self.view.record().task_id(self.index);
        kinds.moves.add(record, from, &task).await?;
        kinds.pins.follow_record(Some(record), &moved).await?;
        kinds.hosts.replace(stored.revision, &moved).await
    }

    async fn record_at_reported_address(
        &self,
        tried: &Address,
    ) -> Result<Option<HostRecord>, Error> {
        let records = self.records_of_node().await?;
        let Some(name) = records.first().map(|record| &record.machine.name) else {
            return Ok(None);
        };
        let Some((cluster_uid, reported)) = self.reported_address(name).await else {
            return Ok(None);
        };

        match records
            .iter()
            .find(|record| record.cluster_uid == cluster_uid)
        {
            Some(record) => self.moved(record, tried, &reported).await,
            None => Ok(None),
        }
    }

    /// Returns the records that have the name of the task's node, in any cluster.
    ///
    /// The job's own UID does not select one, since a `Logs` job has that of the managing cluster.
    async fn records_of_node(&self) -> Result<Vec<HostRecord>, Error> {
        match &self.view.targets[self.index].node {
            Some(name) if !self.view.record().checks_replacement() => {
                self.handler.hosts.named(name).await
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Returns the UID of the job's cluster and the address of its Node, if its agent says in time.
    async fn reported_address(&self, name: &NodeName) -> Option<(String, Address)> {
        let job = self.view.record();
        let cluster = job.job.cluster();
        let managed = job.job.common().managed.as_ref();

        let query = Query::Whereabouts(vec![name.clone()]);
        let asking = (self.handler.kinds.queries).query(&job.lane, &cluster, managed, query);
        let answer = tokio::time::timeout(QUERY_TIMEOUT, asking).await;
        let mut locations: LogLocations = answer.ok()?.ok()?;
        Some((locations.uid?, locations.addresses.remove(name)?))
    }

    async fn moved(
        &self,
        record: &HostRecord,
        from: &Address,
        to: &Address,
    ) -> Result<Option<HostRecord>, Error> {
        let moves = self.handler.kinds.moves.of(record).await?;
        let site = &self.view.targets[self.index].site;
        Ok(moved_record(record, &moves, site, from, to))
    }
}
