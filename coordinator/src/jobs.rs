//! This coordinator's view of the stored jobs, and the one way to change a job or a task.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_bus::Error;
use muster_messages::api::JobSummary;
use muster_messages::job::Target;
use muster_messages::value::JobId;
use tokio::sync::{Notify, watch};

use crate::decide::{Input, JobRecord, Siblings, TaskRecord};
use crate::store::Stored;
use crate::{OVERLAP, Shared, driver, metrics};

const ALL_JOBS: &str = "job.*";

pub(crate) fn job_key(id: &JobId) -> String {
    format!("job.{id}")
}

#[derive(Default)]
pub(crate) struct Jobs(Mutex<HashMap<JobId, Known>>);

enum Known {
    Running(Arc<JobView>),
    Ended(JobSummary),
}

/// A job and its tasks, as last seen. A view may lag; a change always starts from the store.
pub(crate) struct JobView {
    pub(crate) id: JobId,
    pub(crate) targets: Vec<Target>,
    pub(crate) record: watch::Sender<Stored<Arc<JobRecord>>>,
    pub(crate) slots: Vec<Slot>,
    /// Wakes the job's driver.
    pub(crate) changed: Notify,
    pub(crate) siblings: Mutex<Siblings>,
    /// Until its stored tasks have been read, they all look pending.
    is_filled: AtomicBool,
}

pub(crate) struct Slot {
    pub(crate) task: watch::Sender<Stored<Arc<TaskRecord>>>,
    /// The last of the task's events that this coordinator has seen stored in the event stream.
    pub(crate) published: AtomicU32,
}

impl Jobs {
    pub(crate) fn running(&self) -> Vec<Arc<JobView>> {
        self.lock()
            .values()
            .filter_map(|known| {
                if let Known::Running(view) = known {
                    Some(view.clone())
                } else {
                    None
                }
            })
            .collect()
    }

    pub(crate) fn has(&self, job: &JobId) -> bool {
        self.lock().contains_key(job)
    }

    pub(crate) fn forget(&self, job: &JobSummary) {
        let mut jobs = self.lock();
        if matches!(jobs.get(&job.job), Some(Known::Ended(known)) if known.created == job.created) {
            jobs.remove(&job.job);
        }
    }

    /// Newest first.
    pub(crate) fn summaries(&self) -> Vec<JobSummary> {
        let summary = |known: &Known| match known {
            Known::Running(view) => view.summary(),
            Known::Ended(summary) => summary.clone(),
        };
        let mut summaries: Vec<_> = self.lock().values().map(summary).collect();
        summaries.sort_by_key(|summary| std::cmp::Reverse(summary.created));
        summaries
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<JobId, Known>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl JobView {
    fn new(record: Stored<Arc<JobRecord>>) -> Self {
        let targets = record.value.targets();
        let slot = |(index, target)| Slot {
            task: watch::Sender::new(Stored {
                value: Arc::new(TaskRecord::pending(index, target)),
                revision: 0,
            }),
            published: AtomicU32::new(0),
        };
        let slots = targets.iter().enumerate().map(slot).collect();
        Self {
            id: record.value.id.clone(),
            targets,
            record: watch::Sender::new(record),
            slots,
            changed: Notify::new(),
            siblings: Mutex::default(),
            is_filled: AtomicBool::new(false),
        }
    }

    pub(crate) fn record(&self) -> Arc<JobRecord> {
        self.record.borrow().value.clone()
    }

    pub(crate) fn tasks(&self) -> Vec<Arc<TaskRecord>> {
        self.slots
            .iter()
            .map(|slot| slot.task.borrow().value.clone())
            .collect()
    }

    pub(crate) fn summary(&self) -> JobSummary {
        let record = self.record();
        record
            .outcome
            .clone()
            .unwrap_or_else(|| record.summarize(&self.tasks()))
    }

    pub(crate) async fn ended(&self) {
        let _ = self
            .record
            .subscribe()
            .wait_for(|record| record.value.outcome.is_some())
            .await;
    }

    pub(crate) fn task_key(&self, index: impl std::fmt::Display) -> String {
        format!("task.{}.{index}", self.id)
    }

    pub(crate) fn note_all(&self, stored: Vec<Stored<TaskRecord>>) {
        stored.into_iter().for_each(|task| self.note_task(task));
        self.is_filled.store(true, Ordering::Release);
    }

    pub(crate) fn note_task(&self, Stored { value, revision }: Stored<TaskRecord>) {
        if let Some(slot) = self.slots.get(value.status.index) {
            self.advance(
                &slot.task,
                Stored {
                    value: Arc::new(value),
                    revision,
                },
            );
        }
    }

    fn advance<T>(&self, cell: &watch::Sender<Stored<T>>, newer: Stored<T>) {
        let advanced = cell.send_if_modified(|known| {
            let is_newer = newer.revision > known.revision;
            if is_newer {
                *known = newer;
            }
            is_newer
        });
        if advanced {
            self.changed.notify_one();
        }
    }
}

impl Shared {
    /// Takes in a job's record, and starts to drive the job if it is new here.
    pub(crate) async fn note_job(
        self: &Arc<Self>,
        mut stored: Stored<JobRecord>,
    ) -> Result<Option<Arc<JobView>>, Error> {
        let is_running = matches!(
            self.jobs.lock().get(&stored.value.id),
            Some(Known::Running(_))
        );
        if is_running || stored.value.outcome.is_none() {
            self.load_annex(&mut stored.value).await?;
        }
        Ok(self.note_whole_job(stored))
    }

    fn note_whole_job(
        self: &Arc<Self>,
        Stored { value, revision }: Stored<JobRecord>,
    ) -> Option<Arc<JobView>> {
        let (id, outcome) = (value.id.clone(), value.outcome.clone());
        let record = Stored {
            value: Arc::new(value),
            revision,
        };
        let mut jobs = self.jobs.lock();
        // Another coordinator has pruned the job whose key this one has.
        let is_reused =
            matches!(jobs.get(&id), Some(Known::Ended(old)) if old.created < record.value.created);
        let view = match jobs.get(&id).filter(|_| !is_reused) {
            Some(Known::Running(view)) => {
                view.advance(&view.record, record);
                Some(view.clone())
            }
            None if outcome.is_none() => {
                let view = Arc::new(JobView::new(record));
                self.spawn(driver::drive(self.clone(), view.clone()));
                jobs.insert(id.clone(), Known::Running(view.clone()));
                Some(view)
            }
            _ => None,
        };
        jobs.extend(outcome.map(|summary| (id, Known::Ended(summary))));
        view
    }

    /// Finds a job, also one that has ended or that another coordinator has only just accepted.
    pub(crate) async fn job(self: &Arc<Self>, id: &JobId) -> Result<Option<Arc<JobView>>, Error> {
        if let Some(Known::Running(view)) = self.jobs.lock().get(id) {
            return Ok(Some(view.clone()));
        }
        let Stored {
            value: Some(mut value),
            revision,
        } = self.store.get::<JobRecord>(&job_key(id)).await?
        else {
            return Ok(None);
        };
        self.load_annex(&mut value).await?;
        let running = self.note_whole_job(Stored {
            value: value.clone(),
            revision,
        });
        Ok(running.or_else(|| {
            Some(Arc::new(JobView::new(Stored {
                value: Arc::new(value),
                revision,
            })))
        }))
    }

    /// Brings a view's tasks up to date.
    pub(crate) async fn fill(&self, view: &JobView) -> Result<(), Error> {
        self.store
            .watch(&view.task_key("*"))
            .await
            .map(|(present, _)| view.note_all(present))
    }

    /// A coordinator that has only just started may not have read the job's tasks yet.
    pub(crate) async fn summary(&self, view: &JobView) -> Result<JobSummary, Error> {
        if view.record().outcome.is_none() && !view.is_filled.load(Ordering::Acquire) {
            self.fill(view).await?;
        }
        Ok(view.summary())
    }

    pub(crate) async fn summaries(&self) -> Result<Vec<JobSummary>, Error> {
        for view in self
            .jobs
            .running()
            .into_iter()
            .filter(|view| !view.is_filled.load(Ordering::Acquire))
        {
            self.summary(&view).await?;
        }
        Ok(self.jobs.summaries())
    }

    /// Changes a job that has not ended. `change` may not see its hosts.
    pub(crate) async fn change_job(
        self: &Arc<Self>,
        id: &JobId,
        change: impl Fn(&mut JobRecord),
    ) -> Result<(), Error> {
        let mut ending = None;
        let changed = |current: Option<&JobRecord>| {
            ending = None;
            let mut next = current.filter(|record| record.outcome.is_none())?.clone();
            change(&mut next);
            ending.clone_from(&next.outcome);
            (Some(&next) != current).then_some(next)
        };
        if let Stored {
            value: Some(value),
            revision,
        } = self.store.modify(&job_key(id), changed).await?
        {
            self.note_job(Stored { value, revision }).await?;
        }
        ending.iter().for_each(metrics::count_job);
        Ok(())
    }

    /// The task as it is in the store now. `index` is one of the job's.
    pub(crate) async fn task(&self, view: &JobView, index: usize) -> Result<TaskRecord, Error> {
        self.modify_task(view, index, |_| None).await
    }

    pub(crate) async fn apply_all(
        &self,
        view: &JobView,
        due: Vec<(usize, Input)>,
    ) -> Result<(), Error> {
        let apply = |(index, input)| async move { self.apply(view, index, &input).await.map(drop) };
        futures::stream::iter(due)
            .map(Ok)
            .try_for_each_concurrent(OVERLAP, apply)
            .await
    }

    /// Applies `input` to a task, and returns the task as it then is.
    pub(crate) async fn apply(
        &self,
        view: &JobView,
        index: usize,
        input: &Input,
    ) -> Result<TaskRecord, Error> {
        self.modify_task(view, index, |task| {
            let mut next = task.apply(&view.record(), input, Timestamp::now())?;
            next.forget_events_through(view.slots[index].published.load(Ordering::Relaxed));
            Some(next)
        })
        .await
    }

    async fn modify_task(
        &self,
        view: &JobView,
        index: usize,
        change: impl Fn(&TaskRecord) -> Option<TaskRecord>,
    ) -> Result<TaskRecord, Error> {
        let pending = TaskRecord::pending(index, &view.targets[index]);
        let mut replaced = None;
        let changed = |task: Option<&TaskRecord>| {
            let (task, next) = (task.unwrap_or(&pending), change(task.unwrap_or(&pending)));
            replaced = next.as_ref().map(|_| metrics::Phase::of(task));
            next
        };
        let stored = self.store.modify(&view.task_key(index), changed).await?;
        let task = stored.value.unwrap_or(pending);
        replaced
            .iter()
            .for_each(|before| metrics::count_task(&view.record().job, before, &task));
        view.note_task(Stored {
            value: task.clone(),
            revision: stored.revision,
        });
        Ok(task)
    }
}

/// Loads the stored jobs, and keeps up with what other coordinators write.
pub(crate) async fn follow(shared: &Arc<Shared>) -> Result<(), Error> {
    let (mut later, this) = (catch_up(shared).await?, shared.clone());
    shared.spawn(async move {
        loop {
            while let Some(job) = later.next().await {
                if this.note_job(job).await.is_err() {
                    break;
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Ok(resumed) = catch_up(&this).await {
                later = resumed;
            }
        }
    });
    Ok(())
}

async fn catch_up(
    shared: &Arc<Shared>,
) -> Result<impl Stream<Item = Stored<JobRecord>> + Unpin + use<>, Error> {
    let (present, later) = shared.store.watch(ALL_JOBS).await?;
    for job in present {
        shared.note_job(job).await?;
    }
    Ok(later)
}
