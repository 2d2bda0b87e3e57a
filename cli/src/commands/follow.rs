//! Following a job to its end.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use async_nats::connection::State;
use futures::StreamExt;
use muster_bus::During;
use muster_messages::api::{JobStatus, JobSummary};
use muster_messages::event::{Action, Body, JobState};
use muster_messages::job::Kind;
use muster_messages::subject;
use muster_messages::value::{JobId, Period};

use super::{apply, interruption, logs};
use crate::client::Client;
use crate::display::{self, Progress};
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format};
use crate::service::Service;

const FRAME: Duration = Duration::from_millis(100);
const QUIET: Duration = Duration::from_secs(1);
const OUTAGE_LIMIT: Duration = Duration::from_secs(60);

enum Ending {
    Ended(Status),
    Interrupted,
    OutOfTime,
}

pub(super) async fn watch(job: Option<JobId>, common: &Common) -> Result<Status> {
    Service::with(common, async |client| {
        let job = match job {
            Some(job) => job,
            None => latest(client).await?,
        };
        if common.endpoint()?.is_none() && client.status(&job, None).await?.summary.ended.is_none() {
            display::note(
                "an embedded job moves only while its own command runs; if that has stopped, `muster resume` goes on",
            );
        }
        within_timeout(client, &job, None, common).await
    })
    .await
}

/// Follows a job for as long as `--timeout` says.
pub(super) async fn within_timeout(
    client: &Client,
    job: &JobId,
    out: Option<&Path>,
    common: &Common,
) -> Result<Status> {
    Ok(
        match follow(
            client,
            job,
            common.output,
            out,
            common.timeout.unwrap_or(Period::MAX).duration(),
        )
        .await?
        {
            Ending::Ended(status) => status,
            Ending::Interrupted => Status::Interrupted,
            Ending::OutOfTime => {
                display::note(&format!("the job {job} is still running"));
                Status::Failure
            }
        },
    )
}

/// Follows a job until it has ended, or is paused with nothing under way.
pub(super) async fn until_it_rests(
    client: &Client,
    job: &JobId,
    out: Option<&Path>,
    common: &Common,
    hint: &str,
) -> Result<Status> {
    /// A coordinator that is there ends the job well within this of its deadline.
    const OVERDUE: Duration = Duration::from_secs(120);
    let summary = client.summary(job).await?;
    let left = summary
        .deadline
        .and_then(|end| Duration::try_from(end.duration_since(jiff::Timestamp::now())).ok())
        .unwrap_or_default();
    match follow(client, job, common.output, out, left + OVERDUE).await? {
        Ending::Ended(status) => Ok(status),
        Ending::OutOfTime => Err(Error::unreachable(format!(
            "no coordinator has ended the job, whose time is up; {hint}"
        ))),
        Ending::Interrupted => {
            let cordon = if summary.kind == Kind::Leave {
                "; a Node that was being drained is cordoned"
            } else {
                ""
            };
            display::note(&format!("interrupted{cordon}; {hint}"));
            Ok(Status::Interrupted)
        }
    }
}

async fn latest(client: &Client) -> Result<JobId> {
    let jobs: Vec<JobSummary> = client.list("jobs").await?;
    jobs.into_iter()
        .next()
        .map(|summary| summary.job)
        .ok_or_else(|| Error::bad_input("there are no jobs to watch"))
}

/// Shows a job's events from the first, and then its results. Logs go to `out`.
async fn follow(
    client: &Client,
    job: &JobId,
    format: Format,
    out: Option<&Path>,
    limit: Duration,
) -> Result<Ending> {
    let Ok(ended) = tokio::time::timeout(limit, to_its_end(client, job, format)).await else {
        return Ok(Ending::OutOfTime);
    };
    let Some(status) = ended? else {
        return Ok(Ending::Interrupted);
    };
    tokio::select! {
        shown = show_results(client, &status, format, out) => shown.map(|()| Ending::Ended(verdict(&status))),
        () = interruption() => Ok(Ending::Interrupted),
    }
}

async fn show_results(
    client: &Client,
    status: &JobStatus,
    format: Format,
    out: Option<&Path>,
) -> Result<()> {
    let job = &status.summary.job;
    match (status.summary.kind, out) {
        (Kind::Apply, _) if !client.is_read_only => apply::show(client, status, format).await?,
        (Kind::Logs, Some(out)) => logs::save(client, status, out, format).await?,
        (kind, _) => {
            conclude(format, status);
            if kind == Kind::Logs {
                display::note(&format!(
                    "`muster logs --job {job} --out FOLDER` fetches the files"
                ));
            }
        }
    }
    if let Some(reason) = &status.summary.paused {
        let state = if status.tasks.iter().any(|task| task.state.went_wrong()) {
            format!("the job is paused: {reason}; `muster retry {job}` runs what failed again, and")
        } else {
            format!("the job was paused ({reason}), and has no failures now;")
        };
        display::note(&display::printable(&format!(
            "{state} `muster resume {job}` goes on"
        )));
    }
    Ok(())
}

/// Shows a job's events from the first. `None` if the user interrupts that.
pub(super) async fn to_its_end(
    client: &Client,
    job: &JobId,
    format: Format,
) -> Result<Option<JobStatus>> {
    let has_ended = tokio::select! {
        followed = show_events(client, job, format) => followed?,
        () = interruption() => return Ok(None),
    };
    // The last event is published just before the job is stored as ended.
    client
        .status(job, has_ended.then_some(Period::seconds(10)))
        .await
        .map(Some)
}

pub(super) fn conclude(format: Format, status: &JobStatus) -> Status {
    if format != Format::Jsonl {
        display::job(format, status);
    }
    verdict(status)
}

pub(super) fn verdict(status: &JobStatus) -> Status {
    if status.summary.state == JobState::Succeeded {
        Status::Success
    } else {
        Status::Failure
    }
}

async fn is_at_rest(client: &Client, job: &JobId) -> bool {
    let is_still = |summary: JobSummary| {
        summary.paused.is_some() && !summary.counts.keys().any(|state| state.is_under_way())
    };
    client.summary(job).await.is_ok_and(is_still)
}

/// Returns true when the job has ended, and false when it is paused with nothing under way.
async fn show_events(client: &Client, job: &JobId, format: Format) -> Result<bool> {
    let (bus, status) = (&client.bus, client.status(job, None).await?);
    let cluster = status.summary.cluster.clone();
    let mut uploads = bus
        .client()
        .subscribe(subject::progress(&cluster, job))
        .await
        .during("follow uploads")?;
    let mut events = client.follow_events(&cluster, job).await?;
    let mut progress = Progress::new(format, status);
    let (mut seen, mut frames, mut connected_at) =
        (HashSet::new(), tokio::time::interval(FRAME), Instant::now());
    let (mut was_paused, mut heard_at) = (false, Instant::now());
    loop {
        tokio::select! {
            event = events.next() => match event {
                Some(Ok(event)) if seen.insert(event.id.clone()) => {
                    progress.event(&event);
                    heard_at = Instant::now();
                    match &event.body {
                        Body::JobEnded(_) => return Ok(true),
                        Body::JobSteered(steered) => was_paused |= steered.steer.action == Action::Pause,
                        _ => {}
                    }
                }
                Some(Ok(_repeated)) => {}
                // Starting over is safe, since repeats are dropped.
                Some(Err(_)) | None => {
                    tokio::time::sleep(QUIET).await;
                    events = client.follow_events(&cluster, job).await.unwrap_or(events);
                }
            },
            Some(message) = uploads.next() => {
                if let Ok(upload) = serde_json::from_slice(&message.payload) {
                    progress.upload(upload);
                }
            }
            _ = frames.tick() => progress.draw(),
        }
        if was_paused && heard_at.elapsed() > QUIET {
            if is_at_rest(client, job).await {
                return Ok(false);
            }
            heard_at = Instant::now();
        }
        if bus.client().connection_state() == State::Connected {
            connected_at = Instant::now();
        } else if connected_at.elapsed() > OUTAGE_LIMIT {
            return Err(Error::unreachable(format!(
                "NATS has been away for a minute; `muster watch {job}` picks the job up again"
            )));
        }
    }
}
