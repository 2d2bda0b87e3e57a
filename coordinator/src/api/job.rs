//! The requests about one job.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::{ApiError, EventPage, JobRequest, JobStatus, Page, SealedUserData};
use muster_messages::event::Action;
use muster_messages::failure::Code;
use muster_messages::value::Period;
use muster_messages::wire;
use tokio::time::Instant;

use super::page::{PAGE_BYTES, PAGE_ITEMS, page};
use super::{read, unavailable};
use crate::jobs::JobView;
use crate::{OVERLAP, Shared};

async fn find(shared: &Arc<Shared>, request: &JobRequest) -> Result<Arc<JobView>, ApiError> {
    let missing = || {
        ApiError::new(
            Code::REQUEST_NOT_FOUND,
            format!("there is no job {}; `muster jobs` lists them", request.job),
        )
    };
    shared
        .job(&request.job)
        .await
        .map_err(unavailable)?
        .ok_or_else(missing)
}

fn patience(request: &JobRequest) -> Duration {
    request.wait.map_or(Duration::ZERO, Period::duration)
}

pub(super) async fn status(
    shared: &Arc<Shared>,
    request: JobRequest,
) -> Result<JobStatus, ApiError> {
    let view = find(shared, &request).await?;
    shared.wait(patience(&request), view.ended()).await;
    let view = &*view;
    let indices = (0..view.targets.len())
        .skip(request.from as usize)
        .take(PAGE_ITEMS);
    let reads = stream::iter(indices)
        .map(|index| async move { shared.task(view, index).await.map(|task| task.status) });
    // Read before the tasks, so that a job shown as ended never has a task shown as running.
    let summary = shared.summary(view).await.map_err(unavailable)?;
    let tasks = reads
        .buffered(OVERLAP)
        .try_collect()
        .await
        .map_err(unavailable)?;
    let Page { items, next } = page(tasks, request.from, view.targets.len());
    Ok(JobStatus {
        summary,
        tasks: items,
        next,
    })
}

pub(super) async fn user_data(
    shared: &Arc<Shared>,
    request: JobRequest,
) -> Result<Page<SealedUserData>, ApiError> {
    let view = find(shared, &request).await?;
    let (mut items, mut bytes) = (Vec::new(), 0);
    for index in (0..view.targets.len()).skip(request.from as usize) {
        let Some(sealed) = shared
            .task(&view, index)
            .await
            .map_err(unavailable)?
            .user_data
        else {
            continue;
        };
        bytes += sealed.len();
        if bytes > PAGE_BYTES && !items.is_empty() {
            return Ok(Page {
                items,
                next: Some(index as u64),
            });
        }
        items.push(SealedUserData { index, sealed });
    }
    Ok(Page { items, next: None })
}

pub(super) async fn watch(
    shared: &Arc<Shared>,
    request: JobRequest,
) -> Result<EventPage, ApiError> {
    const POLL: Duration = Duration::from_millis(100);
    let view = find(shared, &request).await?;
    let (cluster, started) = (view.record().job.cluster(), Instant::now());
    let (mut page, mut bytes) = (
        EventPage {
            events: Vec::new(),
            next: request.from,
            ended: false,
        },
        0,
    );
    while page.events.len() < PAGE_ITEMS && bytes < PAGE_BYTES {
        let had_ended = view.record().outcome.is_some();
        let Some((position, event)) = shared
            .bus
            .next_event(&cluster, &view.id, page.next)
            .await
            .map_err(unavailable)?
        else {
            page.ended = had_ended;
            if had_ended
                || !page.events.is_empty()
                || started.elapsed() >= patience(&request)
                || shared.stopping.is_cancelled()
            {
                break;
            }
            tokio::time::sleep(POLL).await;
            continue;
        };
        bytes += wire::json(&event).len();
        page.events.push(event);
        page.next = position + 1;
    }
    Ok(page)
}

pub(super) async fn steer(
    shared: &Arc<Shared>,
    action: Action,
    message: &async_nats::Message,
) -> Result<Vec<u8>, ApiError> {
    let request = read(&message.payload)?;
    let view = find(shared, &request).await?;
    Ok(wire::json(
        &shared
            .steer(&view, action, patience(&request), message.headers.as_ref())
            .await?,
    ))
}
