//! The jobs that this coordinator knows of.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use muster_messages::api::JobInfo;
use muster_messages::inventory::MOST_HOSTS;
use muster_messages::value::JobId;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::job_view::JobView;
use super::kv::Stored;
use crate::decide::JobRecord;

/// How many views of ended jobs are kept, and how many targets they may have together.
const MAX_ENDED_VIEWS: usize = 32;
const MAX_ENDED_TARGETS: usize = MOST_HOSTS;

/// Holds a view of each running job, and the summary of each job that has ended.
pub(super) struct JobCache {
    jobs: Mutex<HashMap<JobId, CachedJob>>,
    /// The views of the ended jobs that were last asked about, oldest first. Without them, each
    /// page of a large job's status would read all of its hosts again.
    ended_views: Mutex<VecDeque<Arc<JobView>>>,
    /// Announces each running job when it enters the cache.
    new_jobs: mpsc::UnboundedSender<Arc<JobView>>,
}

enum CachedJob {
    Running(Arc<JobView>),
    Ended(JobInfo),
}

impl CachedJob {
    fn running(&self) -> Option<Arc<JobView>> {
        match self {
            Self::Running(view) => Some(view.clone()),
            Self::Ended(_) => None,
        }
    }

    fn summary(&self) -> JobInfo {
        match self {
            Self::Running(view) => view.summary(),
            Self::Ended(summary) => summary.clone(),
        }
    }
}

impl JobCache {
    pub(super) fn new(new_jobs: mpsc::UnboundedSender<Arc<JobView>>) -> Self {
        Self {
            jobs: Mutex::default(),
            ended_views: Mutex::default(),
            new_jobs,
        }
    }

    pub(super) fn contains(&self, id: &JobId) -> bool {
        self.jobs.lock().contains_key(id)
    }

    /// Returns the view of a job, if the job is known and has not ended.
    pub(super) fn running_job(&self, id: &JobId) -> Option<Arc<JobView>> {
        self.jobs.lock().get(id)?.running()
    }

    pub(super) fn running(&self) -> Vec<Arc<JobView>> {
        let jobs = self.jobs.lock();
        jobs.values().filter_map(CachedJob::running).collect()
    }

    /// Returns the summaries of all jobs, newest first.
    pub(super) fn summaries(&self) -> Vec<JobInfo> {
        let mut summaries: Vec<_> = self.jobs.lock().values().map(CachedJob::summary).collect();
        summaries.sort_by_key(|summary| Reverse(summary.created));
        summaries
    }

    /// Takes in a job's record. Returns the job's view, unless the job had already ended.
    ///
    /// The record must have its hosts, unless the job had already ended.
    pub(super) fn update(&self, record: Stored<Arc<JobRecord>>) -> Option<Arc<JobView>> {
        let job = record.value.clone();
        let mut jobs = self.jobs.lock();

        let view = match jobs.get(&job.id) {
            Some(CachedJob::Running(view)) => {
                view.update_record(record);
                Some(view.clone())
            }
            // An ended job that is older than the record has been pruned by another coordinator,
            // and its id is being reused. It falls through to the last arm.
            Some(CachedJob::Ended(known)) if known.created >= job.created => None,
            _ if job.outcome.is_some() => None,
            _ => {
                let view = Arc::new(JobView::new(record));
                jobs.insert(job.id.clone(), CachedJob::Running(view.clone()));
                // The receiver is gone only when the coordinator is stopping.
                let _ = self.new_jobs.send(view.clone());
                Some(view)
            }
        };

        if let Some(outcome) = &job.outcome {
            jobs.insert(job.id.clone(), CachedJob::Ended(outcome.clone()));
            // Whoever has followed the job is about to ask for its results.
            if let Some(view) = view.clone().filter(|view| view.is_final()) {
                self.keep_ended_view(view);
            }
        }
        view
    }

    /// Returns the view of an ended job, if one was recently built from this revision.
    pub(super) fn ended_view(&self, id: &JobId, revision: u64) -> Option<Arc<JobView>> {
        let mut views = self.ended_views.lock();
        let is_wanted = |view: &Arc<JobView>| view.id == *id && view.revision() == revision;
        let position = views.iter().position(is_wanted)?;

        let view = views.remove(position)?;
        views.push_back(view.clone());
        Some(view)
    }

    /// Builds the view of an ended job, and keeps it in place of those used least recently.
    pub(super) fn add_ended_view(&self, record: Stored<Arc<JobRecord>>) -> Arc<JobView> {
        let view = Arc::new(JobView::new(record));
        self.keep_ended_view(view.clone());
        view
    }

    fn keep_ended_view(&self, view: Arc<JobView>) {
        let mut views = self.ended_views.lock();
        views.push_back(view);

        while views.len() > MAX_ENDED_VIEWS || count_targets(&views) > MAX_ENDED_TARGETS {
            views.pop_front();
        }
    }

    /// Forgets a job that has been pruned, unless a newer job has taken its id.
    pub(super) fn remove(&self, pruned: &JobInfo) {
        self.ended_views.lock().retain(|view| view.id != pruned.job);
        let mut jobs = self.jobs.lock();
        if let Some(CachedJob::Ended(known)) = jobs.get(&pruned.job)
            && known.created == pruned.created
        {
            jobs.remove(&pruned.job);
        }
    }
}

fn count_targets(views: &VecDeque<Arc<JobView>>) -> usize {
    views.iter().map(|view| view.targets.len()).sum()
}
