//! The requests that read jobs: `jobs`, `status`, `settings`, `watch` and `userdata`.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_messages::access::Scope;
use muster_messages::api::{
    ApiError, EventPage, JobDetail, JobInfo, JobSettings, ListRequest, Page, SealedUserData,
};
use muster_messages::job::Job;
use muster_messages::{subject, wire};
use tokio::time::Instant;

use super::context::ApiContext;
use super::footprints::Visibility;
use super::page;
use super::request::Request;
use super::requested_job::{RequestedJob, hide_reason};
use crate::decide::JobRecord;
use crate::error::Error;
use crate::offload::offload;
use crate::store::MAX_IN_FLIGHT;

/// How often `watch` looks for an event while it waits for one.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The most events that are searched for one page, so that a rare match does not time out.
const MAX_SEARCHED_EVENTS: usize = 2000;

/// Returns a page of the jobs that the client can read, newest first.
pub(super) async fn list(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<JobInfo>, ApiError> {
    let body: ListRequest = request.parse()?;
    let summaries = api.jobs.summaries().await?;
    let scope = request.caller.scope();
    if scope.is_limited() {
        api.footprints.retain(&summaries);
    }
    let mut page = page::select(summaries, &body);

    // The page is cut first, so that `from` means the same position for every client.
    page.items.retain(|job| request.can_read(&job.kind, &body));
    if scope.is_limited() {
        page.items = stream::iter(page.items)
            .map(|job| show_summary(api, job, scope))
            .buffered(MAX_IN_FLIGHT)
            .try_filter_map(|job| std::future::ready(Ok(job)))
            .try_collect()
            .await?;
    }
    Ok(page)
}

/// Returns a listed job as a user with this scope may see it, or `None` if it is hidden.
async fn show_summary(
    api: &ApiContext,
    mut job: JobInfo,
    scope: &Scope,
) -> Result<Option<JobInfo>, Error> {
    let footprint = match api.footprints.of_summary(&api.jobs, &job).await {
        Err(Error::Damaged(_)) => None,
        found => found?,
    };
    match footprint.map_or(Visibility::Hidden, |it| it.visibility(scope)) {
        Visibility::Hidden => return Ok(None),
        Visibility::Partial => hide_reason(&mut job.paused),
        Visibility::Whole => {}
    }
    Ok(Some(job))
}

/// Returns a job with a page of its tasks, after waiting for its end if the request says so.
pub(super) async fn status(api: &ApiContext, request: &Request<'_>) -> Result<JobDetail, ApiError> {
    let job = RequestedJob::find(api, request).await?;
    let view = &*job.view;
    api.lifetime.wait(job.wait, view.ended()).await;

    // The summary is read before the tasks, so that a job that is shown as ended never has a task
    // that is shown as running.
    let summary = job.show_summary(api.jobs.summary(view).await?);

    if job.changed_since.is_some() {
        return changed_tasks(api, &job, summary).await;
    }

    // Whoever asks for a second page will most likely ask for all. And a Node's name may be only in
    // its task's record.
    let is_later_page = (1..view.targets.len() as u64).contains(&job.from);
    if is_later_page || (job.target.is_some() && job.task_indices().next().is_none()) {
        api.jobs.load_final_tasks(view).await?;
    }
    let indices: Vec<_> = job.task_indices().take(page::MAX_ITEMS + 1).collect();
    let statuses = stream::iter(indices.iter().copied().take(page::MAX_ITEMS))
        .map(|index| api.jobs.task_status(view, index))
        .buffered(MAX_IN_FLIGHT)
        .try_collect()
        .await?;

    let tasks = page::fitting(statuses);
    let next = indices.get(tasks.len()).map(|&index| index as u64);
    let mut detail = JobDetail::new(summary, tasks, next);
    add_windows(api, &view.record(), &mut detail).await?;
    Ok(detail)
}

/// Returns a page of the tasks that have changed, from memory, so that asking often costs little.
async fn changed_tasks(
    api: &ApiContext,
    job: &RequestedJob<'_>,
    summary: JobInfo,
) -> Result<JobDetail, ApiError> {
    let view = &*job.view;
    api.jobs.load_final_tasks(view).await?;
    let revision = view.next_task_revision();

    let indices: Vec<_> = job.task_indices().take(page::MAX_ITEMS + 1).collect();
    let on_page = indices.iter().take(page::MAX_ITEMS);
    let tasks = page::fitting(
        on_page
            .map(|&index| view.task(index).status.clone())
            .collect(),
    );
    let next = indices.get(tasks.len()).map(|&index| index as u64);

    let mut detail = JobDetail::new(summary, tasks, next);
    detail.revision = Some(revision);
    Ok(detail)
}

/// Adds when each site opens next that has an unfinished task on the page.
async fn add_windows(api: &ApiContext, job: &JobRecord, page: &mut JobDetail) -> Result<(), Error> {
    if !job.has_windows() || job.is_dry_run() {
        return Ok(());
    }
    let sites = api.sites.records.read().await?;
    let now = Timestamp::now();

    let unfinished = page.tasks.iter().filter(|task| !task.state.has_ended());
    for site in BTreeSet::from_iter(unfinished.map(|task| &task.site)) {
        if let Some(window) = job.next_window(site, &sites, now) {
            page.windows.insert(site.clone(), window);
        }
    }
    Ok(())
}

/// Returns a job as a job file without its secrets, with a page of its hosts.
pub(super) async fn settings(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<JobSettings, ApiError> {
    let RequestedJob { view, from, .. } = RequestedJob::find_whole(api, request).await?;
    let record = view.record();

    let build = move || {
        let mut job = Job::clone(&record.job);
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
    let job = RequestedJob::find_whole(api, request).await?;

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
    let job = RequestedJob::find(api, request).await?;
    let started = Instant::now();

    loop {
        let page = read_events(api, &job).await?;
        let has_news = page.ended || page.next != job.from;
        if has_news || started.elapsed() >= job.wait || api.lifetime.is_stopping() {
            return Ok(page);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Reads the events that are in the stream now, from the requested position, as far as they fit.
///
/// For a user who sees only some tasks, a page may be empty and still have moved `next` on.
async fn read_events(api: &ApiContext, job: &RequestedJob<'_>) -> Result<EventPage, Error> {
    let view = &job.view;
    let cluster = view.record().job.cluster();
    let subject = match &job.target {
        Some(target) => subject::target_events(&cluster, &view.id, target),
        None => subject::job_events(&cluster, &view.id),
    };
    let mut page = EventPage {
        events: Vec::new(),
        next: job.from,
        ended: false,
    };

    let mut bytes = 0;
    for _ in 0..MAX_SEARCHED_EVENTS {
        if page.events.len() == page::MAX_ITEMS || bytes >= page::MAX_BYTES {
            break;
        }

        // This is read first: a job that has ended has published all of its events.
        let had_ended = view.has_ended();
        let next = api.bus.next_event_on(&subject, page.next).await?;
        let Some((position, event)) = next else {
            page.ended = had_ended;
            break;
        };

        page.next = position + 1;
        let is_requested = match (&job.target, &event.subject) {
            (Some(wanted), Some(target)) => wanted == target,
            _ => true,
        };
        if is_requested && let Some(event) = job.show_event(event) {
            bytes += wire::json(&event).len();
            page.events.push(event);
        }
    }
    Ok(page)
}
