//! `Sync`: tells the cluster agent what it may remove, and keeps the node's assignment up to date.

use muster_messages::failure::Failure;
use muster_messages::fleet::Assignment;
use muster_messages::job::{Job, SyncTarget};
use muster_messages::value::SiteName;

use crate::decide::JobRecord;
use crate::decide::sync::KnownNode;
use crate::error::Error;
use crate::fleet::Fleet;

/// The node of one `Sync` task.
pub(super) struct SyncedNode<'a> {
    fleet: &'a Fleet,
    job: &'a JobRecord,
    cluster_uid: &'a str,
    target: &'a SyncTarget,
}

impl<'a> SyncedNode<'a> {
    /// Returns the node of the task at `index`, or `None` if the job is of another kind.
    pub(super) fn of(fleet: &'a Fleet, job: &'a JobRecord, index: usize) -> Option<Self> {
        let Job::Sync(sync) = &*job.job else {
            return None;
        };
        Some(Self {
            fleet,
            job,
            cluster_uid: job.cluster_uid.as_ref()?,
            target: sync.nodes.get(index)?,
        })
    }

    /// Returns the assignment that the task starts from, or why it must not start.
    pub(super) async fn assignment(&self) -> Result<Result<Assignment, Failure>, Error> {
        let site = self.recorded_site().await?;
        let assignments = self.fleet.assignments.snapshot().await?;
        let stored = assignments.assignment(self.cluster_uid, &self.target.name);
        Ok(self.decide(site.as_ref(), stored))
    }

    /// Stores what `change` makes of the assignment.
    pub(super) async fn record(
        &self,
        change: fn(&mut Assignment, &SyncTarget),
    ) -> Result<(), Error> {
        let site = self.recorded_site().await?;
        let changed = |stored: Option<&Assignment>| {
            let mut assignment = self.decide(site.as_ref(), stored).ok()?;
            change(&mut assignment, self.target);
            Some(assignment)
        };
        let assignments = &self.fleet.assignments;
        assignments
            .modify(self.job, &self.target.name, changed)
            .await
    }

    fn decide(
        &self,
        recorded_site: Option<&SiteName>,
        assigned: Option<&Assignment>,
    ) -> Result<Assignment, Failure> {
        let known = KnownNode {
            recorded_site,
            admitted_site: self.job.recorded_sites.get(&self.target.name),
            assigned,
        };
        known.assignment(self.target)
    }

    async fn recorded_site(&self) -> Result<Option<SiteName>, Error> {
        let record = self
            .fleet
            .hosts
            .get(self.cluster_uid, &self.target.name)
            .await?;
        Ok(record.map(|record| record.route.site))
    }
}
