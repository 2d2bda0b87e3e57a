//! The reconcile loop of each running job: it applies the decisions that are due, and publishes
//! what follows from the stored state.
//!
//! Every coordinator reconciles every running job. That is safe because each write is a
//! compare-and-set, and publishing something twice is harmless.

mod leases;
mod limits;
mod prune;
mod publish;
mod uploads;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{Bus, Signer};
use muster_messages::api::JobInfo;
use muster_messages::failure::describe;
use muster_messages::task::Role;
use tokio::time::Instant;

use self::leases::LeaseTracker;
use self::limits::LimitTracker;
pub(crate) use self::prune::Pruner;
use self::publish::Publisher;
pub(crate) use self::uploads::keep_uploads;
use crate::agents::{Presence, SETTLING_TIME};
use crate::audit::{self, AuditLog};
use crate::cordons::Cordons;
use crate::decide::{
    Availability, Decisions, Input, JobRecord, ScheduleContext, Scheduler, TaskRecord,
    automatic_pause,
};
use crate::error::Error;
use crate::kinds::Kinds;
use crate::lifetime::Lifetime;
use crate::node_leases::NodeLeases;
use crate::store::{JobStore, JobView, NewJobs, SiteRecords, SitesByName};

/// How often time and silent agents are looked at. A change of the job starts a round at once.
const TICK_INTERVAL: Duration = Duration::from_millis(500);

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Returns the next tick. It is the same for all jobs, so an idle coordinator wakes once for all of them.
fn next_common_tick() -> Instant {
    static FIRST_TICK: LazyLock<Instant> = LazyLock::new(Instant::now);

    let ticks = FIRST_TICK.elapsed().div_duration_f64(TICK_INTERVAL).floor();
    *FIRST_TICK + TICK_INTERVAL.mul_f64(ticks + 1.0)
}

/// Starts a [`Reconciler`] for each running job, and has the handles that they share.
#[derive(Clone)]
pub(crate) struct Reconcilers {
    pub(crate) bus: Bus,
    pub(crate) signer: Signer,
    pub(crate) jobs: JobStore,
    pub(crate) sites: SiteRecords,
    pub(crate) presence: Presence,
    pub(crate) kinds: Kinds,
    pub(crate) leases: NodeLeases,
    pub(crate) cordons: Cordons,
    pub(crate) audit: AuditLog,
}

impl Reconcilers {
    /// Reconciles each job that `new_jobs` yields, until the job ends or the coordinator stops.
    pub(crate) fn start(self, mut new_jobs: NewJobs, lifetime: &Lifetime) {
        let spawner = lifetime.clone();
        lifetime.spawn(async move {
            while let Some(view) = new_jobs.recv().await {
                let name = format!("the reconciler of the job {}", view.id);
                let handles = self.clone();
                spawner.supervise(name, move || Reconciler::new(&handles, view.clone()).run());
            }
        });
    }
}

/// The reconcile loop of one job.
struct Reconciler {
    jobs: JobStore,
    sites: SiteRecords,
    presence: Presence,
    kinds: Kinds,
    scheduler: Scheduler,
    leases: LeaseTracker,
    limits: LimitTracker,
    publisher: Publisher,
    audit: AuditLog,
    view: Arc<JobView>,
    started: Instant,
    /// When the scheduler and the publisher are next told that time has passed.
    next_tick: Instant,
    /// The version of the agents, and the sites, that the scheduler has last been told of.
    surroundings: Option<(u64, SitesByName)>,
    has_run_start_hook: bool,
}

impl Reconciler {
    fn new(handles: &Reconcilers, view: Arc<JobView>) -> Self {
        let mut reconciler = Self {
            jobs: handles.jobs.clone(),
            sites: handles.sites.clone(),
            presence: handles.presence.clone(),
            kinds: handles.kinds.clone(),
            scheduler: Scheduler::new(view.record(), view.tasks()),
            leases: LeaseTracker::new(handles.leases.clone(), view.targets.len()),
            limits: LimitTracker::new(handles.cordons.clone()),
            publisher: Publisher::new(handles.bus.clone(), handles.signer.clone(), view.clone()),
            audit: handles.audit.clone(),
            view,
            started: Instant::now(),
            next_tick: Instant::now(),
            surroundings: None,
            has_run_start_hook: false,
        };

        // After a panic, an earlier reconciler has taken the view's changes.
        for index in reconciler.view.stored_tasks() {
            reconciler.note_task(reconciler.view.task(index));
        }
        reconciler
    }

    /// Reconciles the job until it has ended.
    async fn run(mut self) {
        while !self.view.has_ended() {
            if let Err(error) = self.watch_and_reconcile().await {
                tracing::warn!(job = %self.view.id, "{}; retrying", describe(&error));
            }
            if !self.view.has_ended() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }

    /// Runs rounds while keeping the view's tasks up to date, until the job or the watch ends.
    async fn watch_and_reconcile(&mut self) -> Result<(), Error> {
        let view = self.view.clone();
        // Another coordinator may have retired a site just before the job came.
        self.sites.read().await?;
        let mut updates = self.jobs.watch_tasks(&view).await?;

        // No task is stored before this event is, so a job that has tasks has had it.
        if view.count_unstored_tasks() == view.targets.len() {
            self.publisher.publish_accepted().await?;
        }

        let follow_tasks = async {
            while let Some(task) = updates.next().await {
                view.update_watched_task(task);
            }
        };
        tokio::select! {
            () = follow_tasks => Ok(()),
            result = self.run_rounds() => result,
        }
    }

    async fn run_rounds(&mut self) -> Result<(), Error> {
        while !self.view.has_ended() {
            self.round().await?;
            let _ = tokio::time::timeout_at(self.next_tick, self.view.changed()).await;
        }
        Ok(())
    }

    async fn round(&mut self) -> Result<(), Error> {
        self.note_time_and_surroundings();
        self.bind_clusters().await?;
        self.run_start_hook().await?;
        self.wake_tasks_with_free_leases().await?;
        self.apply_decisions().await?;

        let job = self.note_changes();
        let tasks = self.scheduler.tasks();
        let is_online = |role: Role| self.presence.is_online(&job.queue(role));
        self.publisher.publish_steers(&job).await?;
        self.publisher
            .publish_tasks(&job, tasks, &is_online)
            .await?;
        self.leases.release_ended(&job, tasks).await?;

        // A later change has its own round, which publishes it.
        if self.view.has_open_tasks() {
            return Ok(());
        }
        self.end_job_if_done(&job, job.summarize(tasks)).await
    }

    fn note_time_and_surroundings(&mut self) {
        if Instant::now() >= self.next_tick {
            self.next_tick = next_common_tick();
            self.scheduler.note_time();
            self.publisher.note_time();
        }

        let version = self.presence.version();
        let sites = self.sites.last_read();
        let is_known =
            |known: &(u64, SitesByName)| known.0 == version && Arc::ptr_eq(&known.1, &sites);
        if !self.surroundings.as_ref().is_some_and(is_known) {
            self.surroundings = Some((version, sites));
            self.scheduler.note_surroundings();
            self.publisher.note_time();
        }
    }

    /// Passes on what has changed in the view, and returns the job's record.
    fn note_changes(&mut self) -> Arc<JobRecord> {
        let job = self.view.record();
        self.scheduler.note_job(&job);
        for task in self.view.take_changed_tasks() {
            self.note_task(task);
        }
        job
    }

    fn note_task(&mut self, task: Arc<TaskRecord>) {
        self.leases.note_task(&task);
        self.publisher.note_task(&task);
        self.scheduler.note_task(task);
    }

    /// Binds each of the job's clusters to the UID that its agents report.
    async fn bind_clusters(&self) -> Result<(), Error> {
        let job = self.view.record();
        for cluster in job.unbound_clusters() {
            let queue = job.queue(Role::Cluster(cluster.clone()));
            if let Some(uid) = self.presence.cluster_uid(&queue) {
                let bind = |job: &mut JobRecord| job.bind(&cluster, &uid);
                self.jobs.change(&job.id, bind).await?;
            }
        }
        Ok(())
    }

    async fn run_start_hook(&mut self) -> Result<(), Error> {
        if self.has_run_start_hook {
            return Ok(());
        }
        let job = self.view.record();
        let is_cluster_available =
            job.cluster_uid.is_some() && self.presence.is_online(&job.queue(job.cluster_role()));

        if is_cluster_available && job.is_past_start(Timestamp::now()) {
            match self.kinds.on_start(&self.view).await {
                // An unreadable record must fail only the task that needs it, at its claim.
                Ok(()) | Err(Error::Damaged(_)) => self.has_run_start_hook = true,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn wake_tasks_with_free_leases(&mut self) -> Result<(), Error> {
        let job = self.note_changes();
        let freed = self.leases.poll_waiting(&job, self.scheduler.tasks()).await;
        self.jobs.apply_all(&self.view, freed).await
    }

    async fn apply_decisions(&mut self) -> Result<(), Error> {
        let job = self.note_changes();
        let sites = self.sites.last_read();
        if self
            .limits
            .extend_deadline(&job, &self.view, &sites)
            .await?
        {
            return Ok(());
        }
        if !self.begin_round(&job, &sites) {
            return Ok(());
        }

        let permits = self.limits.permits(&job, self.scheduler.tasks()).await?;
        let Decisions { inputs, pause } = self.scheduler.decide(Timestamp::now(), &permits);
        if let Some(reason) = pause {
            // Unless this is stored, no later change may come to bring it up again.
            let paused = self.pause(&job, reason).await;
            paused.inspect_err(|_| self.scheduler.wake_all())?;
        }

        // A task must not fail over a site that has just been changed, or a node just repaired.
        let fails =
            |(_, input): &(_, Input)| matches!(input, Input::SiteRetired | Input::Reject(_));
        if inputs.iter().any(fails) {
            if !permits.0.is_empty() {
                self.limits.review_nodes().await?;
            }
            let current_permits = self.limits.permits(&job, self.scheduler.tasks()).await?;
            if self.sites.read().await? != sites || current_permits != permits {
                return Ok(());
            }
        }
        self.jobs.apply_all(&self.view, inputs).await
    }

    /// Returns whether the scheduler has anything to decide.
    fn begin_round(&mut self, job: &JobRecord, sites: &SitesByName) -> bool {
        let presence = &self.presence;
        let required = &self.view.required_features;
        self.scheduler.begin_round(&ScheduleContext {
            now: Timestamp::now(),
            claim_time: self.jobs.clock.now(),
            agents: Availability {
                is_online: &|role| presence.is_online(&job.queue(role.clone())),
                outdated: &|role| presence.outdated_agent(&job.queue(role.clone()), required),
                impairments: &|role| presence.impairments(&job.queue(role.clone())),
            },
            sites,
            is_settled: self.started.elapsed() > SETTLING_TIME,
        })
    }

    /// Pauses a job whose canary has failed, or whose failure budget is spent.
    async fn pause(&self, job: &JobRecord, reason: String) -> Result<(), Error> {
        let pause = automatic_pause(reason, Timestamp::now());

        // An action that has come meanwhile may have made the reason obsolete.
        let pause_if_current = |current: &mut JobRecord| {
            if current.steers == job.steers {
                current.steer(pause.clone());
            }
        };
        self.jobs.change(&job.id, pause_if_current).await
    }

    /// Ends a job whose tasks have all ended. That takes two rounds: the first closes the job to
    /// further actions, and the second publishes its last event and stores its outcome.
    async fn end_job_if_done(&self, job: &JobRecord, summary: JobInfo) -> Result<(), Error> {
        let Some(ended) = summary.ended else {
            return Ok(());
        };
        if !job.is_closing {
            // A retry that has come meanwhile keeps the job open.
            let close =
                |current: &mut JobRecord| current.is_closing |= current.steers == job.steers;
            return self.jobs.change(&job.id, close).await;
        }

        if let Some(entry) = audit::entry_at_end(job, &self.view, &summary) {
            self.audit.record(&entry).await;
        }
        self.publisher.publish_ended(ended, &summary).await?;
        self.view.mark_final();
        let set_outcome = |current: &mut JobRecord| current.outcome = Some(summary.clone());
        self.jobs.change(&job.id, set_outcome).await?;
        tracing::info!(job = %job.id, state = %summary.state, "job ended");
        Ok(())
    }
}
