//! The request `output`, which decrypts the output of an `Exec` job.

use std::mem::take;
use std::time::Duration;

use muster_messages::api::ApiError;
use muster_messages::api::output::{OutputPage, RECIPIENT_HEADER};
use muster_messages::job::JobKind;
use muster_messages::wire;
use tokio::time::Instant;

use super::context::ApiContext;
use super::page;
use super::request::Request;
use super::requested_job::RequestedJob;
use crate::error::{Error, invalid};

/// How often the request looks for output while it waits for some.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A page takes no further chunk once it has this much JSON. One more still fits a NATS message.
const PAGE_BYTES: usize = 256 * 1024;

/// Returns a page of a job's output, after waiting for some if the request says so.
pub(super) async fn read(api: &ApiContext, request: &Request<'_>) -> Result<OutputPage, ApiError> {
    let job = RequestedJob::find(api, request).await?;
    let view = &*job.view;
    let kind = view.record().kind();
    if kind != JobKind::Exec {
        let message = format!("it is a {kind} job, and only an Exec job has such output");
        return Err(invalid("job", message));
    }

    let started = Instant::now();
    let mut page = read_page(api, &job, job.from).await?;
    while page.items.is_empty()
        && !page.ended
        && started.elapsed() < job.wait
        && !api.lifetime.is_stopping()
    {
        api.lifetime.wait(POLL_INTERVAL, view.ended()).await;
        page = read_page(api, &job, page.next).await?;
    }

    if let Some(recipient) = request.transfer.recipient {
        let sealed = muster_bus::seal(recipient, &take(&mut page.items));
        page.sealed = Some(sealed.map_err(|error| invalid(RECIPIENT_HEADER, error.to_string()))?);
    }
    Ok(page)
}

/// Reads the output that is stored now, from the position `from`, as far as it fits.
async fn read_page(
    api: &ApiContext,
    requested: &RequestedJob<'_>,
    from: u64,
) -> Result<OutputPage, Error> {
    let view = &*requested.view;
    let job = view.record();
    let mut page = OutputPage::default();
    page.next = from;

    let mut bytes = 0;
    while page.items.len() < page::MAX_ITEMS && bytes < PAGE_BYTES {
        // This is read first: a job that has ended has stored all of its output.
        let had_ended = view.has_ended();
        let Some((mut chunk, next)) = api.kinds.outputs.next(&job, page.next).await? else {
            page.ended = had_ended;
            break;
        };
        page.next = next;

        let Some(target) = view.targets.get(chunk.index) else {
            continue;
        };
        if !requested.shows_task(chunk.index) {
            continue;
        }
        // A retry replaces the output of the run before it.
        if job.has_been_retried()
            && chunk.run < api.jobs.task(view, chunk.index).await?.retried_after()
        {
            continue;
        }
        chunk.target.clone_from(&target.title);
        bytes += wire::json(&chunk).len();
        page.items.push(chunk);
    }
    Ok(page)
}
