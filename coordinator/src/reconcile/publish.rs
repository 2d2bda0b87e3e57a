//! Publishes what a job's stored state implies: its events, and its tasks in the agents' queues.
//!
//! What has been published is remembered only in memory, to avoid repeats. After a crash the same
//! things are published again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_bus::{Bus, Signer};
use muster_messages::api::JobInfo;
use muster_messages::event::{Event, SteerEvent, TaskState};
use muster_messages::task::{Role, Task};
use tokio::time::Instant;

use crate::decide::{JobRecord, TaskRecord, sequence_of};
use crate::error::Error;
use crate::store::{JobView, MAX_IN_FLIGHT};

/// How long a task may go unanswered before it is offered again. An agent that can't verify a
/// task removes it from the queue.
const REOFFER_AFTER: Duration = Duration::from_secs(30);

/// The same for a task that has yielded. The queue refuses its offer as a copy for as long as the
/// agent that yielded it still holds the earlier one.
const REOFFER_YIELDED_AFTER: Duration = Duration::from_secs(1);

/// Returns whether a role has an agent online.
type IsOnline<'a> = dyn Fn(Role) -> bool + Sync + 'a;

/// Publishes the events and tasks of one job.
pub(super) struct Publisher {
    output: Output,
    /// What has been offered for each task.
    offers: Vec<Offers>,
    /// The tasks to look at next.
    unchecked: BTreeSet<usize>,
    /// The tasks for which an offer may become due, though they do not change.
    timed: BTreeSet<usize>,
    /// How many of the job's actions have been published.
    published_steers: usize,
}

/// Where a job's events and tasks go.
struct Output {
    bus: Bus,
    signer: Signer,
    view: Arc<JobView>,
}

/// What this coordinator has put in the queues for one task.
#[derive(Clone, Copy, Default)]
struct Offers {
    work: Option<Offer>,
    /// When the task had been queued, as of that offer. A task that has waited for a node lease is
    /// queued again in the same attempt, and its agent may have dropped the earlier offer.
    queued_at: Option<Timestamp>,
    watch: Option<Offer>,
    /// The attempt whose probe has been offered.
    probe: Option<u32>,
}

#[derive(Clone, Copy)]
struct Offer {
    attempt: u32,
    at: Instant,
}

impl Publisher {
    pub(super) fn new(bus: Bus, signer: Signer, view: Arc<JobView>) -> Self {
        Self {
            offers: vec![Offers::default(); view.targets.len()],
            output: Output { bus, signer, view },
            unchecked: BTreeSet::new(),
            timed: BTreeSet::new(),
            published_steers: 0,
        }
    }

    pub(super) fn note_task(&mut self, task: &TaskRecord) {
        self.unchecked.insert(task.status.index);
    }

    /// Notes that time has passed, or that a site may have come online.
    pub(super) fn note_time(&mut self) {
        self.unchecked.append(&mut self.timed);
    }

    /// Publishes the job's first event.
    pub(super) async fn publish_accepted(&self) -> Result<(), Error> {
        let summary = self.output.view.summary();
        let event = Event::job_accepted(summary.created, summary);
        self.output.publish(&event).await
    }

    /// Publishes the job's last event.
    pub(super) async fn publish_ended(
        &self,
        at: Timestamp,
        summary: &JobInfo,
    ) -> Result<(), Error> {
        let event = Event::job_ended(at, summary.clone());
        self.output.publish(&event).await
    }

    /// Publishes an event for each new pause, resume, retry or cancel.
    pub(super) async fn publish_steers(&mut self, job: &JobRecord) -> Result<(), Error> {
        while let Some(steer) = job.steers.get(self.published_steers) {
            let steered = SteerEvent {
                job: job.id.clone(),
                cluster: job.job.cluster(),
                sequence: self.published_steers + 1,
                steer: steer.clone(),
            };
            let is_verified = job.verified_steers.contains(&self.published_steers);
            let event = Event::job_steered(steered, is_verified);
            self.output.publish(&event).await?;
            self.published_steers += 1;
        }
        Ok(())
    }

    /// Publishes the tasks' new events, and offers the work, watches and probes that are due.
    pub(super) async fn publish_tasks(
        &mut self,
        job: &JobRecord,
        tasks: &[Arc<TaskRecord>],
        is_online: &IsOnline<'_>,
    ) -> Result<(), Error> {
        let output = &self.output;
        let publish = |(index, mut offers): (usize, Offers)| async move {
            let task = &tasks[index];
            let events = output.publish_new_events(task);
            let offered = output.offer_what_is_due(job, task, &mut offers, is_online);
            futures::try_join!(events, offered).map(|_| (index, offers))
        };

        let unchecked = self
            .unchecked
            .iter()
            .map(|&index| (index, self.offers[index]));
        let mut published = stream::iter(Vec::from_iter(unchecked))
            .map(publish)
            .buffer_unordered(MAX_IN_FLIGHT);
        while let Some((index, offers)) = published.try_next().await? {
            self.offers[index] = offers;
            self.unchecked.remove(&index);
            if offers.may_become_due(&tasks[index]) {
                self.timed.insert(index);
            }
        }
        Ok(())
    }
}

impl Output {
    async fn publish(&self, event: &Event) -> Result<(), Error> {
        Ok(self.bus.publish_event(event).await?)
    }

    async fn publish_new_events(&self, task: &TaskRecord) -> Result<(), Error> {
        let index = task.status.index;
        for event in &task.outbox {
            let sequence = sequence_of(event);
            if sequence > self.view.published(index) {
                self.publish(event).await?;
                self.view.set_published(index, sequence);
            }
        }
        Ok(())
    }

    async fn offer_what_is_due(
        &self,
        job: &JobRecord,
        task: &TaskRecord,
        offers: &mut Offers,
        is_online: &IsOnline<'_>,
    ) -> Result<(), Error> {
        if offers.is_work_due(task)
            && let Some(work) = job.work(task)
        {
            offers.work = Some(self.offer(&work).await?);
            offers.queued_at = task.since;
        }

        if offers.is_probe_due(task, is_online) {
            if let Some(probe) = job.work(task) {
                self.offer(&probe).await?;
            }
            // A machine with no address has no probe, and must not stay due forever.
            offers.probe = task.wanted_probe();
        }

        if offers.is_watch_due(task)
            && let Some(watch) = job.watch(task)
        {
            offers.watch = Some(self.offer(&watch).await?);
        }
        Ok(())
    }

    async fn offer(&self, task: &Task) -> Result<Offer, Error> {
        self.bus.offer(task, &self.signer).await?;
        Ok(Offer {
            attempt: task.attempt.number,
            at: Instant::now(),
        })
    }
}

impl Offers {
    fn may_become_due(&self, task: &TaskRecord) -> bool {
        let awaits_watch = task.wanted_watch().is_some() && task.observed.latest.is_none();
        let awaits_site = task
            .wanted_probe()
            .is_some_and(|wanted| Some(wanted) != self.probe);
        !task.has_ended() && (task.status.state == TaskState::Queued || awaits_watch || awaits_site)
    }

    fn is_work_due(&self, task: &TaskRecord) -> bool {
        let is_current = |offer: Offer| {
            let may_be_refused = task.has_yielded() && offer.at.elapsed() >= REOFFER_YIELDED_AFTER;
            offer.attempt == task.status.attempt
                && self.queued_at == task.since
                && !offer.is_stale()
                && !may_be_refused
        };
        task.status.state == TaskState::Queued && !self.work.is_some_and(is_current)
    }

    /// A probe is not offered while its site is offline, since the task may well end without it.
    fn is_probe_due(&self, task: &TaskRecord, is_online: &IsOnline<'_>) -> bool {
        let wanted = task.wanted_probe();
        wanted.is_some() && wanted != self.probe && is_online(Role::Site(task.status.site.clone()))
    }

    fn is_watch_due(&self, task: &TaskRecord) -> bool {
        let Some(attempt) = task.wanted_watch() else {
            return false;
        };
        match self.watch {
            Some(offer) if offer.attempt == attempt => {
                let is_unanswered = task.observed.latest.is_none() && !task.has_ended();
                is_unanswered && offer.is_stale()
            }
            _ => true,
        }
    }
}

impl Offer {
    fn is_stale(&self) -> bool {
        self.at.elapsed() >= REOFFER_AFTER
    }
}
