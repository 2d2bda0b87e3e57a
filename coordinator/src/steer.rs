//! Pausing, resuming, retrying and cancelling.

use std::sync::Arc;
use std::time::Duration;

use async_nats::HeaderMap;
use jiff::Timestamp;
use muster_bus::Error;
use muster_messages::api::{ApiError, JobSummary};
use muster_messages::event::{Action, Steer};
use muster_messages::failure::Code;
use muster_messages::job::Job;

use crate::api::unavailable;
use crate::decide::{Input, JobRecord};
use crate::jobs::JobView;
use crate::{Shared, admit};

/// Short enough for a client's usual five seconds.
const ENDING: Duration = Duration::from_secs(3);

impl Shared {
    /// Returns the job that goes on: for a retry of one that has ended, a new one.
    pub(crate) async fn steer(
        self: &Arc<Self>,
        view: &JobView,
        action: Action,
        wait: Duration,
        headers: Option<&HeaderMap>,
    ) -> Result<JobSummary, ApiError> {
        let steer = Steer {
            action,
            at: Timestamp::now(),
            by: admit::user(headers),
            reason: None,
        };
        self.change_job(&view.id, |job| job.steer(steer.clone()))
            .await
            .map_err(unavailable)?;
        let (record, id) = (view.record(), &view.id);
        if action == Action::Cancel || record.is_closing || record.is_cancelled() {
            self.wait(wait.max(ENDING), view.ended()).await;
            return match action {
                Action::Cancel => Ok(view.summary()),
                Action::Retry => self.again(view, headers).await,
                _ => Err(ApiError::new(
                    Code::REQUEST_CONFLICT,
                    format!(
                        "the job {id} has ended; `muster retry {id}` runs what did not succeed"
                    ),
                )),
            };
        }
        if record.is_steered_out() && record.steers.last() != Some(&steer) {
            let message = format!(
                "the job {id} has been steered too often; cancel it, and `muster retry {id}` goes on as a new one"
            );
            return Err(ApiError::new(Code::REQUEST_CONFLICT, message));
        }
        if action != Action::Pause && !record.lane.is_shared() {
            self.take_up(view).await.map_err(unavailable)?;
        }
        if action == Action::Retry {
            self.apply_to_all(view, &Input::Reopen, |index| {
                record.is_to_retry(&view.slots[index].task.borrow().value)
            })
            .await
            .map_err(unavailable)?;
        }
        Ok(view.summary())
    }

    /// Gives an embedded job its time afresh, and frees its tasks without waiting for their leases.
    pub(crate) async fn take_up(self: &Arc<Self>, view: &JobView) -> Result<(), Error> {
        self.change_job(&view.id, |job| {
            job.deadline = JobRecord::deadline_of(&job.job, Timestamp::now())
        })
        .await?;
        self.apply_to_all(view, &Input::Restart, |_| true).await
    }

    async fn apply_to_all(
        &self,
        view: &JobView,
        input: &Input,
        is_meant: impl Fn(usize) -> bool,
    ) -> Result<(), Error> {
        self.fill(view).await?;
        let meant = (0..view.slots.len())
            .filter(|index| view.slots[*index].task.borrow().revision > 0 && is_meant(*index));
        self.apply_all(view, meant.map(|index| (index, input.clone())).collect())
            .await
    }

    async fn again(
        self: &Arc<Self>,
        view: &JobView,
        headers: Option<&HeaderMap>,
    ) -> Result<JobSummary, ApiError> {
        self.fill(view).await.map_err(unavailable)?;
        let (record, tasks) = (view.record(), view.tasks());
        let refusal = match &record.job {
            _ if tasks.iter().all(|task| task.status.state.went_well()) => {
                Some("has nothing that failed")
            }
            Job::Render(render) if render.settings.recipient.is_some() => {
                Some("made user-data for a command that has gone; run that again")
            }
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(ApiError::new(
                Code::REQUEST_CONFLICT,
                format!("the job {} {refusal}", view.id),
            ));
        }
        let mut job = record
            .job
            .again(|index| !tasks[index].status.state.went_well());
        job.common_mut().cluster_uid = record
            .cluster_uid
            .clone()
            .filter(|_| job.cluster() == record.job.cluster());
        let submitted = admit::accept(
            self,
            job,
            record.lane.clone(),
            Some(record.first_asked()),
            headers,
        )
        .await?;
        let new = self.job(&submitted.job).await.map_err(unavailable)?;
        Ok(new.map_or_else(|| view.summary(), |new| new.summary()))
    }
}
