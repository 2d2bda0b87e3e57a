//! The points at which a kind of job can change how the CLI runs it and shows it.

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use muster_client::{Agents, Client};
use muster_messages::api::{JobInfo, Submitted};
use muster_messages::job::Job;

use super::options::JobOptions;
use crate::display::{self, Format, JobLayout, JobView};
use crate::error::Result;
use crate::flags::GlobalFlags;

/// What an asynchronous method of [`JobHandler`] returns.
pub(crate) type HookFuture<'a> = LocalBoxFuture<'a, Result<()>>;

/// What the CLI does differently for one kind of job. Every method has a default.
///
/// These apply however the job is given: by its own command, or as a file to `muster submit`.
pub(crate) trait JobHandler {
    /// Writes the options that only this kind uses into the job, before the job is checked.
    fn write_options(
        &self,
        _job: &mut Job,
        _options: &JobOptions,
        _global: &GlobalFlags,
    ) -> Result<()> {
        Ok(())
    }

    /// Completes a job that has been checked, before it is submitted.
    fn prepare<'a>(&'a self, _job: &'a mut Job, _global: &'a GlobalFlags) -> HookFuture<'a> {
        async { Ok(()) }.boxed_local()
    }

    /// Warns if the service lacks an agent that the job can run without, but would use.
    fn warn_of_missing_agents(&self, _job: &Job, _agents: &Agents) {}

    /// Says what the job works on, for `muster validate`.
    fn describe_targets(&self, job: &Job) -> String {
        display::count(job.targets().len(), "target")
    }

    /// Returns how the job's tasks are shown.
    fn layout(&self) -> JobLayout {
        JobLayout::default()
    }

    /// Prints a job that was submitted with `--detach`.
    fn print_submitted(&self, submitted: &Submitted, format: Format) {
        match format {
            Format::Table => display::result(&submitted.job),
            _ => display::document(format, submitted),
        }
    }

    /// Returns what shows the output of a job while it runs. It replaces [`Self::print_results`].
    fn output_display(&self, _job: &JobInfo, _format: Format) -> Option<Box<dyn OutputDisplay>> {
        None
    }

    /// Prints the results of a job that was followed until it ended or paused.
    fn print_results<'a>(
        &'a self,
        _client: &'a Client,
        job: &'a JobView,
        format: Format,
    ) -> HookFuture<'a> {
        async move {
            print_followed_job(format, job);
            Ok(())
        }
        .boxed_local()
    }

    /// Returns whether to suggest `muster retry` or `muster resume` after the results. A command that
    /// runs several jobs has its own advice.
    fn suggests_next_step(&self) -> bool {
        true
    }

    /// Says what the job may have left half done, for a user who stops following it.
    fn interruption_note(&self) -> Option<&'static str> {
        None
    }

    /// Says what an embedded job leaves behind if it is canceled after its command has stopped.
    fn cancellation_note(&self) -> Option<&'static str> {
        None
    }
}

/// Shows output that is not in a job's events, beside them.
pub(crate) trait OutputDisplay {
    /// Shows the output as it arrives, until the future is dropped or the output can't be written.
    fn follow<'a>(&'a mut self, client: &'a Client) -> LocalBoxFuture<'a, ()>;

    /// Shows the rest of the output, and the results of a job that has ended or paused.
    fn finish<'a>(&'a mut self, client: &'a Client, job: &'a JobView) -> HookFuture<'a>;

    /// Shows what it has held back, for a user who stops following the job.
    fn stop(&mut self);
}

/// The handler of a kind that needs nothing special, or that this build does not know.
pub(crate) struct DefaultHandler;

impl JobHandler for DefaultHandler {}

/// Prints a job after its events. With `-o jsonl`, the events are the whole output.
pub(crate) fn print_followed_job(format: Format, job: &JobView) {
    if format != Format::Jsonl {
        display::job(format, job);
    }
}
