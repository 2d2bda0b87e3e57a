//! Follows a job: shows its events, and then its results.

use std::time::Duration;

use jiff::Timestamp;
use muster_client::{Client, Decoded};
use muster_messages::api::{JobDetail, JobInfo, Submitted};
use muster_messages::event::{JobState, TaskState};
use muster_messages::value::{JobId, Period};
use tokio::time::sleep;

use super::events::{Idle, show_events};
use super::handler::JobHandler;
use super::offline::NeededRoles;
use crate::display::{self, Format, JobView, OfflineRoles};
use crate::error::{Error, Result, Status};
use crate::process::interruption;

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
        let info = self.client.job_info(job).await?;

        match self.follow(&info, sleep(timeout)).await? {
            Stopped::Idle(status) => Ok(status),
            Stopped::Interrupted => Ok(Status::Interrupted),
            Stopped::TimedOut => {
                display::advice(&format!(
                    "the job {job} is still running; to keep following it, run `muster watch {job}`"
                ));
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
    /// `advice` tells the user how to continue if following stops before that.
    pub(super) async fn follow_until_idle(&self, job: &JobId, advice: &str) -> Result<Status> {
        let info = self.client.job_info(job).await?;

        match self.follow(&info, self.overdue(&info)).await? {
            Stopped::Idle(status) => Ok(status),
            Stopped::TimedOut => Err(Error::unreachable(format!(
                "the job is past its time limit, but no coordinator has ended it; {advice}"
            ))),
            Stopped::Interrupted => {
                match self.handler.interruption_note() {
                    Some(note) => display::advice(&format!("interrupted; {note}; {advice}")),
                    None => display::advice(&format!("interrupted; {advice}")),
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
            idle = show_events(self.client, job, self.format, self.handler.layout()) => idle?,
            () = interruption() => {
                self.print_results_so_far(job).await;
                return Ok(None);
            }
        };

        let wait = match idle {
            Idle::Ended => Some(FINAL_STATUS_WAIT),
            Idle::Paused => None,
        };
        let detail = self.client.job_detail(job, wait).await?;
        Ok(Some(self.view(detail).await))
    }

    /// Prints the job as it stands, if the user needs each target's result. The live display is
    /// cleared when following stops, and those results would be lost with it.
    async fn print_results_so_far(&self, job: &JobId) {
        if self.format != Format::Table || !self.handler.layout().lists_every_target {
            return;
        }

        let print = async {
            if let Ok(detail) = self.client.job_detail(job, None).await {
                display::job(self.format, &self.view(detail).await);
            }
        };
        // A second Ctrl-C must not have to wait for a coordinator that is gone.
        tokio::select! {
            () = print => {}
            () = interruption() => {}
        }
    }

    /// Adds what is needed to print a job, after a warning if some of its tasks can't be read.
    pub(crate) async fn view(&self, detail: Decoded<JobDetail>) -> JobView {
        display::warn_of_skipped(detail.skipped);

        let received = detail.value.tasks.len() + detail.skipped;
        let hidden = detail.value.summary.targets.saturating_sub(received);
        if hidden > 0 && self.client.has_limited_scope() {
            display::note(&format!(
                "note: the job's state and totals include {} outside your sites",
                display::count(hidden, "target")
            ));
        }

        let mut offline = OfflineRoles::default();
        if self.format == Format::Table && display::has_waiting_tasks(&detail.value.tasks) {
            offline = NeededRoles::of(&detail.value).offline(self.client).await;
        }

        JobView {
            detail: detail.value,
            skipped_tasks: detail.skipped,
            offline,
            layout: self.handler.layout(),
        }
    }

    /// Waits until a job is well past its deadline, which its windows may move meanwhile.
    async fn overdue(&self, job: &JobInfo) {
        let mut left = time_left(job);
        loop {
            sleep(left + DEADLINE_GRACE).await;
            let current = self.client.job_info(&job.job).await;
            left = current.as_ref().map(time_left).unwrap_or_default();

            // A node that is being changed may finish after the deadline.
            let is_finishing = current.is_ok_and(|info| {
                let states = [TaskState::Queued, TaskState::Running, TaskState::Waiting];
                states.iter().any(|state| info.counts.contains_key(state))
            });
            if left.is_zero() && !is_finishing {
                return;
            }
        }
    }

    /// Shows a job's events, and then its results, unless `timeout` comes first.
    async fn follow(&self, job: &JobInfo, timeout: impl Future<Output = ()>) -> Result<Stopped> {
        let mut output = self.handler.output_display(job, self.format);
        let follow_output = async {
            match &mut output {
                Some(output) => output.follow(self.client).await,
                None => std::future::pending().await,
            }
        };
        let streamed = tokio::select! {
            streamed = self.stream_events(&job.job) => Some(streamed),
            () = timeout => None,
            // Nobody reads the output any more, which counts as an interruption.
            () = follow_output => Some(Ok(None)),
        };

        if let Some(output) = &mut output
            && !matches!(streamed, Some(Ok(Some(_))))
        {
            output.stop();
        }
        let Some(streamed) = streamed else {
            return Ok(Stopped::TimedOut);
        };
        let Some(view) = streamed? else {
            return Ok(Stopped::Interrupted);
        };

        let print_results = match &mut output {
            Some(output) => output.finish(self.client, &view),
            None => self.handler.print_results(self.client, &view, self.format),
        };
        tokio::select! {
            printed = print_results => printed?,
            () = interruption() => return Ok(Stopped::Interrupted),
        }
        if self.handler.suggests_next_step()
            && let Some(advice) = next_step(&view.detail.summary)
        {
            display::advice(&advice);
        }
        Ok(Stopped::Idle(exit_status(&view.detail.summary)))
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

/// Tells the user how to continue with a job that is paused or has failed.
fn next_step(info: &JobInfo) -> Option<String> {
    let job = &info.job;
    let has_failures = info.counts.keys().any(|state| state.went_wrong());

    match &info.paused {
        Some(reason) if has_failures => Some(format!(
            "the job is paused: {reason}; fix the errors above, then run `muster retry {job}` for \
             the targets that failed, and `muster resume {job}` for the rest"
        )),
        Some(reason) => Some(format!(
            "the job was paused ({reason}), and has no failures now; to continue, run \
             `muster resume {job}`"
        )),
        None if info.state == JobState::Failed && !info.dry_run => Some(format!(
            "for details, run `muster explain {job}`; after you fix the cause, run \
             `muster retry {job}`"
        )),
        None => None,
    }
}
