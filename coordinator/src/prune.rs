//! Forgets jobs that ended long enough ago, with their tasks and events. Host records and pins stay.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::Error;
use muster_messages::api::JobSummary;
use muster_messages::failure::describe;
use muster_messages::subject::{self, EVENT_STREAM, TASK_STREAM};

use crate::Shared;
use crate::decide::JobRecord;
use crate::jobs::job_key;
use crate::store::Stored;

pub(crate) async fn run(shared: Arc<Shared>, keep: Duration) {
    let is_old = |job: &JobSummary| {
        job.ended.is_some_and(|ended| {
            Timestamp::now().duration_since(ended).as_secs_f64() > keep.as_secs_f64()
        })
    };
    loop {
        for job in shared.jobs.summaries().iter().filter(|job| is_old(job)) {
            match shared.prune(job).await {
                Ok(()) => shared.jobs.forget(job),
                Err(error) => tracing::warn!(job = %job.job, "{}", describe(&error)),
            }
        }
        tokio::time::sleep((keep / 4).min(Duration::from_secs(3600))).await;
    }
}

impl Shared {
    /// Its key may be used again at once, so nothing newer than the job's end is touched. Its record goes last.
    async fn prune(
        &self,
        JobSummary {
            job: id,
            cluster,
            created,
            ..
        }: &JobSummary,
    ) -> Result<(), Error> {
        let (events, tasks) = futures::try_join!(
            self.bus.last_position(EVENT_STREAM),
            self.bus.last_position(TASK_STREAM)
        )?;
        let Stored { value, revision } = self.store.get::<JobRecord>(&job_key(id)).await?;
        if value.is_none_or(|record| record.created != *created || record.outcome.is_none()) {
            return Ok(());
        }
        self.bus
            .purge(EVENT_STREAM, &subject::job_events(cluster, id), events)
            .await?;
        self.bus
            .purge(TASK_STREAM, &subject::job_tasks(id), tasks)
            .await?;
        for pattern in [format!("task.{id}.*"), format!("annex.{id}.>"), job_key(id)] {
            self.store.purge(&self.bus, &pattern, revision).await?;
        }
        Ok(())
    }
}
