//! Writes a backup's records to the store, where that has none.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_messages::value::JobId;
use muster_messages::wire;
use parking_lot::Mutex;

use super::keys::{job_key, task_key};
use super::kv::{Kv, NEVER_WRITTEN, Stored};
use super::{MAX_IN_FLIGHT, chunks};
use crate::decide::site::SiteRecord;
use crate::decide::{JobRecord, TaskRecord};
use crate::error::Error;

/// One restore. A job's own record is written last, so that nobody sees a job without its tasks.
pub(crate) struct Restorer {
    kv: Kv,
    created: Timestamp,
    /// The keys that the store has.
    present: HashSet<String>,
    /// The backup's jobs that the store lacks.
    jobs: HashMap<JobId, SavedJob>,
    /// The permits' keys and values. A permit whose job is missing would count as given up.
    permits: Mutex<Vec<(String, Vec<u8>)>>,
    added: AtomicUsize,
}

enum SavedJob {
    /// Its encoded record.
    Ended(Vec<u8>),
    /// Its record, and its stored tasks by position.
    Running(Box<JobRecord>, Mutex<HashMap<usize, TaskRecord>>),
}

impl Restorer {
    /// Prepares to restore a backup that was made at `created`, and has these encoded jobs.
    pub(crate) async fn new(
        kv: Kv,
        jobs: HashMap<JobId, Vec<u8>>,
        created: Timestamp,
    ) -> Result<Self, Error> {
        let present: HashSet<_> = (kv.entries(">").await?.into_iter())
            .map(|entry| entry.key)
            .collect();

        let saved = |(id, bytes): (JobId, Vec<u8>)| match wire::decode::<JobRecord>(&bytes) {
            _ if bytes.is_empty() || present.contains(&job_key(&id)) => None,
            Ok(job) if job.outcome.is_some() => Some((id, SavedJob::Ended(bytes))),
            Ok(job) => Some((id, SavedJob::Running(Box::new(job), Mutex::default()))),
            Err(error) => {
                tracing::warn!("leaving out the job {id}, which can't be read: {error}");
                None
            }
        };
        Ok(Self {
            jobs: jobs.into_iter().filter_map(saved).collect(),
            kv,
            created,
            present,
            permits: Mutex::default(),
            added: AtomicUsize::new(0),
        })
    }

    /// Returns the job whose own record has this key.
    pub(crate) fn job_in(key: &str) -> Option<JobId> {
        key.strip_prefix("job.")?.parse().ok()
    }

    /// Returns whether a key is that of a job or a host record, which running agents would not bring back.
    pub(crate) fn is_history(key: &str) -> bool {
        key.starts_with("job.") || key.starts_with("host.")
    }

    /// Returns how many records have been added.
    pub(crate) fn added(&self) -> usize {
        self.added.load(Ordering::Relaxed)
    }

    /// Restores a key, or keeps it for [`Self::add_jobs`]. A key that was deleted has an empty value.
    pub(crate) async fn add(&self, key: &str, value: Vec<u8>) -> Result<(), Error> {
        let tokens: Vec<_> = key.split('.').collect();
        let job = |id: &str| self.jobs.get(&id.parse().ok()?);

        match tokens[..] {
            _ if value.is_empty() => Ok(()),
            ["job", _] => Ok(()),
            ["task" | "annex", id, ..] | ["damaged", "task", id, _] if job(id).is_none() => Ok(()),
            ["task", id, _] => match job(id) {
                Some(SavedJob::Running(_, tasks)) => {
                    let task = wire::decode::<TaskRecord>(&value).ok();
                    tasks
                        .lock()
                        .extend(task.map(|task| (task.status.index, task)));
                    Ok(())
                }
                _ => self.create(key, value).await,
            },
            ["permits", _] => {
                self.permits.lock().push((key.to_owned(), value));
                Ok(())
            }
            ["site", _] => self.merge_site(key, &value).await,
            _ => self.create(key, value).await,
        }
    }

    /// Restores the jobs' own records and then their permits. Returns the jobs that were running.
    pub(crate) async fn add_jobs(&self) -> Result<Vec<JobId>, Error> {
        let mut interrupted = Vec::new();
        for (id, job) in &self.jobs {
            match job {
                SavedJob::Ended(bytes) => self.create(&job_key(id), bytes.clone()).await?,
                SavedJob::Running(job, tasks) => {
                    let tasks = std::mem::take(&mut *tasks.lock());
                    self.add_as_ended(job, tasks).await?;
                    interrupted.push(id.clone());
                }
            }
        }
        let permits = std::mem::take(&mut *self.permits.lock());
        for (key, value) in permits {
            self.create(&key, value).await?;
        }

        interrupted.sort();
        Ok(interrupted)
    }

    async fn add_as_ended(
        &self,
        job: &JobRecord,
        mut saved: HashMap<usize, TaskRecord>,
    ) -> Result<(), Error> {
        let mut whole = Stored {
            value: job.clone(),
            revision: NEVER_WRITTEN,
        };
        chunks::load(&self.kv, &mut whole).await?;
        let whole = whole.value;

        let mut tasks = Vec::new();
        for (index, target) in whole.targets().iter().enumerate() {
            let task = saved
                .remove(&index)
                .unwrap_or_else(|| TaskRecord::pending(index, target));
            tasks.push(Arc::new(task.restored(
                &whole,
                self.created,
                Timestamp::now(),
            )));
        }
        let write = async |task: &Arc<TaskRecord>| {
            let key = task_key(&job.id, task.status.index);
            self.create(&key, wire::encode(&**task)).await
        };
        let writes = stream::iter(&tasks).map(write);
        writes
            .buffer_unordered(MAX_IN_FLIGHT)
            .try_collect::<()>()
            .await?;

        let mut ended = job.clone();
        ended.is_closing = true;
        ended.outcome = Some(whole.summarize(&tasks));
        self.create(&job_key(&job.id), wire::encode(&ended)).await
    }

    /// A running coordinator stores a site as soon as it hears of it, but without its settings.
    async fn merge_site(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        let Ok(saved) = wire::decode::<SiteRecord>(value) else {
            return Ok(());
        };
        let mut has_changed = false;
        let merge = |current: Option<&SiteRecord>| {
            let merged = current.map_or_else(|| saved.clone(), |it| it.merged_with_earlier(&saved));
            has_changed = current != Some(&merged);
            has_changed.then_some(merged)
        };
        self.kv.modify(key, merge).await?;
        self.added.fetch_add(has_changed.into(), Ordering::Relaxed);
        Ok(())
    }

    /// Writes a key unless it has a value, or has been deleted.
    async fn create(&self, key: &str, value: Vec<u8>) -> Result<(), Error> {
        if !self.present.contains(key) {
            let written = self
                .kv
                .compare_and_set_bytes(key, NEVER_WRITTEN, value)
                .await?;
            self.added
                .fetch_add(written.is_some().into(), Ordering::Relaxed);
        }
        Ok(())
    }
}
