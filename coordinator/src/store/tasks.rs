//! Reads and changes the records of tasks. Each `index` is the position of one of a job's targets.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use muster_messages::task::TaskId;
use muster_messages::wire;

use super::job_view::JobView;
use super::jobs::JobStore;
use super::keys::{task_key, task_pattern};
use super::kv::{Stored, Updates};
use super::{MAX_IN_FLIGHT, damaged_tasks};
use crate::decide::{Input, TaskRecord};
use crate::error::{Damage, Error};
use crate::metrics;

impl JobStore {
    /// Reads a job's stored tasks into its view, and returns their later changes.
    pub(crate) async fn watch_tasks(&self, view: &JobView) -> Result<Updates<TaskRecord>, Error> {
        let pattern = task_pattern(&view.id);
        let updates = self
            .kv
            .watch_with(&pattern, |task| view.update_watched_task(task))
            .await?;
        view.mark_tasks_loaded();
        Ok(updates)
    }

    /// Brings all tasks of a view up to date.
    pub(crate) async fn refresh_tasks(&self, view: &JobView) -> Result<(), Error> {
        self.watch_tasks(view).await.map(drop)
    }

    /// Reads all tasks of a job that has ended, so that its further pages cost no reads.
    pub(crate) async fn load_final_tasks(&self, view: &JobView) -> Result<(), Error> {
        if view.has_ended() && !view.is_final() {
            self.refresh_tasks(view).await?;
            // A damaged record is skipped, and would look pending.
            if !view.has_open_tasks() {
                view.mark_final();
            }
        }
        Ok(())
    }

    /// Returns a task's status as it is in the store.
    pub(crate) async fn task_status(
        &self,
        view: &JobView,
        index: usize,
    ) -> Result<TaskStatus, Error> {
        if view.is_final() {
            return Ok(view.task(index).status.clone());
        }
        Ok(self.task(view, index).await?.status)
    }

    /// Reads the tasks of a view, unless that has been done.
    pub(crate) async fn ensure_tasks_loaded(&self, view: &JobView) -> Result<(), Error> {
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
            let now = if input.times_claim() {
                self.clock.now()
            } else {
                Timestamp::now()
            };
            let mut next = task.apply(&view.record(), input, now)?;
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
            .into_iter()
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
        let stored = match self.kv.modify(&task_key(&view.id, index), changed).await {
            Err(Error::Damaged(damage)) => return self.replace_damaged(view, index, damage).await,
            stored => stored?.map(|task| task.unwrap_or(pending)),
        };
        if let Some(before) = &phase_before {
            metrics::count_task(&view.record().job, before, &stored.value);
        }
        view.update_task(stored.clone());
        Ok(stored.value)
    }

    /// Ends a task whose record can't be read as `unknown`, so that its job can go on and end.
    ///
    /// The record of a job that has ended is left as it is, since nothing waits for it.
    async fn replace_damaged(
        &self,
        view: &JobView,
        index: usize,
        damage: Damage,
    ) -> Result<TaskRecord, Error> {
        let job = view.record();
        let task = TaskRecord::lost(
            &job,
            index,
            &view.targets[index],
            &damage.cause,
            Timestamp::now(),
        );
        if view.has_ended() {
            return Ok(task);
        }

        let stored = self.kv.get_bytes(&damage.key).await?;
        let bytes = stored.value.unwrap_or_default();
        if let Ok(replaced_meanwhile) = wire::decode(&bytes) {
            return Ok(replaced_meanwhile);
        }

        damaged_tasks::save_copy(&self.kv, &damage, &bytes).await?;
        let written = self.kv.compare_and_set(&damage.key, stored.revision, &task);
        if let Some(revision) = written.await? {
            metrics::count_task(&job.job, &metrics::Phase::Idle, &task);
            let value = task.clone();
            view.update_task(Stored { value, revision });
        }
        Ok(task)
    }

    /// Returns the keys of the copies of task records that were replaced.
    pub(crate) async fn damaged_task_copies(&self) -> Result<Vec<String>, Error> {
        damaged_tasks::list(&self.kv).await
    }
}
