//! Reads and changes the records of jobs. [`super::tasks`] does the same for their tasks.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use muster_messages::api::JobInfo;
use muster_messages::failure::describe;
use muster_messages::task::TaskId;
use muster_messages::value::JobId;
use tokio::sync::mpsc;

use super::chunks::{self, ALL_CHUNKS, ChunkKey, PackedJob};
use super::clock::ClaimClock;
use super::damaged_tasks;
use super::job_cache::JobCache;
use super::job_view::JobView;
use super::keys::{job_key, task_pattern};
use super::kv::{Kv, NEVER_WRITTEN, Stored};
use crate::decide::{JobRecord, automatic_pause};
use crate::error::Error;
use crate::lifetime::{Lifetime, retry_forever};
use crate::metrics;

/// How long to wait before watching the jobs again, after the watch has broken.
const REWATCH_DELAY: Duration = Duration::from_secs(1);

/// Yields each running job once, when this coordinator first learns of it.
pub(crate) type NewJobs = mpsc::UnboundedReceiver<Arc<JobView>>;

type JobUpdates = BoxStream<'static, Stored<JobRecord>>;

/// A handle on the stored jobs and tasks, and on this coordinator's cache of them.
#[derive(Clone)]
pub(crate) struct JobStore {
    pub(super) kv: Kv,
    pub(crate) clock: ClaimClock,
    cache: Arc<JobCache>,
}

impl JobStore {
    pub(crate) fn new(kv: Kv) -> (Self, NewJobs) {
        let (sender, new_jobs) = mpsc::unbounded_channel();
        let cache = Arc::new(JobCache::new(sender));
        let clock = ClaimClock::default();
        (Self { kv, clock, cache }, new_jobs)
    }

    /// Loads the stored jobs, and keeps the cache up to date with what other coordinators write.
    pub(crate) async fn follow(&self, lifetime: &Lifetime) -> Result<(), Error> {
        let mut first_watch = Some(self.load_all().await?);
        let jobs = self.clone();
        let follow = move || jobs.clone().follow_forever(first_watch.take());
        lifetime.supervise("the watch on jobs".to_owned(), follow);
        Ok(())
    }

    /// Caches each record that is written. After any error it loads all jobs again, so that it
    /// misses none.
    async fn follow_forever(self, mut first_watch: Option<JobUpdates>) {
        loop {
            let mut updates = match first_watch.take() {
                Some(updates) => updates,
                None => retry_forever(REWATCH_DELAY, || self.load_all()).await,
            };
            while let Some(record) = updates.next().await {
                if let Err(error) = self.cache_unless_damaged(record).await {
                    tracing::warn!("{}; reloading the jobs", describe(&error));
                    break;
                }
            }
            tokio::time::sleep(REWATCH_DELAY).await;
        }
    }

    /// Caches every stored job, and returns the records that are written afterward.
    async fn load_all(&self) -> Result<JobUpdates, Error> {
        let watch = self.kv.watch("job.*").await?;
        for record in watch.current {
            self.cache_unless_damaged(record).await?;
        }
        Ok(watch.updates)
    }

    /// Caches a job, or skips it if its hosts can't be read, so that the other jobs still run.
    async fn cache_unless_damaged(&self, record: Stored<JobRecord>) -> Result<(), Error> {
        match self.cache_record(record).await {
            Err(Error::Damaged(_)) => Ok(()),
            result => result,
        }
    }

    async fn cache_record(&self, mut record: Stored<JobRecord>) -> Result<(), Error> {
        let view = self.cache.running_job(&record.value.id);
        if view
            .as_ref()
            .is_some_and(|view| view.revision() >= record.revision)
        {
            return Ok(());
        }
        match view.map(|view| view.record()) {
            Some(known) if known.created == record.value.created => {
                record.value.job = known.job.clone();
            }
            None if record.value.outcome.is_some() => {}
            _ => chunks::load(&self.kv, &mut record).await?,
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
        if let Some(view) = self.cache.ended_view(id, record.revision) {
            return Ok(Some(view));
        }

        chunks::load(&self.kv, &mut record).await?;
        let record = record.map(Arc::new);
        let running = self.cache.update(record.clone());
        Ok(Some(
            running.unwrap_or_else(|| self.cache.add_ended_view(record)),
        ))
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

    /// Stores a new job. Returns `false` if its id is taken.
    pub(crate) async fn create(&self, job: PackedJob) -> Result<bool, Error> {
        job.write_chunks(&self.kv).await?;
        let record = job.record;
        let key = job_key(&record.id);
        let written = self
            .kv
            .compare_and_set_bytes(&key, NEVER_WRITTEN, job.encoded)
            .await?;
        let Some(revision) = written else {
            return Ok(false);
        };

        tracing::info!(job = %record.id, "job accepted");
        let record = Stored {
            value: Arc::new(record),
            revision,
        };
        self.cache.update(record);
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

    /// Pauses each job that has not ended in the store, whatever the cache says.
    pub(super) async fn pause_all_stored(&self, reason: &str) -> Result<(), Error> {
        let pause = automatic_pause(reason.to_owned(), Timestamp::now());
        let paused = |current: Option<&JobRecord>| {
            let mut next = current?.clone();
            next.steer(pause.clone());
            (Some(&next) != current).then_some(next)
        };

        for job in self.kv.list::<JobRecord>("job.*").await? {
            if job.value.outcome.is_none() {
                self.kv.modify(&job_key(&job.value.id), paused).await?;
            }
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
        let patterns = [
            task_pattern(id),
            damaged_tasks::key(&task_pattern(id)),
            chunks::pattern(id),
            job_key(id),
        ];
        for pattern in patterns {
            self.kv.purge(&pattern, revision).await?;
        }
        Ok(())
    }

    /// Removes the host chunks of submissions that crashed, or lost a race for their job's id.
    pub(crate) async fn purge_orphan_chunks(&self) -> Result<(), Error> {
        for entry in self.kv.entries(ALL_CHUNKS).await? {
            let Some(chunk) = ChunkKey::parse(&entry.key) else {
                continue;
            };
            let job = match self.kv.get(&job_key(&chunk.job)).await {
                Err(Error::Damaged(_)) => continue,
                stored => stored?.value,
            };
            if chunk.is_orphan(job.as_ref(), entry.written, Timestamp::now()) {
                self.kv.purge(&entry.key, entry.revision).await?;
            }
        }
        Ok(())
    }

    /// Drops a job that has been purged from the cache.
    pub(crate) fn forget(&self, job: &JobInfo) {
        self.cache.remove(job);
    }
}
