//! Deletes the jobs that ended long enough ago, with their tasks and events, and the records that
//! a crash has left with no owner.
//!
//! Host records and pinned keys stay.

use std::time::Duration;

use jiff::Timestamp;
use muster_bus::Bus;
use muster_messages::api::JobInfo;
use muster_messages::failure::describe;
use muster_messages::subject::{self, EVENT_STREAM, TASK_STREAM};

use crate::error::Error;
use crate::node_leases::NodeLeases;
use crate::store::JobStore;

const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);

/// Prunes the store from time to time.
#[derive(Clone)]
pub(crate) struct Pruner {
    pub(crate) bus: Bus,
    pub(crate) jobs: JobStore,
    pub(crate) leases: NodeLeases,
    /// How long a job is kept after it has ended.
    pub(crate) retention: Duration,
}

impl Pruner {
    /// Prunes at once, and then at intervals. It never returns.
    pub(crate) async fn run(self) {
        let interval = LONGEST_INTERVAL.min(self.retention / 4);
        loop {
            self.prune_jobs().await;
            if let Err(error) = self.prune_orphans().await {
                tracing::warn!("{}", describe(&error));
            }
            tokio::time::sleep(interval).await;
        }
    }

    async fn prune_orphans(&self) -> Result<(), Error> {
        self.leases.prune().await?;
        self.jobs.purge_orphan_chunks().await
    }

    async fn prune_jobs(&self) {
        for job in self.jobs.ended() {
            if !self.is_past_retention(&job) {
                continue;
            }
            match self.prune_job(&job).await {
                Ok(()) => self.jobs.forget(&job),
                Err(error) => tracing::warn!(job = %job.job, "{}", describe(&error)),
            }
        }
    }

    fn is_past_retention(&self, job: &JobInfo) -> bool {
        job.ended.is_some_and(|ended| {
            let age = Timestamp::now().duration_since(ended);
            age.as_secs_f64() > self.retention.as_secs_f64()
        })
    }

    /// Deletes one job.
    ///
    /// Another coordinator may delete it first, and a new job may then take its id at once. So the
    /// ends of the streams are read before the job is, and nothing newer is touched.
    async fn prune_job(&self, job: &JobInfo) -> Result<(), Error> {
        let (last_event, last_task) = futures::try_join!(
            self.bus.last_position(EVENT_STREAM),
            self.bus.last_position(TASK_STREAM)
        )?;
        let Some(revision) = self.jobs.final_revision(job).await? else {
            return Ok(());
        };

        let events = subject::job_events(&job.cluster, &job.job);
        self.bus.purge(EVENT_STREAM, &events, last_event).await?;
        let tasks = subject::job_tasks(&job.job);
        self.bus.purge(TASK_STREAM, &tasks, last_task).await?;
        self.jobs.purge(&job.job, revision).await
    }
}
