//! The reconcile loop of one job: it applies what is due, and publishes what the stored state implies.
//!
//! It remembers only what it has published, to spare repeats. After a crash it publishes the same things again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_bus::Error;
use muster_messages::event::{Action, Body, Event, Steer, SteerEvent, TaskState};
use muster_messages::failure::describe;
use muster_messages::task::Role;
use tokio::time::Instant;

use crate::decide::{self, Circumstances, JobRecord, TaskRecord};
use crate::jobs::JobView;
use crate::{OVERLAP, Shared};

const TICK: Duration = Duration::from_millis(500);
/// How long agents have to answer the roll call before they count as offline.
const SETTLING: Duration = Duration::from_secs(2);
/// An agent that can't verify a task drops it, so one that nobody takes up is offered again.
const REOFFER: Duration = Duration::from_secs(30);

/// What this coordinator has put in the queues for one task.
#[derive(Clone, Copy, Default, PartialEq)]
struct Offers {
    work: Option<(u32, Instant)>,
    watch: Option<(u32, Instant)>,
    probe: Option<u32>,
}

struct Driver {
    shared: Arc<Shared>,
    view: Arc<JobView>,
    started: Instant,
    offers: Vec<Offers>,
    has_recognised: bool,
    /// How many of the job's steers it has published.
    steers: usize,
}

pub(crate) async fn drive(shared: Arc<Shared>, view: Arc<JobView>) {
    let offers = vec![Offers::default(); view.slots.len()];
    let mut driver = Driver {
        shared,
        view,
        started: Instant::now(),
        offers,
        has_recognised: false,
        steers: 0,
    };
    while driver.view.record().outcome.is_none() {
        if let Err(error) = driver.run().await {
            tracing::warn!(job = %driver.view.id, "{}; retrying", describe(&error));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Driver {
    /// Returns when the job has ended or the watch on its tasks has.
    async fn run(&mut self) -> Result<(), Error> {
        let view = self.view.clone();
        let (present, mut later) = self.shared.store.watch(&view.task_key("*")).await?;
        // No task is stored before this event is, so a job that has tasks has had it.
        if present.is_empty() {
            let accepted = Event::new(view.record().created, Body::JobAccepted(view.summary()));
            self.shared.bus.publish_event(&accepted).await?;
        }
        view.note_all(present);
        let mirror = async {
            while let Some(task) = later.next().await {
                view.note_task(task);
            }
            Ok(())
        };
        let rounds = async {
            while view.record().outcome.is_none() {
                self.round().await?;
                let _ = tokio::time::timeout(TICK, view.changed.notified()).await;
            }
            Ok(())
        };
        tokio::select! {
            result = mirror => result,
            result = rounds => result,
        }
    }

    async fn round(&mut self) -> Result<(), Error> {
        self.pin().await?;
        self.apply_what_is_due().await?;
        let (job, tasks) = (self.view.record(), self.view.tasks());
        self.announce_steers(&job).await?;
        self.publish(&job, &tasks).await?;
        let summary = job.summarize(&tasks);
        if summary.ended.is_some() && !job.is_closing {
            // A retry that has come meanwhile keeps the job open.
            self.shared
                .change_job(&job.id, |now| now.is_closing |= now.steers == job.steers)
                .await?;
        } else if let Some(ended) = summary.ended {
            self.shared
                .bus
                .publish_event(&Event::new(ended, Body::JobEnded(summary.clone())))
                .await?;
            self.shared
                .change_job(&job.id, |job| job.outcome = Some(summary.clone()))
                .await?;
            tracing::info!(job = %job.id, state = %summary.state, "job ended");
        }
        Ok(())
    }

    async fn announce_steers(&mut self, job: &JobRecord) -> Result<(), Error> {
        for (steer, sequence) in job.steers.iter().zip(1..).skip(self.steers) {
            let event = SteerEvent {
                job: job.id.clone(),
                cluster: job.job.cluster(),
                sequence,
                steer: steer.clone(),
            };
            self.shared
                .bus
                .publish_event(&Event::new(steer.at, Body::JobSteered(Box::new(event))))
                .await?;
            self.steers = sequence;
        }
        Ok(())
    }

    async fn pin(&self) -> Result<(), Error> {
        let job = self.view.record();
        for cluster in job.unpinned() {
            if let Some(uid) = self
                .shared
                .presence
                .cluster_uid(&job.queue(Role::Cluster(cluster.clone())))
            {
                self.shared
                    .change_job(&job.id, |job| job.pin(&cluster, &uid))
                    .await?;
            }
        }
        Ok(())
    }

    async fn apply_what_is_due(&mut self) -> Result<(), Error> {
        let (job, now) = (self.view.record(), Timestamp::now());
        let online = self.shared.presence.online(&job.lane);
        let has_begun = job
            .job
            .common()
            .rollout
            .start_at
            .is_none_or(|start| start.0 <= now);
        if !self.has_recognised
            && has_begun
            && job.cluster_uid.is_some()
            && online.contains(&Role::Cluster(job.job.cluster()))
        {
            self.shared.recognise(&self.view).await?;
            self.has_recognised = true;
        }
        let (settled, tasks) = (self.started.elapsed() > SETTLING, self.view.tasks());
        if let reason @ Some(_) = decide::reason_to_pause(&job, &tasks) {
            let pause = Steer {
                action: Action::Pause,
                at: now,
                by: None,
                reason,
            };
            // The reason may not outlast a steer that has come meanwhile.
            let change = |current: &mut JobRecord| {
                if current.steers == job.steers {
                    current.steer(pause.clone())
                }
            };
            self.shared.change_job(&job.id, change).await?;
        }
        let due = {
            let around = Circumstances {
                now,
                is_online: &|role| online.contains(role),
                settled,
            };
            decide::schedule(&job, &tasks, &around)
        };
        self.shared.apply_all(&self.view, due).await
    }

    async fn publish(&mut self, job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Result<(), Error> {
        let (shared, view) = (&*self.shared, &*self.view);
        let (online, mut behind) = (shared.presence.online(&job.lane), Vec::new());
        for ((task, offers), slot) in tasks.iter().zip(&mut self.offers).zip(&view.slots) {
            let published = slot.published.load(Ordering::Relaxed);
            let unpublished = task
                .outbox
                .last()
                .is_some_and(|last| TaskRecord::sequence_of(last) > published);
            // A probe is left out while its site is offline, since the task may well end without it.
            let probe = task.wanted_probe().filter(|&attempt| {
                offers.probe != Some(attempt)
                    && online.contains(&Role::Site(task.status.site.clone()))
            });
            if unpublished || probe.is_some() || offers.lacks_work(task) || offers.lacks_watch(task)
            {
                behind.push(async move {
                    futures::try_join!(
                        announce(shared, view, task),
                        offer(shared, job, task, offers, probe)
                    )
                    .map(drop)
                });
            }
        }
        stream::iter(behind)
            .buffer_unordered(OVERLAP)
            .try_collect()
            .await
    }
}

impl Offers {
    fn lacks_work(&self, task: &TaskRecord) -> bool {
        let fresh = self
            .work
            .is_some_and(|(attempt, at)| attempt == task.status.attempt && at.elapsed() < REOFFER);
        task.status.state == TaskState::Queued && !fresh
    }

    fn lacks_watch(&self, task: &TaskRecord) -> bool {
        let is_unheard = task.trail.sighting.is_none() && !task.status.state.has_ended();
        let is_offered = |wanted| {
            self.watch.is_some_and(|(attempt, at)| {
                attempt == wanted && !(is_unheard && at.elapsed() > REOFFER)
            })
        };
        task.wanted_watch()
            .is_some_and(|wanted| !is_offered(wanted))
    }
}

async fn announce(shared: &Shared, view: &JobView, task: &TaskRecord) -> Result<(), Error> {
    let published = &view.slots[task.status.index].published;
    for event in &task.outbox {
        let sequence = TaskRecord::sequence_of(event);
        if sequence > published.load(Ordering::Relaxed) {
            shared.bus.publish_event(event).await?;
            published.store(sequence, Ordering::Relaxed);
        }
    }
    Ok(())
}

async fn offer(
    shared: &Shared,
    job: &JobRecord,
    task: &TaskRecord,
    offers: &mut Offers,
    probe: Option<u32>,
) -> Result<(), Error> {
    if (offers.lacks_work(task) || probe.is_some())
        && let Some(work) = job.work(task)
    {
        shared.bus.offer(&work, &shared.signer).await?;
        offers.work = Some((work.attempt.number, Instant::now()));
    }
    // A machine with no address has no probe, which must not look due for ever.
    offers.probe = probe.or(offers.probe);
    if offers.lacks_watch(task)
        && let Some(watch) = job.watch(task)
    {
        shared.bus.offer(&watch, &shared.signer).await?;
        offers.watch = Some((watch.attempt.number, Instant::now()));
    }
    Ok(())
}
