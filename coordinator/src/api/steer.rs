//! The requests that control a job: `pause`, `resume`, `retry` and `cancel`.

use std::time::Duration;

use muster_messages::api::{ApiError, JobInfo};
use muster_messages::event::Action;
use muster_messages::failure::Code;

use super::access;
use super::context::ApiContext;
use super::request::Request;
use super::requested_job::RequestedJob;
use super::submit::{self, Submission};
use crate::decide::{Input, JobRecord, TaskRecord};
use crate::kinds;
use crate::store::JobView;

/// How long a request waits at least for a job that is ending. It is less than the five seconds
/// that clients usually wait for a reply.
const MIN_WAIT_FOR_END: Duration = Duration::from_secs(3);

/// Takes `action` on a job, and returns the job that continues.
///
/// A retry of a job that has ended returns a new job.
pub(super) async fn steer(
    api: &ApiContext,
    request: &Request<'_>,
    action: Action,
) -> Result<JobInfo, ApiError> {
    let job = RequestedJob::find(api, request).await?;
    let view = &*job.view;
    let id = &view.id;
    permit(api, request, view, action).await?;

    let steer = request.caller.steer(action);
    let is_verified = request.caller.is_verified();
    let add_steer = |job: &mut JobRecord| job.steer_as(steer.clone(), is_verified);
    api.jobs.change(id, add_steer).await?;
    let record = view.record();

    if action == Action::Cancel || record.is_closing || record.is_canceled() {
        let limit = job.wait.max(MIN_WAIT_FOR_END);
        api.lifetime.wait(limit, view.ended()).await;
        return match action {
            Action::Cancel => Ok(view.summary()),
            Action::Retry => retry_as_new_job(api, view, request).await,
            _ => Err(conflict(format!(
                "the job {id} has ended; to run the targets that did not succeed again, run \
                 `muster retry {id}`"
            ))),
        };
    }
    if record.is_at_action_limit() && record.steers.last() != Some(&steer) {
        return Err(conflict(format!(
            "the job {id} has been paused, resumed or retried too often; run `muster cancel \
             {id}`, and then `muster retry {id}` to continue it as a new job"
        )));
    }

    if action != Action::Pause && !record.lane.is_shared() {
        submit::resume_embedded(&api.jobs, view).await?;
    }
    if action == Action::Retry {
        let is_due = |task: &TaskRecord| record.is_due_for_retry(task);
        api.jobs
            .apply_to_stored(view, &Input::Reopen, is_due)
            .await?;
    }
    Ok(view.summary())
}

/// Checks and audits an action. One that lets the job go on needs the rights to submit it.
async fn permit(
    api: &ApiContext,
    request: &Request<'_>,
    view: &JobView,
    action: Action,
) -> Result<(), ApiError> {
    let caller = &request.caller;
    let record = view.record();

    if matches!(action, Action::Pause | Action::Cancel) {
        access::jobs::require_role_to_stop(caller, &record.job)?;
    } else {
        access::jobs::require_role_to_run(caller, &record.job).await?;
        access::jobs::require_scope(api, caller, &record, &view.targets).await?;
    }

    let mut entry = access::jobs::entry_for(request, &record.job, &view.targets);
    entry.job = Some(view.id.clone());
    access::permit(api, request, entry).await
}

/// Submits a new job for the targets of an ended job that did not succeed.
async fn retry_as_new_job(
    api: &ApiContext,
    view: &JobView,
    request: &Request<'_>,
) -> Result<JobInfo, ApiError> {
    api.jobs.refresh_tasks(view).await?;
    let record = view.record();
    let tasks = view.tasks();
    let needs_retry = |index: usize| !tasks[index].status.state.went_well();

    let id = &view.id;
    if tasks.iter().any(|task| task.outlasts_cancel()) {
        return Err(conflict(format!(
            "the job {id} is cancelled, but is still finishing the nodes that it had begun to \
             change; wait for that with `muster watch {id}`"
        )));
    }
    if !(0..tasks.len()).any(needs_retry) {
        return Err(conflict(format!(
            "the job {id} has no failed targets to retry"
        )));
    }
    if let Some(reason) = kinds::reason_against_retry(&record.job) {
        return Err(conflict(format!("the job {id} {reason}")));
    }

    // The first of several clusters may have succeeded, and another then takes its place.
    let mut job = record.job.for_retry(needs_retry);
    job.common_mut().cluster_uid = if job.cluster() == record.job.cluster() {
        record.cluster_uid.clone()
    } else {
        None
    };

    let submission = Submission {
        job,
        lane: record.lane.clone(),
        retry_of: Some(record.first_accepted()),
    };
    let submitted = submit::accept(api, submission, request).await?;
    let new_job = api.jobs.find(&submitted.job).await?;
    Ok(new_job.as_deref().unwrap_or(view).summary())
}

fn conflict(message: String) -> ApiError {
    ApiError::new(Code::REQUEST_CONFLICT, message)
}
