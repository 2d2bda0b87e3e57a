//! Requests that submit, read and steer one job.

use muster_messages::api::{
    JobDetail, JobInfo, JobRequest, RequestKind, SealedUserData, Submitted, TRANSFER_HEADER,
};
use muster_messages::event::Action;
use muster_messages::job::Job;
use muster_messages::task::QueueScope;
use muster_messages::value::{JobId, Period};

use crate::client::{Client, Request};
use crate::error::Result;

/// How long the coordinator may wait for a job to end after it was steered.
const STEER_WAIT: Period = Period::seconds(10);

impl Client {
    /// Submits a job to the agents of `scope`. A job with many hosts is uploaded in parts.
    pub async fn submit(&self, job: &Job, scope: &QueueScope) -> Result<Submitted> {
        let headers = self.identity_headers();

        let request = if let Some(transfer) = self.upload_if_large(job).await? {
            Request::new(RequestKind::Submit, &transfer)
                .headers(headers)
                .header(TRANSFER_HEADER, "job")
                .slow()
        } else if job.bound_managed_cluster().is_some() {
            // The coordinator has to ask the cluster agent for that cluster's UID.
            Request::new(RequestKind::Submit, job)
                .headers(headers)
                .slow()
        } else {
            Request::new(RequestKind::Submit, job).headers(headers)
        };

        self.call(request.scope(scope)).await
    }

    /// Returns a job without its tasks.
    pub async fn job_info(&self, job: &JobId) -> Result<JobInfo> {
        let past_last_task = u64::MAX;
        let request = job_request(RequestKind::Status, job, None, past_last_task);
        self.call(request).await
    }

    /// Returns a job with all its tasks, after waiting up to `wait` for it to end.
    pub async fn job_detail(&self, job: &JobId, wait: Option<Period>) -> Result<JobDetail> {
        let page = |wait, from| job_request(RequestKind::Status, job, wait, from);

        let mut detail: JobDetail = self.call(page(wait, 0)).await?;
        while let Some(from) = detail.next {
            let more: JobDetail = self.call(page(None, from)).await?;
            detail.tasks.extend(more.tasks);
            detail.next = more.next;
        }
        Ok(detail)
    }

    /// Pauses, resumes, retries or cancels a job.
    ///
    /// A retry of a job that has ended creates a new job, which is then the one returned.
    pub async fn steer(&self, job: &JobId, action: Action) -> Result<JobInfo> {
        let request = job_request(RequestKind::for_action(action), job, Some(STEER_WAIT), 0);
        self.call(request.headers(self.identity_headers()).slow())
            .await
    }

    /// Returns the user-data that a `Render` job has built, encrypted to the job's recipient.
    pub async fn user_data(&self, job: &JobId) -> Result<Vec<SealedUserData>> {
        self.all_pages(|from| job_request(RequestKind::Userdata, job, None, from))
            .await
    }
}

/// Builds a request about one job.
pub(crate) fn job_request(
    kind: RequestKind,
    job: &JobId,
    wait: Option<Period>,
    from: u64,
) -> Request {
    let body = JobRequest {
        job: job.clone(),
        wait,
        from,
    };
    Request::new(kind, &body).waiting(wait)
}
