//! The reconciler's part in windows and permits: it moves the job's deadline, reads the permits that
//! limit the job, and frees those of tasks that have succeeded.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cordons::Cordons;
use crate::decide::permit::Permits;
use crate::decide::{JobRecord, TaskRecord};
use crate::error::Error;
use crate::store::{JobView, SitesByName};

/// Manages the windows and permits of one job.
pub(super) struct LimitTracker {
    cordons: Cordons,
    /// The sites, and the job's deadline, when that deadline was last found to be right.
    checked: Option<(SitesByName, Timestamp)>,
}

impl LimitTracker {
    pub(super) fn new(cordons: Cordons) -> Self {
        Self {
            cordons,
            checked: None,
        }
    }

    /// Moves the job's deadline past the time that it waits for windows. Returns whether it had to.
    pub(super) async fn extend_deadline(
        &mut self,
        job: &JobRecord,
        view: &JobView,
        sites: &SitesByName,
    ) -> Result<bool, Error> {
        let is_current = |(known, deadline): &(SitesByName, Timestamp)| {
            Arc::ptr_eq(known, sites) && *deadline == job.deadline
        };
        if !job.has_windows() || self.checked.as_ref().is_some_and(is_current) {
            return Ok(false);
        }

        let own_sites = view.targets.iter().map(|target| &target.site);
        let deadline = job.deadline_with_windows(own_sites, sites);
        if deadline == job.deadline {
            self.checked = Some((sites.clone(), deadline));
            return Ok(false);
        }

        let extend = |current: &mut JobRecord| current.deadline = deadline.max(current.deadline);
        self.cordons.jobs.change(&job.id, extend).await?;
        Ok(true)
    }

    /// Returns the permits of the job's cluster, after freeing those of its tasks that have succeeded.
    pub(super) async fn permits(
        &self,
        job: &JobRecord,
        tasks: &[Arc<TaskRecord>],
    ) -> Result<Permits, Error> {
        let (Some(uid), Some(_)) = (&job.cluster_uid, job.disruption()) else {
            return Ok(Permits::default());
        };
        let release = |permits: &mut Permits| permits.release_succeeded(job, tasks);

        match self.cordons.permits.change(uid, release).await {
            // An unreadable record must fail only the tasks that ask for a permit.
            Err(Error::Damaged(_)) => Ok(Permits::default()),
            result => result,
        }
    }

    /// Has the nodes that are out of service looked at, in case one has just been repaired.
    pub(super) async fn review_nodes(&self) -> Result<(), Error> {
        self.cordons.pass(None).await.map(drop)
    }
}
