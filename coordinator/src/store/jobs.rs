//! Reads and changes jobs and their tasks. Nothing else writes their records.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_messages::api::JobInfo;
use muster_messages::task::TaskId;
use muster_messages::value::JobId;
use tokio::sync::mpsc;

use super::job_cache::JobCache;
use super::job_view::JobView;
use super::kv::{Kv, NEVER_WRITTEN, Stored, Watch};
use super::{MAX_IN_FLIGHT, host_chunks};
use crate::decide::{Input, JobRecord, TaskRecord};
use crate::error::Error;
use crate::lifetime::Lifetime;
use crate::metrics;

/// How long to wait before watching the jobs again, after the watch has broken.
const REWATCH_DELAY: Duration = Duration::from_secs(1);

/// Yields each running job once, when this coordinator first learns of it.
pub(crate) type NewJobs = mpsc::UnboundedReceiver<Arc<JobView>>;

/// A handle on the stored jobs and tasks, and on this coordinator's cache of them.
#[derive(Clone)]
pub(crate) struct JobStore {
    kv: Kv,
    cache: Arc<JobCache>,
}

fn job_key(id: &JobId) -> String {
    format!("job.{id}")
}

fn task_key(id: &JobId, index: usize) -> String {
    format!("task.{id}.{index}")
}

fn task_pattern(id: &JobId) -> String {
    format!("task.{id}.*")
}

/// Jobs.
impl JobStore {
    pub(crate) fn new(kv: Kv) -> (Self, NewJobs) {
        let (sender, new_jobs) = mpsc::unbounded_channel();
        let cache = Arc::new(JobCache::new(sender));
        (Self { kv, cache }, new_jobs)
    }

    /// Loads the stored jobs, and keeps the cache up to date with what other coordinators write.
    pub(crate) async fn follow(&self, lifetime: &Lifetime) -> Result<(), Error> {
        let mut updates = self.load_all().await?;
        let jobs = self.clone();
        lifetime.spawn(async move {
            loop {
                while let Some(record) = updates.next().await {
                    if jobs.cache_record(record).await.is_err() {
                        break;
                    }
                }
                tokio::time::sleep(REWATCH_DELAY).await;
                if let Ok(resumed) = jobs.load_all().await {
                    updates = resumed;
                }
            }
        });
        Ok(())
    }

    /// Caches every stored job, and returns the records that are written afterward.
    async fn load_all(&self) -> Result<BoxStream<'static, Stored<JobRecord>>, Error> {
        let watch = self.kv.watch("job.*").await?;
        for record in watch.current {
            self.cache_record(record).await?;
        }
        Ok(watch.updates)
    }

    async fn cache_record(&self, mut record: Stored<JobRecord>) -> Result<(), Error> {
        let has_view = self.cache.running_job(&record.value.id).is_some();
        if has_view || record.value.outcome.is_none() {
            host_chunks::load(&self.kv, &mut record.value).await?;
        }
        self.cache.update(record.map(Arc::new));
        Ok(())
    }

    /// Returns whether the cache has a job with this id, running or ended.
    pub(crate) fn is_cached(&self, id: &JobId) -> bool {
        self.cache.contains(id)
    }

    /// Returns the jobs that have not ended.
    pub(crate) fn running(&self) -> Vec<Arc<JobView>> {
        self.cache.running()
    }

    /// Finds a job, even one that has ended or that another coordinator has only just accepted.
    pub(crate) async fn find(&self, id: &JobId) -> Result<Option<Arc<JobView>>, Error> {
        if let Some(view) = self.cache.running_job(id) {
            return Ok(Some(view));
        }
        let Some(mut record) = self.kv.get(&job_key(id)).await?.present() else {
            return Ok(None);
        };

        host_chunks::load(&self.kv, &mut record.value).await?;
        let record = record.map(Arc::new);
        let running = self.cache.update(record.clone());
        Ok(running.or_else(|| Some(Arc::new(JobView::new(record)))))
    }

    /// Finds the job that a task belongs to. Returns `None` if there is no such task.
    pub(crate) async fn find_job_of(&self, task: &TaskId) -> Result<Option<Arc<JobView>>, Error> {
        let view = self.find(&task.job).await?;
        Ok(view.filter(|view| task.target < view.targets.len()))
    }

    /// Returns a job's summary, first reading its tasks if this coordinator has not yet done so.
    pub(crate) async fn summary(&self, view: &JobView) -> Result<JobInfo, Error> {
        self.ensure_tasks_loaded(view).await?;
        Ok(view.summary())
    }

    /// Returns the summaries of all jobs, newest first.
    pub(crate) async fn summaries(&self) -> Result<Vec<JobInfo>, Error> {
        for view in self.running() {
            self.ensure_tasks_loaded(&view).await?;
        }
        Ok(self.cache.summaries())
    }

    /// Returns the summaries of the jobs that have ended.
    pub(crate) fn ended(&self) -> Vec<JobInfo> {
        let mut summaries = self.cache.summaries();
        summaries.retain(|summary| summary.ended.is_some());
        summaries
    }

    /// Moves a job's hosts out of its record and into chunks, if they are too large to stay.
    pub(crate) async fn store_host_chunks(&self, record: &mut JobRecord) -> Result<(), Error> {
        host_chunks::store(&self.kv, record).await
    }

    /// Stores a new job. Returns `false` if its id is taken.
    pub(crate) async fn create(&self, record: JobRecord) -> Result<bool, Error> {
        let key = job_key(&record.id);
        let written = self
            .kv
            .compare_and_set(&key, NEVER_WRITTEN, &record)
            .await?;
        let Some(revision) = written else {
            return Ok(false);
        };

        tracing::info!(job = %record.id, "job accepted");
        let record = Stored {
            value: record,
            revision,
        };
        self.cache_record(record).await?;
        Ok(true)
    }

    /// Changes a job that has not ended. The record that `change` gets may lack its hosts.
    pub(crate) async fn change(
        &self,
        id: &JobId,
        change: impl Fn(&mut JobRecord),
    ) -> Result<(), Error> {
        let mut new_outcome = None;
        let changed = |current: Option<&JobRecord>| {
            new_outcome = None;
            let current = current.filter(|record| record.outcome.is_none())?;
            let mut next = current.clone();
            change(&mut next);
            new_outcome.clone_from(&next.outcome);
            (next != *current).then_some(next)
        };
        let stored = self.kv.modify(&job_key(id), changed).await?;

        if let Some(record) = stored.present() {
            self.cache_record(record).await?;
        }
        if let Some(outcome) = &new_outcome {
            metrics::count_job(outcome);
        }
        Ok(())
    }

    /// Returns the revision at which a job ended, or `None` if the store no longer has that job.
    pub(crate) async fn final_revision(&self, job: &JobInfo) -> Result<Option<u64>, Error> {
        let stored = self.kv.get::<JobRecord>(&job_key(&job.job)).await?;
        let is_that_job = stored
            .value
            .is_some_and(|record| record.created == job.created && record.outcome.is_some());
        Ok(is_that_job.then_some(stored.revision))
    }

    /// Removes the records of a job that ended at `revision`.
    ///
    /// The job's own record goes last, so that a purge that is interrupted is tried again.
    pub(crate) async fn purge(&self, id: &JobId, revision: u64) -> Result<(), Error> {
        for pattern in [task_pattern(id), host_chunks::pattern(id), job_key(id)] {
            self.kv.purge(&pattern, revision).await?;
        }
        Ok(())
    }

    /// Drops a job that has been purged from the cache.
    pub(crate) fn forget(&self, job: &JobInfo) {
        self.cache.remove(job);
    }
}

/// Tasks. Each `index` is the position of one of the job's targets.
impl JobStore {
    /// Reads a job's stored tasks, and follows their changes.
    pub(crate) async fn watch_tasks(&self, id: &JobId) -> Result<Watch<TaskRecord>, Error> {
        self.kv.watch(&task_pattern(id)).await
    }

    /// Brings all tasks of a view up to date.
    pub(crate) async fn refresh_tasks(&self, view: &JobView) -> Result<(), Error> {
        view.load_tasks(self.kv.list(&task_pattern(&view.id)).await?);
        Ok(())
    }

    async fn ensure_tasks_loaded(&self, view: &JobView) -> Result<(), Error> {
        if view.has_ended() || view.has_loaded_tasks() {
            return Ok(());
        }
        self.refresh_tasks(view).await
    }

    /// Reads a task from the store.
    pub(crate) async fn task(&self, view: &JobView, index: usize) -> Result<TaskRecord, Error> {
        self.modify_task(view, index, |_| None).await
    }

    /// Returns whether a task exists and has not ended.
    pub(crate) async fn is_open(&self, id: &TaskId) -> Result<bool, Error> {
        let Some(view) = self.find_job_of(id).await? else {
            return Ok(false);
        };
        Ok(!self.task(&view, id.target).await?.has_ended())
    }

    /// Applies `input` to a task, and returns the task as it then is.
    pub(crate) async fn apply(
        &self,
        view: &JobView,
        index: usize,
        input: &Input,
    ) -> Result<TaskRecord, Error> {
        let change = |task: &TaskRecord| {
            let mut next = task.apply(&view.record(), input, Timestamp::now())?;
            next.forget_events_through(view.published(index));
            Some(next)
        };
        self.modify_task(view, index, change).await
    }

    /// Applies each input to the task at its position, several at a time.
    pub(crate) async fn apply_all(
        &self,
        view: &JobView,
        inputs: Vec<(usize, Input)>,
    ) -> Result<(), Error> {
        stream::iter(inputs)
            .map(Ok)
            .try_for_each_concurrent(MAX_IN_FLIGHT, |(index, input)| async move {
                self.apply(view, index, &input).await.map(drop)
            })
            .await
    }

    /// Applies `input` to each stored task that `is_selected` picks.
    pub(crate) async fn apply_to_stored(
        &self,
        view: &JobView,
        input: &Input,
        is_selected: impl Fn(&TaskRecord) -> bool,
    ) -> Result<(), Error> {
        self.refresh_tasks(view).await?;
        let inputs = view
            .stored_tasks()
            .filter(|&index| is_selected(&view.task(index)))
            .map(|index| (index, input.clone()))
            .collect();
        self.apply_all(view, inputs).await
    }

    async fn modify_task(
        &self,
        view: &JobView,
        index: usize,
        change: impl Fn(&TaskRecord) -> Option<TaskRecord>,
    ) -> Result<TaskRecord, Error> {
        let pending = TaskRecord::pending(index, &view.targets[index]);
        let mut phase_before = None;
        let changed = |stored: Option<&TaskRecord>| {
            let task = stored.unwrap_or(&pending);
            let next = change(task);
            phase_before = next.as_ref().map(|_| metrics::Phase::of(task));
            next
        };
        let stored = self.kv.modify(&task_key(&view.id, index), changed).await?;

        let stored = stored.map(|task| task.unwrap_or(pending));
        if let Some(before) = &phase_before {
            metrics::count_task(&view.record().job, before, &stored.value);
        }
        view.update_task(stored.clone());
        Ok(stored.value)
    }
}
