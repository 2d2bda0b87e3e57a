//! One job and its tasks, as this coordinator last saw them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use muster_messages::api::JobInfo;
use muster_messages::event::TaskState;
use muster_messages::failure::Failure;
use muster_messages::host::Machine;
use muster_messages::job::{Feature, Target};
use muster_messages::value::JobId;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::kv::{NEVER_WRITTEN, Stored};
use crate::decide::{Duplicates, JobRecord, TaskRecord};

/// An in-memory copy of a job and its tasks.
///
/// A view may lag behind the store, so a change always starts from the store. Methods that take an
/// `index` panic unless it is the position of one of the job's targets.
pub(crate) struct JobView {
    pub(crate) id: JobId,
    pub(crate) targets: Vec<Target>,
    /// What the job needs of its agents. Working it out takes a pass over all hosts.
    pub(crate) required_features: BTreeSet<Feature>,
    record: watch::Sender<Stored<Arc<JobRecord>>>,
    tasks: Mutex<Tasks>,
    changed: Notify,
    duplicates: Mutex<Duplicates>,
    /// Whether the stored tasks have been read. Until then they all look pending.
    has_loaded_tasks: AtomicBool,
    /// Whether the job has ended, and the view has the last record of each task.
    is_final: AtomicBool,
    /// The view has every write to a task up to this revision, and may have later ones.
    watched_revision: AtomicU64,
}

struct Tasks {
    views: Vec<TaskView>,
    /// How many tasks are in each state.
    counts: BTreeMap<TaskState, usize>,
    /// How many are stored.
    stored: usize,
    /// The tasks that have changed since the reconciler last asked.
    changed: BTreeSet<usize>,
    /// Tells those who wait for a task that it has changed.
    waiters: HashMap<usize, watch::Sender<()>>,
}

struct TaskView {
    record: Stored<Arc<TaskRecord>>,
    /// The sequence number of the task's last event that is known to be in the event stream.
    published: u32,
}

impl JobView {
    pub(super) fn new(record: Stored<Arc<JobRecord>>) -> Self {
        let targets = record.value.targets();
        let pending = |(index, target)| TaskView {
            record: Stored {
                value: Arc::new(TaskRecord::pending(index, target)),
                revision: NEVER_WRITTEN,
            },
            published: 0,
        };
        let tasks = Tasks {
            views: targets.iter().enumerate().map(pending).collect(),
            counts: [(TaskState::Pending, targets.len())].into(),
            stored: 0,
            changed: BTreeSet::new(),
            waiters: HashMap::new(),
        };

        Self {
            id: record.value.id.clone(),
            targets,
            required_features: record.value.job.required_features(),
            record: watch::Sender::new(record),
            tasks: Mutex::new(tasks),
            changed: Notify::new(),
            duplicates: Mutex::default(),
            has_loaded_tasks: AtomicBool::new(false),
            is_final: AtomicBool::new(false),
            watched_revision: AtomicU64::new(NEVER_WRITTEN),
        }
    }

    pub(crate) fn record(&self) -> Arc<JobRecord> {
        self.record.borrow().value.clone()
    }

    pub(super) fn revision(&self) -> u64 {
        self.record.borrow().revision
    }

    pub(crate) fn task(&self, index: usize) -> Arc<TaskRecord> {
        self.tasks.lock().views[index].record.value.clone()
    }

    pub(crate) fn task_revision(&self, index: usize) -> u64 {
        self.tasks.lock().views[index].record.revision
    }

    /// Returns the lowest revision that a change which the view has not seen can have.
    pub(crate) fn next_task_revision(&self) -> u64 {
        self.watched_revision.load(Ordering::Acquire) + 1
    }

    pub(crate) fn tasks(&self) -> Vec<Arc<TaskRecord>> {
        let tasks = self.tasks.lock();
        tasks
            .views
            .iter()
            .map(|task| task.record.value.clone())
            .collect()
    }

    /// Returns the tasks that have changed since the last call. Only the job's reconciler may call this.
    pub(crate) fn take_changed_tasks(&self) -> Vec<Arc<TaskRecord>> {
        let mut tasks = self.tasks.lock();
        let changed = std::mem::take(&mut tasks.changed).into_iter();
        changed
            .map(|index| tasks.views[index].record.value.clone())
            .collect()
    }

    /// Returns the positions of the tasks that are stored. The others have always been pending.
    pub(crate) fn stored_tasks(&self) -> Vec<usize> {
        let tasks = self.tasks.lock();
        let is_stored = |&index: &usize| tasks.views[index].record.revision != NEVER_WRITTEN;
        (0..tasks.views.len()).filter(is_stored).collect()
    }

    pub(crate) fn count_unstored_tasks(&self) -> usize {
        self.targets.len() - self.tasks.lock().stored
    }

    /// Returns whether some task has not ended.
    pub(crate) fn has_open_tasks(&self) -> bool {
        self.tasks
            .lock()
            .counts
            .keys()
            .any(|state| !state.has_ended())
    }

    pub(crate) fn summary(&self) -> JobInfo {
        let record = self.record();
        if let Some(outcome) = &record.outcome {
            return outcome.clone();
        }

        let counts = self.tasks.lock().counts.clone();
        if counts.keys().all(|state| state.has_ended()) {
            record.summarize(&self.tasks())
        } else {
            record.summarize_open(counts)
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.record().outcome.is_some()
    }

    /// Waits until the job has ended.
    pub(crate) async fn ended(&self) {
        let mut records = self.record.subscribe();
        // This fails only if the sender is dropped, and the sender is borrowed.
        let _ = records
            .wait_for(|record| record.value.outcome.is_some())
            .await;
    }

    /// Waits until a task meets `condition`.
    pub(crate) async fn wait_for_task(
        &self,
        index: usize,
        condition: impl Fn(&TaskRecord) -> bool,
    ) {
        loop {
            let mut change = self
                .tasks
                .lock()
                .waiters
                .entry(index)
                .or_default()
                .subscribe();
            if condition(&self.task(index)) {
                return;
            }
            // A change drops the sender.
            let _ = change.changed().await;
        }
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
        self.tasks.lock().views[index].published
    }

    /// Notes that a task's events are published up to `sequence`, and frees their memory.
    pub(crate) fn set_published(&self, index: usize, sequence: u32) {
        let mut tasks = self.tasks.lock();
        let task = &mut tasks.views[index];
        task.published = sequence;

        if let Some(slim) = task.record.value.without_events_through(sequence) {
            task.record.value = Arc::new(slim);
            tasks.changed.insert(index);
        }
    }

    /// Records the machine that a target turned out to be, and returns its conflicts with the
    /// job's other targets.
    pub(crate) fn find_duplicates(&self, index: usize, machine: &Machine) -> Vec<Failure> {
        self.duplicates.lock().add(&self.targets, index, machine)
    }

    pub(super) fn has_loaded_tasks(&self) -> bool {
        self.has_loaded_tasks.load(Ordering::Acquire)
    }

    pub(super) fn mark_tasks_loaded(&self) {
        self.has_loaded_tasks.store(true, Ordering::Release);
    }

    /// Returns whether the view's tasks can be shown without reading the store.
    pub(crate) fn is_final(&self) -> bool {
        self.is_final.load(Ordering::Acquire) && self.has_ended()
    }

    /// Notes that no task will change again, and that the view has the last record of each.
    pub(crate) fn mark_final(&self) {
        self.is_final.store(true, Ordering::Release);
    }

    /// Takes in a record from a watch on all of the job's tasks, which yields them in order.
    pub(crate) fn update_watched_task(&self, task: Stored<TaskRecord>) {
        let revision = task.revision;
        self.update_task(task);
        self.watched_revision.fetch_max(revision, Ordering::Release);
    }

    /// Takes in a task's record, unless a later revision is known.
    pub(crate) fn update_task(&self, mut task: Stored<TaskRecord>) {
        let index = task.value.status.index;
        let Some(target) = self.targets.get(index) else {
            return;
        };
        task.value.compact(target);
        // Every event of a job that has ended has been published.
        if self.has_ended() {
            task.value.outbox = Vec::new();
        }

        let mut guard = self.tasks.lock();
        let tasks = &mut *guard;
        let known = &mut tasks.views[index].record;
        if task.revision <= known.revision {
            return;
        }

        let before = std::mem::replace(known, task.map(Arc::new));
        *tasks.counts.entry(known.value.status.state).or_default() += 1;
        tasks
            .counts
            .entry(before.value.status.state)
            .and_modify(|count| *count -= 1);
        tasks.counts.retain(|_, count| *count > 0);
        tasks.stored += usize::from(before.revision == NEVER_WRITTEN);
        tasks.changed.insert(index);
        tasks.waiters.remove(&index);

        drop(guard);
        self.wake_reconciler();
    }

    /// Takes in the job's record, unless a later revision is known.
    pub(super) fn update_record(&self, record: Stored<Arc<JobRecord>>) {
        let is_updated = self.record.send_if_modified(|known| {
            let is_newer = record.revision > known.revision;
            if is_newer {
                *known = record;
            }
            is_newer
        });
        if is_updated {
            self.wake_reconciler();
        }
    }
}
