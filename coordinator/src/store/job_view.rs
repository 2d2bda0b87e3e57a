//! One job and its tasks, as this coordinator last saw them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use muster_messages::api::JobInfo;
use muster_messages::failure::Failure;
use muster_messages::host::Machine;
use muster_messages::job::{Feature, Target};
use muster_messages::value::JobId;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::kv::{NEVER_WRITTEN, Stored};
use crate::decide::{Duplicates, JobRecord, TaskRecord};

/// The latest known revision of a record, which others can wait on.
type Latest<T> = watch::Sender<Stored<Arc<T>>>;

/// An in-memory copy of a job and its tasks.
///
/// A view may lag behind the store, so a change always starts from the store. Methods that take an
/// `index` panic unless it is the position of one of the job's targets.
pub(crate) struct JobView {
    pub(crate) id: JobId,
    pub(crate) targets: Vec<Target>,
    /// What the job needs of its agents. Working it out takes a pass over all hosts.
    pub(crate) required_features: BTreeSet<Feature>,
    record: Latest<JobRecord>,
    tasks: Vec<TaskView>,
    changed: Notify,
    duplicates: Mutex<Duplicates>,
    /// Whether the stored tasks have been read. Until then they all look pending.
    has_loaded_tasks: AtomicBool,
}

struct TaskView {
    record: Latest<TaskRecord>,
    /// The sequence number of the task's last event that is known to be in the event stream.
    published: AtomicU32,
}

impl JobView {
    pub(super) fn new(record: Stored<Arc<JobRecord>>) -> Self {
        let targets = record.value.targets();
        let tasks = targets
            .iter()
            .enumerate()
            .map(|(index, target)| TaskView::pending(index, target))
            .collect();
        Self {
            id: record.value.id.clone(),
            targets,
            required_features: record.value.job.required_features(),
            record: watch::Sender::new(record),
            tasks,
            changed: Notify::new(),
            duplicates: Mutex::default(),
            has_loaded_tasks: AtomicBool::new(false),
        }
    }

    pub(crate) fn record(&self) -> Arc<JobRecord> {
        self.record.borrow().value.clone()
    }

    pub(super) fn revision(&self) -> u64 {
        self.record.borrow().revision
    }

    pub(crate) fn task(&self, index: usize) -> Arc<TaskRecord> {
        self.tasks[index].record.borrow().value.clone()
    }

    pub(crate) fn tasks(&self) -> Vec<Arc<TaskRecord>> {
        (0..self.tasks.len())
            .map(|index| self.task(index))
            .collect()
    }

    /// Returns the positions of the tasks that are stored. The others have always been pending.
    pub(crate) fn stored_tasks(&self) -> impl Iterator<Item = usize> {
        (0..self.tasks.len())
            .filter(|&index| self.tasks[index].record.borrow().revision != NEVER_WRITTEN)
    }

    pub(crate) fn summary(&self) -> JobInfo {
        let record = self.record();
        match &record.outcome {
            Some(outcome) => outcome.clone(),
            None => record.summarize(&self.tasks()),
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.record().outcome.is_some()
    }

    /// Waits until the job has ended.
    pub(crate) async fn ended(&self) {
        wait_until(&self.record, |record| record.outcome.is_some()).await;
    }

    /// Waits until a task meets `condition`.
    pub(crate) async fn wait_for_task(
        &self,
        index: usize,
        condition: impl Fn(&TaskRecord) -> bool,
    ) {
        wait_until(&self.tasks[index].record, condition).await;
    }

    /// Waits until the job or one of its tasks changes. Only the job's reconciler may call this.
    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Makes the job's reconciler start its next round at once.
    pub(crate) fn wake_reconciler(&self) {
        self.changed.notify_one();
    }

    /// Returns the sequence number of a task's last event that is known to be published.
    pub(crate) fn published(&self, index: usize) -> u32 {
        self.tasks[index].published.load(Ordering::Relaxed)
    }

    pub(crate) fn set_published(&self, index: usize, sequence: u32) {
        let published = &self.tasks[index].published;
        published.store(sequence, Ordering::Relaxed);
    }

    /// Records the machine that a target turned out to be, and returns its conflicts with the
    /// job's other targets.
    pub(crate) fn find_duplicates(&self, index: usize, machine: &Machine) -> Vec<Failure> {
        self.duplicates.lock().add(&self.targets, index, machine)
    }

    pub(super) fn has_loaded_tasks(&self) -> bool {
        self.has_loaded_tasks.load(Ordering::Acquire)
    }

    /// Takes in all of the job's stored tasks.
    pub(crate) fn load_tasks(&self, stored: Vec<Stored<TaskRecord>>) {
        for task in stored {
            self.update_task(task);
        }
        self.has_loaded_tasks.store(true, Ordering::Release);
    }

    /// Takes in a task's record, unless a later revision is known.
    pub(crate) fn update_task(&self, task: Stored<TaskRecord>) {
        if let Some(known) = self.tasks.get(task.value.status.index) {
            self.update(&known.record, task.map(Arc::new));
        }
    }

    /// Takes in the job's record, unless a later revision is known.
    pub(super) fn update_record(&self, record: Stored<Arc<JobRecord>>) {
        self.update(&self.record, record);
    }

    fn update<T>(&self, latest: &Latest<T>, candidate: Stored<Arc<T>>) {
        let is_updated = latest.send_if_modified(|known| {
            let is_newer = candidate.revision > known.revision;
            if is_newer {
                *known = candidate;
            }
            is_newer
        });
        if is_updated {
            self.wake_reconciler();
        }
    }
}

impl TaskView {
    fn pending(index: usize, target: &Target) -> Self {
        let record = Stored {
            value: Arc::new(TaskRecord::pending(index, target)),
            revision: NEVER_WRITTEN,
        };
        Self {
            record: watch::Sender::new(record),
            published: AtomicU32::new(0),
        }
    }
}

async fn wait_until<T>(latest: &Latest<T>, condition: impl Fn(&T) -> bool) {
    let mut receiver = latest.subscribe();
    // This fails only if the sender is dropped, and the sender is borrowed.
    let _ = receiver.wait_for(|stored| condition(&stored.value)).await;
}
