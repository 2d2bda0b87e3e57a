//! Follows a job: shows its events, and then its results.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use muster_client::Client;
use muster_messages::api::{JobDetail, JobInfo, Submitted};
use muster_messages::event::{Action, Body, JobState};
use muster_messages::value::{JobId, Period};

use super::handler::JobHandler;
use crate::display::{self, Format, JobView, Progress};
use crate::error::{Error, Result, Status};
use crate::process::interruption;

const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// How long no event must have come before the coordinator is asked whether a job is idle.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(1);
const LONGEST_NATS_OUTAGE: Duration = Duration::from_secs(60);
/// A coordinator that is running ends a job well within this time after its deadline.
const DEADLINE_GRACE: Duration = Duration::from_secs(120);
/// How long to wait for a job to be stored as ended, which happens just after its last event.
const FINAL_STATUS_WAIT: Period = Period::seconds(10);

/// Why following stopped.
enum Stopped {
    /// The job has ended or is paused, and its results are printed.
    Idle(Status),
    Interrupted,
    TimedOut,
}

/// The state in which a job has no task under way.
#[derive(Clone, Copy)]
enum Idle {
    Ended,
    Paused,
}

/// Follows jobs of one kind.
pub(crate) struct Follower<'a> {
    client: &'a Client,
    handler: &'a dyn JobHandler,
    format: Format,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(client: &'a Client, handler: &'a dyn JobHandler, format: Format) -> Self {
        Self {
            client,
            handler,
            format,
        }
    }

    /// Follows a job until it is idle, or for at most `timeout`.
    pub(crate) async fn follow_for(&self, job: &JobId, timeout: Option<Period>) -> Result<Status> {
        let timeout = timeout.unwrap_or(Period::MAX).duration();

        match self.follow(job, timeout).await? {
            Stopped::Idle(status) => Ok(status),
            Stopped::Interrupted => Ok(Status::Interrupted),
            Stopped::TimedOut => {
                display::note(&format!("the job {job} is still running"));
                Ok(Status::Failure)
            }
        }
    }

    /// Follows a job that this command has just submitted. See [`Self::follow_until_idle`].
    pub(super) async fn follow_submitted(
        &self,
        submitted: &Submitted,
        advice: &str,
    ) -> Result<Status> {
        let job = &submitted.job;
        if submitted.repeated {
            display::note(&format!("this is the job {job}, submitted earlier"));
        }
        self.follow_until_idle(job, advice).await
    }

    /// Follows a job until it has ended, or is paused with no task under way.
    ///
    /// `advice` tells the user how to go on if following stops before that.
    pub(super) async fn follow_until_idle(&self, job: &JobId, advice: &str) -> Result<Status> {
        let info = self.client.job_info(job).await?;

        match self.follow(job, time_left(&info) + DEADLINE_GRACE).await? {
            Stopped::Idle(status) => Ok(status),
            Stopped::TimedOut => Err(Error::unreachable(format!(
                "no coordinator has ended the job, whose time is up; {advice}"
            ))),
            Stopped::Interrupted => {
                match self.handler.interruption_note() {
                    Some(note) => display::note(&format!("interrupted; {note}; {advice}")),
                    None => display::note(&format!("interrupted; {advice}")),
                }
                Ok(Status::Interrupted)
            }
        }
    }

    /// Shows a job's events from the first, and returns the job once it is idle.
    ///
    /// Returns `None` if the user interrupts.
    pub(crate) async fn stream_events(&self, job: &JobId) -> Result<Option<JobView>> {
        let idle = tokio::select! {
            idle = self.show_events(job) => idle?,
            () = interruption() => return Ok(None),
        };

        let wait = match idle {
            Idle::Ended => Some(FINAL_STATUS_WAIT),
            Idle::Paused => None,
        };
        let detail = self.client.job_detail(job, wait).await?;
        Ok(Some(self.view(detail)))
    }

    /// Adds what is needed to print a job.
    pub(crate) fn view(&self, detail: JobDetail) -> JobView {
        JobView {
            detail,
            layout: self.handler.layout(),
        }
    }

    /// Shows a job's events for at most `timeout`, and then its results.
    async fn follow(&self, job: &JobId, timeout: Duration) -> Result<Stopped> {
        let Ok(streamed) = tokio::time::timeout(timeout, self.stream_events(job)).await else {
            return Ok(Stopped::TimedOut);
        };
        let Some(view) = streamed? else {
            return Ok(Stopped::Interrupted);
        };

        tokio::select! {
            printed = self.handler.print_results(self.client, &view, self.format) => printed?,
            () = interruption() => return Ok(Stopped::Interrupted),
        }
        explain_pause(&view.detail);
        Ok(Stopped::Idle(exit_status(&view.detail.summary)))
    }

    /// Shows a job's events until it is idle. It outlasts restarts of NATS and of the coordinator.
    async fn show_events(&self, job: &JobId) -> Result<Idle> {
        let client = self.client;
        let detail = client.job_detail(job, None).await?;
        let cluster = detail.summary.cluster.clone();
        let mut uploads = client.follow_uploads(&cluster, job).await?;
        let mut events = client.follow_events(&cluster, job).await?;
        let mut progress = Progress::new(self.format, detail, self.handler.layout());

        let mut frames = tokio::time::interval(FRAME_INTERVAL);
        let mut seen = HashSet::new();
        let mut may_be_idle = false;
        let mut quiet_since = Instant::now();
        let mut last_connected = Instant::now();

        loop {
            tokio::select! {
                event = events.next() => match event {
                    Some(Ok(event)) if seen.insert(event.id.clone()) => {
                        progress.show_event(&event);
                        if matches!(event.body, Body::JobEnded(_)) {
                            return Ok(Idle::Ended);
                        }
                        may_be_idle |= is_pause(&event.body);
                        quiet_since = Instant::now();
                    }
                    Some(Ok(_repeated)) => {}
                    // Replaying from the first event is safe, since repeats are dropped.
                    Some(Err(_)) | None => {
                        tokio::time::sleep(RESUBSCRIBE_DELAY).await;
                        events = client.follow_events(&cluster, job).await.unwrap_or(events);
                    }
                },
                Some(upload) = uploads.next() => progress.show_upload(upload),
                _ = frames.tick() => progress.draw(),
            }

            if may_be_idle && quiet_since.elapsed() > QUIET_PERIOD {
                if client
                    .job_info(job)
                    .await
                    .is_ok_and(|info| is_paused_and_idle(&info))
                {
                    return Ok(Idle::Paused);
                }
                quiet_since = Instant::now();
            }

            if client.bus().is_connected() {
                last_connected = Instant::now();
            } else if last_connected.elapsed() > LONGEST_NATS_OUTAGE {
                return Err(Error::unreachable(format!(
                    "NATS has been away for a minute; `muster watch {job}` picks the job up again"
                )));
            }
        }
    }
}

/// Returns the exit status for a job that is idle. Only the coordinator's verdict counts.
pub(crate) fn exit_status(job: &JobInfo) -> Status {
    Status::success_if(job.state == JobState::Succeeded)
}

fn time_left(job: &JobInfo) -> Duration {
    let Some(deadline) = job.deadline else {
        return Duration::ZERO;
    };
    let left = deadline.duration_since(Timestamp::now());
    left.try_into().unwrap_or_default()
}

fn is_pause(event: &Body) -> bool {
    matches!(event, Body::JobSteered(steered) if steered.steer.action == Action::Pause)
}

fn is_paused_and_idle(job: &JobInfo) -> bool {
    job.paused.is_some() && !job.counts.keys().any(|state| state.is_under_way())
}

/// Tells the user how to go on with a job that is paused.
fn explain_pause(detail: &JobDetail) {
    let Some(reason) = &detail.summary.paused else {
        return;
    };
    let job = &detail.summary.job;

    let has_failures = detail.summary.counts.keys().any(|state| state.went_wrong());
    let note = if has_failures {
        format!(
            "the job is paused: {reason}; `muster retry {job}` runs what failed again, and \
             `muster resume {job}` goes on"
        )
    } else {
        format!(
            "the job was paused ({reason}), and has no failures now; `muster resume {job}` goes on"
        )
    };
    display::note(&display::printable(&note));
}
