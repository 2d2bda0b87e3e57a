//! Requests that submit, read and control one job.

use std::collections::BTreeMap;

use muster_messages::api::{
    JobDetail, JobInfo, JobRequest, JobSettings, RequestKind, SealedUserData, Submitted,
    TRANSFER_HEADER, TargetRequest, TaskStatus,
};
use muster_messages::event::{Action, TaskState};
use muster_messages::failure::Code;
use muster_messages::job::Job;
use muster_messages::task::QueueScope;
use muster_messages::value::{JobId, Period};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::client::{Client, decode_reply};
use crate::decoded::Decoded;
use crate::error::{Error, Result};
use crate::request::Request;

/// How long the coordinator may wait for a job to end after an action such as cancel.
const STEER_WAIT: Period = Period::seconds(10);

impl Client {
    /// Submits a job to the agents of `scope`. A job with many hosts is uploaded in parts.
    pub async fn submit(&self, job: &Job, scope: &QueueScope) -> Result<Submitted> {
        let request = if let Some(transfer) = self.upload_if_large(job).await? {
            Request::new(RequestKind::Submit, &transfer)
                .header(TRANSFER_HEADER, "job")
                .slow()
        } else if job.bound_managed_cluster().is_some() || self.has_limited_scope() {
            // The coordinator has to ask the cluster agent for a UID, or for the sites of Nodes.
            Request::new(RequestKind::Submit, job).slow()
        } else {
            Request::new(RequestKind::Submit, job)
        };

        self.call(request.idempotent().scope(scope)).await
    }

    /// Returns a job without its tasks.
    pub async fn job_info(&self, job: &JobId) -> Result<JobInfo> {
        let past_last_task = u64::MAX;
        let request = job_request(RequestKind::Status, job, None, past_last_task);
        decode_job(RequestKind::Status, self.call(request).await?)
    }

    /// Returns a job with all its tasks, after waiting up to `wait` for it to end.
    pub async fn job_detail(
        &self,
        job: &JobId,
        wait: Option<Period>,
    ) -> Result<Decoded<JobDetail>> {
        self.all_status_pages(about_job(job, wait)).await
    }

    /// Returns a job with only the tasks whose target or Node is `name`.
    pub async fn target_detail(&self, job: &JobId, name: &str) -> Result<Decoded<JobDetail>> {
        let mut request = about_job(job, None);
        request.target = Some(name.to_owned());

        match self.all_status_pages(request).await {
            // A coordinator of the first release refuses the field `target`.
            Err(Error::Refused(refusal)) if refusal.code == Code::REQUEST_INVALID => {
                let is_named =
                    |task: &TaskStatus| task.target == name || task.node.as_deref() == Some(name);
                let mut detail = self.job_detail(job, None).await?;
                detail.value.tasks.retain(is_named);
                Ok(detail)
            }
            result => result,
        }
    }

    /// Returns a job with only the tasks that have changed since an earlier reply's
    /// [`JobDetail::revision`], and with all tasks for 0.
    ///
    /// A reply with a lower revision than `since` may lack changes, as after a restore. Start over then.
    pub async fn job_changes(&self, job: &JobId, since: u64) -> Result<Decoded<JobDetail>> {
        let mut request = about_job(job, None);
        request.changed_since = Some(since);
        self.all_status_pages(request).await
    }

    async fn all_status_pages(&self, first: TargetRequest) -> Result<Decoded<JobDetail>> {
        let page = |wait, from| {
            let mut body = first.clone();
            body.request.wait = wait;
            body.request.from = from;
            self.status_page(Request::new(RequestKind::Status, &body).waiting(wait))
        };
        let (mut detail, mut undecoded) = page(first.request.wait, 0).await?;

        let mut tasks = Decoded::default();
        while let Some(from) = detail.next {
            // The coordinator builds the next page while the last one is decoded.
            let decode = async { tasks.append(Decoded::from_raw_items(&undecoded)) };
            let (rest, more_tasks) = futures::join!(page(None, from), decode).0?;
            undecoded = more_tasks;
            detail.windows.extend(rest.windows);
            detail.next = rest.next;
            // Another coordinator may have answered, and may be behind.
            detail.revision = detail.revision.min(rest.revision);
        }
        tasks.append(Decoded::from_raw_items(&undecoded));

        Ok(tasks.map(|tasks| {
            detail.tasks = tasks;
            detail
        }))
    }

    /// Returns a job as a job file, with all of its hosts and without its secrets.
    pub async fn job_settings(&self, job: &JobId) -> Result<JobSettings> {
        let page = |from| job_request(RequestKind::Settings, job, None, from).slow();

        let mut settings: JobSettings = self.call(page(0)).await?;
        while let Some(from) = settings.next {
            let mut rest: JobSettings = self.call(page(from)).await?;
            if let Some(Value::Array(hosts)) = settings.job.get_mut("hosts")
                && let Some(Value::Array(more_hosts)) = rest.job.get_mut("hosts")
            {
                hosts.append(more_hosts);
            }
            settings.next = rest.next;
        }
        Ok(settings)
    }

    /// Pauses, resumes, retries or cancels a job.
    ///
    /// A retry of a job that has ended creates a new job, which is then the one returned.
    pub async fn steer(&self, job: &JobId, action: Action) -> Result<JobInfo> {
        let kind = RequestKind::for_action(action);
        let request = job_request(kind, job, Some(STEER_WAIT), 0)
            .idempotent()
            .slow();
        decode_job(kind, self.call(request).await?)
    }

    /// Returns the user-data that a `Render` job has built, encrypted to the job's recipient.
    pub async fn user_data(&self, job: &JobId) -> Result<Decoded<Vec<SealedUserData>>> {
        self.all_pages(|from| job_request(RequestKind::Userdata, job, None, from))
            .await
    }

    /// Returns one page of a job's status, with its tasks taken out and not yet decoded.
    async fn status_page(&self, request: Request) -> Result<(JobDetail, Vec<Box<RawValue>>)> {
        let unreadable = |cause| Error::UnreadableReply {
            request: RequestKind::Status,
            cause,
        };
        let mut fields: BTreeMap<String, Box<RawValue>> = self.call(request).await?;

        let tasks = fields.remove("tasks");
        let tasks = serde_json::from_str(tasks.as_deref().map_or("null", RawValue::get));
        let mut rest = serde_json::to_value(fields).map_err(unreadable)?;
        rest["tasks"] = Value::Array(Vec::new());
        Ok((
            decode_job(RequestKind::Status, rest)?,
            tasks.map_err(unreadable)?,
        ))
    }
}

/// Decodes a job without the counts of states that this build does not know.
///
/// The tasks in those states are the ones that [`Client::job_detail`] skips and counts.
fn decode_job<T: DeserializeOwned>(request: RequestKind, mut reply: Value) -> Result<T> {
    if let Some(Value::Object(counts)) = reply.get_mut("counts") {
        counts
            .retain(|state, _| serde_json::from_value::<TaskState>(state.as_str().into()).is_ok());
    }
    decode_reply(request, &reply)
}

/// Builds a request about one job.
pub(crate) fn job_request(
    kind: RequestKind,
    job: &JobId,
    wait: Option<Period>,
    from: u64,
) -> Request {
    target_request(kind, job, wait, from, None)
}

/// Builds a request about one job, or about only its `target`.
pub(crate) fn target_request(
    kind: RequestKind,
    job: &JobId,
    wait: Option<Period>,
    from: u64,
    target: Option<&str>,
) -> Request {
    let mut body = about_job(job, wait);
    body.request.from = from;
    body.target = target.map(str::to_owned);
    Request::new(kind, &body).waiting(wait)
}

/// Returns the body of a request for the first page of a whole job.
fn about_job(job: &JobId, wait: Option<Period>) -> TargetRequest {
    let job = job.clone();
    TargetRequest::new(JobRequest { job, wait, from: 0 }, None)
}
