//! Which clusters and sites each job touches, for listing the jobs in a user's scope.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::access::Scope;
use muster_messages::api::JobInfo;
use muster_messages::value::{ClusterName, JobId, SiteName};
use parking_lot::Mutex;

use crate::audit::site_of_target;
use crate::error::Error;
use crate::store::{JobStore, JobView};

/// How much of a job a user may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Visibility {
    Hidden,
    /// The summary, and the tasks of some sites.
    Partial,
    Whole,
}

/// The clusters and sites of one job.
pub(super) struct Footprint {
    clusters: BTreeSet<ClusterName>,
    /// `None` stands for a target in no site.
    sites: BTreeSet<Option<SiteName>>,
}

impl Footprint {
    fn of(view: &JobView) -> Self {
        let job = &view.record().job;
        let targets = view.targets.iter().enumerate();
        let sites = targets.map(|(index, target)| site_of_target(job, index, target));
        let distinct: BTreeSet<_> = sites.collect();

        Self {
            clusters: job.spec().clusters(),
            sites: distinct.into_iter().map(Option::<&_>::cloned).collect(),
        }
    }

    pub(super) fn visibility(&self, scope: &Scope) -> Visibility {
        let is_in_scope = |site: &Option<SiteName>| scope.has_site(site.as_ref());

        if !self.clusters.iter().all(|name| scope.has_cluster(name)) {
            Visibility::Hidden
        } else if self.sites.iter().all(is_in_scope) {
            Visibility::Whole
        } else if self.sites.iter().any(is_in_scope) {
            Visibility::Partial
        } else {
            Visibility::Hidden
        }
    }
}

/// A job's id can be used again once the job is pruned, so its creation time is part of the key.
type JobKey = (JobId, Timestamp);

/// The footprints that have been worked out. That takes all of a job's hosts, and they never change.
#[derive(Default)]
pub(crate) struct Footprints {
    known: Mutex<HashMap<JobKey, Arc<Footprint>>>,
}

impl Footprints {
    pub(super) fn of_view(&self, view: &JobView) -> Arc<Footprint> {
        let key = (view.id.clone(), view.record().created);
        if let Some(known) = self.known.lock().get(&key) {
            return known.clone();
        }

        let footprint = Arc::new(Footprint::of(view));
        self.known.lock().insert(key, footprint.clone());
        footprint
    }

    /// Returns the footprint of a listed job, or `None` if the job has been pruned since.
    pub(super) async fn of_summary(
        &self,
        jobs: &JobStore,
        job: &JobInfo,
    ) -> Result<Option<Arc<Footprint>>, Error> {
        if let Some(known) = self.known.lock().get(&(job.job.clone(), job.created)) {
            return Ok(Some(known.clone()));
        }
        Ok(jobs.find(&job.job).await?.map(|view| self.of_view(&view)))
    }

    /// Forgets the jobs that are not among `existing`.
    pub(super) fn retain(&self, existing: &[JobInfo]) {
        let ids: HashSet<_> = existing.iter().map(|job| &job.job).collect();
        self.known.lock().retain(|(id, _), _| ids.contains(id));
    }
}
