//! The reconciler's part in node leases: it wakes the tasks that wait for one, and deletes the
//! leases of tasks that have ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use crate::decide::node_lease::Party;
use crate::decide::{Blocker, Input, JobRecord, TaskRecord};
use crate::error::Error;
use crate::node_leases::NodeLeases;
use crate::store::MAX_IN_FLIGHT;

/// How often a waiting task's lease is read. The holder is in another job, whose changes start no
/// round of this one.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Manages the node leases of one job's tasks.
pub(super) struct LeaseTracker {
    leases: NodeLeases,
    next_poll: Instant,
    /// For each task, the attempt after whose end its lease has been released.
    released: Vec<Option<u32>>,
    /// The tasks that wait for a lease.
    waiting: BTreeSet<usize>,
    /// The tasks that have ended since leases were last released.
    ended: BTreeSet<usize>,
}

impl LeaseTracker {
    pub(super) fn new(leases: NodeLeases, tasks: usize) -> Self {
        Self {
            leases,
            next_poll: Instant::now(),
            released: vec![None; tasks],
            waiting: BTreeSet::new(),
            ended: BTreeSet::new(),
        }
    }

    pub(super) fn note_task(&mut self, task: &TaskRecord) {
        let index = task.status.index;
        if matches!(task.blocker, Some(Blocker::NodeLease { .. })) {
            self.waiting.insert(index);
        } else {
            self.waiting.remove(&index);
        }
        if task.has_ended() {
            self.ended.insert(index);
        }
    }

    /// Returns the inputs for the waiting tasks that should ask for their leases again.
    pub(super) async fn poll_waiting(
        &mut self,
        job: &JobRecord,
        tasks: &[Arc<TaskRecord>],
    ) -> Vec<(usize, Input)> {
        if !job.takes_node_lease() || Instant::now() < self.next_poll {
            return Vec::new();
        }
        self.next_poll = Instant::now() + POLL_INTERVAL;

        let mut polls = Vec::new();
        for &index in &self.waiting {
            let Some(Blocker::NodeLease { node, holder }) = &tasks[index].blocker else {
                continue;
            };
            let is_held = self.leases.is_still_held_by(holder, job, node);
            polls.push(async move {
                // After an error the task asks again too, and its claim then meets that error.
                match is_held.await {
                    Ok(true) => None,
                    Ok(false) | Err(_) => Some((index, Input::LeaseFreed(holder.clone()))),
                }
            });
        }
        let inputs: Vec<_> = stream::iter(polls)
            .buffer_unordered(MAX_IN_FLIGHT)
            .collect()
            .await;
        inputs.into_iter().flatten().collect()
    }

    /// Deletes the leases of the tasks that have ended since the last call that succeeded.
    pub(super) async fn release_ended(
        &mut self,
        job: &JobRecord,
        tasks: &[Arc<TaskRecord>],
    ) -> Result<(), Error> {
        let is_due = |index: &usize| {
            let task = &tasks[*index];
            let is_released = self.released[*index] == Some(task.status.attempt);
            job.takes_node_lease()
                && task.has_ended()
                && task.may_have_taken_lease()
                && !is_released
        };
        self.ended.retain(is_due);

        let leases = &self.leases;
        let release = |index: usize| async move {
            match leases
                .release(Party {
                    job,
                    task: &tasks[index],
                })
                .await
            {
                // An unreadable lease must not keep the job from ending.
                Ok(()) | Err(Error::Damaged(_)) => Ok(index),
                Err(error) => Err(error),
            }
        };
        let mut released = stream::iter(self.ended.clone())
            .map(release)
            .buffer_unordered(MAX_IN_FLIGHT);
        while let Some(index) = released.try_next().await? {
            self.released[index] = Some(tasks[index].status.attempt);
            self.ended.remove(&index);
        }
        Ok(())
    }
}
