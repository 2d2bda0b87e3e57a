//! Resumes or retries a job, and follows it.

use std::collections::HashSet;

use muster_client::Client;
use muster_messages::event::Action;
use muster_messages::value::JobId;

use super::follow::Follower;
use super::handler::JobHandler;
use crate::display::{self, Format};
use crate::error::{Result, Status};

/// A job that has just been resumed or retried.
pub(crate) struct Restarted<'a> {
    client: &'a Client,
    /// The job that runs. It is a new one if the job that was named had ended.
    job: JobId,
    /// The indexes of the tasks that a retry runs again within the same job.
    ///
    /// It is empty if some task can't be read, which may have failed too. Then only the job's own
    /// state counts.
    retried: HashSet<usize>,
}

impl<'a> Restarted<'a> {
    /// Asks the coordinator for `action`.
    pub(crate) async fn request(client: &'a Client, job: &JobId, action: Action) -> Result<Self> {
        let before = client.job_detail(job, None).await?;
        let running = client.steer(job, action).await?.job;

        let mut retried = HashSet::new();
        if running != *job {
            display::note(&format!(
                "the job {job} has ended, so the targets that did not succeed run as the new \
                 job {running}"
            ));
        } else if action == Action::Retry && before.skipped == 0 {
            let failed = before
                .value
                .tasks
                .iter()
                .filter(|task| task.state.went_wrong());
            retried.extend(failed.map(|task| task.index));
        }

        Ok(Self {
            client,
            job: running,
            retried,
        })
    }

    /// Follows the job. A retry succeeds if its own tasks do, even if the job is still paused.
    pub(crate) async fn follow(&self, handler: &dyn JobHandler, format: Format) -> Result<Status> {
        let advice = format!("to continue, run `muster resume {}`", self.job);
        let status = Follower::new(self.client, handler, format)
            .follow_until_idle(&self.job, &advice)
            .await?;

        if status == Status::Failure && self.has_retry_succeeded().await? {
            return Ok(Status::Success);
        }
        Ok(status)
    }

    async fn has_retry_succeeded(&self) -> Result<bool> {
        if self.retried.is_empty() {
            return Ok(false);
        }

        let detail = self.client.job_detail(&self.job, None).await?.value;
        let succeeded: HashSet<_> = detail
            .tasks
            .iter()
            .filter(|task| task.state.went_well())
            .map(|task| task.index)
            .collect();
        Ok(detail.summary.paused.is_some() && self.retried.is_subset(&succeeded))
    }
}
