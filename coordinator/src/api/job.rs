//! The requests that read jobs: `jobs`, `status`, `settings`, `watch` and `userdata`.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::{
    ApiError, EventPage, JobDetail, JobInfo, JobRequest, JobSettings, ListRequest, Page,
    SealedUserData,
};
use muster_messages::failure::Code;
use muster_messages::value::Period;
use muster_messages::wire;
use tokio::time::Instant;

use super::context::ApiContext;
use super::page;
use super::request::Request;
use crate::error::Error;
use crate::offload::offload;
use crate::store::{JobStore, JobView, MAX_IN_FLIGHT};

/// How often `watch` looks for an event while it waits for one.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A request about one job, with that job found.
pub(super) struct RequestedJob {
    pub(super) view: Arc<JobView>,
    /// How long the caller is willing to wait.
    pub(super) wait: Duration,
    /// Where the requested page starts.
    from: u64,
}

impl RequestedJob {
    /// Finds the job that a request is about.
    ///
    /// Every such request begins here, so a client that can't read the job is refused before the
    /// request has any effect.
    pub(super) async fn find(jobs: &JobStore, request: &Request<'_>) -> Result<Self, ApiError> {
        let body: JobRequest = request.parse()?;
        let Some(view) = jobs.find(&body.job).await? else {
            let message = format!("there is no job {}; `muster jobs` lists them", body.job);
            return Err(ApiError::new(Code::REQUEST_NOT_FOUND, message));
        };
        let kind = view.record().kind();
        if !request.can_read(&kind, &body) {
            let message = format!(
                "the job {} is of the kind {kind}, which this version of muster does not know; \
                 upgrade muster on this machine",
                body.job
            );
            return Err(ApiError::new(Code::REQUEST_INVALID, message));
        }

        Ok(Self {
            view,
            wait: body.wait.map_or(Duration::ZERO, Period::duration),
            from: body.from,
        })
    }

    /// Returns the positions of the job's tasks, from the start of the requested page.
    fn task_indices(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.view.targets.len()).skip(self.from as usize)
    }
}

/// Returns a page of the jobs that the client can read, newest first.
pub(super) async fn list(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<JobInfo>, ApiError> {
    let body: ListRequest = request.parse()?;
    let mut page = page::select(api.jobs.summaries().await?, &body);

    // The page is cut first, so that `from` means the same position for every client.
    page.items.retain(|job| request.can_read(&job.kind, &body));
    Ok(page)
}

/// Returns a job with a page of its tasks, after waiting for its end if the request says so.
pub(super) async fn status(api: &ApiContext, request: &Request<'_>) -> Result<JobDetail, ApiError> {
    let job = RequestedJob::find(&api.jobs, request).await?;
    let view = &*job.view;
    api.lifetime.wait(job.wait, view.ended()).await;

    // The summary is read before the tasks, so that a job that is shown as ended never has a task
    // that is shown as running.
    let summary = api.jobs.summary(view).await?;
    let statuses = stream::iter(job.task_indices().take(page::MAX_ITEMS))
        .map(|index| api.jobs.task(view, index))
        .buffered(MAX_IN_FLIGHT)
        .map_ok(|task| task.status)
        .try_collect()
        .await?;

    let tasks = page::truncate(statuses, job.from, view.targets.len());
    Ok(JobDetail::new(summary, tasks.items, tasks.next))
}

/// Returns a job as a job file without its secrets, with a page of its hosts.
pub(super) async fn settings(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<JobSettings, ApiError> {
    let RequestedJob { view, from, .. } = RequestedJob::find(&api.jobs, request).await?;
    let record = view.record();

    let build = move || {
        let mut job = record.job.clone();
        let mut next = None;
        if let Some(hosts) = job.hosts_mut() {
            let total = hosts.len();
            let rest = hosts.split_off(total.min(from as usize));
            let page = page::truncate(rest, from, total);
            *hosts = page.items;
            next = page.next;
        }
        JobSettings::new(job, next)
    };
    Ok(offload(build).await)
}

/// Returns a page of the encrypted user-data that a job's tasks have made.
pub(super) async fn user_data(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<SealedUserData>, ApiError> {
    let job = RequestedJob::find(&api.jobs, request).await?;

    let mut items = Vec::new();
    let mut bytes = 0;
    for index in job.task_indices() {
        let Some(sealed) = api.jobs.task(&job.view, index).await?.user_data else {
            continue;
        };
        bytes += sealed.len();
        if bytes > page::MAX_BYTES && !items.is_empty() {
            let next = Some(index as u64);
            return Ok(Page { items, next });
        }
        items.push(SealedUserData { index, sealed });
    }
    Ok(page::whole(items))
}

/// Returns a page of a job's events, after waiting for the first one if the request says so.
pub(super) async fn events(api: &ApiContext, request: &Request<'_>) -> Result<EventPage, ApiError> {
    let job = RequestedJob::find(&api.jobs, request).await?;
    let started = Instant::now();

    loop {
        let page = read_events(api, &job.view, job.from).await?;
        let has_news = page.ended || !page.events.is_empty();
        if has_news || started.elapsed() >= job.wait || api.lifetime.is_stopping() {
            return Ok(page);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Reads the events that are in the stream now, from the position `from`, as far as they fit.
async fn read_events(api: &ApiContext, view: &JobView, from: u64) -> Result<EventPage, Error> {
    let cluster = view.record().job.cluster();
    let mut page = EventPage {
        events: Vec::new(),
        next: from,
        ended: false,
    };

    let mut bytes = 0;
    while page.events.len() < page::MAX_ITEMS && bytes < page::MAX_BYTES {
        // This is read first: a job that has ended has published all of its events.
        let had_ended = view.has_ended();
        let next = api.bus.next_event(&cluster, &view.id, page.next).await?;
        let Some((position, event)) = next else {
            page.ended = had_ended;
            break;
        };

        bytes += wire::json(&event).len();
        page.events.push(event);
        page.next = position + 1;
    }
    Ok(page)
}
