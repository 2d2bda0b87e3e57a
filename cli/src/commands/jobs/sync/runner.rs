//! Runs the jobs of a sync one after another, and compares again between its phases.

use std::cell::RefCell;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use muster_client::Client;
use muster_messages::api::Submitted;
use muster_messages::job::{Job, JobKind};
use muster_messages::value::JobId;
use serde_json::{Value, json};

use super::phases::{JobBuilder, Phase};
use crate::display::{self, Format, JobView};
use crate::drift::Plan;
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::process::interruption;
use crate::run::{DriftCheck, HookFuture, JobHandler, JobOptions, print_followed_job, run_job};

/// Returns the handler of a kind of job.
pub(in crate::commands) type HandlerFor = fn(&JobKind) -> &'static dyn JobHandler;

/// One sync that the user has confirmed.
pub(super) struct Runner<'a> {
    check: &'a DriftCheck<'a>,
    builder: &'a JobBuilder<'a>,
    handler_for: HandlerFor,
    options: &'a JobOptions,
    global: &'a GlobalFlags,
    progress: RefCell<Progress>,
}

/// What the jobs so far have left behind.
#[derive(Default)]
struct Progress {
    /// Each job, for `-o json`.
    results: Vec<Value>,
    is_paused: bool,
    /// Resolves on a signal since the last job. Once a job has been followed, a signal no longer
    /// ends the process, and would otherwise be lost between two jobs.
    interruption: Option<LocalBoxFuture<'static, ()>>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        check: &'a DriftCheck<'a>,
        builder: &'a JobBuilder<'a>,
        handler_for: HandlerFor,
        options: &'a JobOptions,
        global: &'a GlobalFlags,
    ) -> Self {
        Self {
            check,
            builder,
            handler_for,
            options,
            global,
            progress: RefCell::default(),
        }
    }

    pub(super) fn into_results(self) -> Vec<Value> {
        self.progress.into_inner().results
    }

    /// `has_asked` says whether the user was asked to confirm the plan.
    pub(super) async fn run(&mut self, has_asked: bool) -> Result<Status> {
        let confirmed = self.builder.confirmed;
        let flags = &self.options.run;
        let sees_changes = !flags.dry_run && !flags.submit.detach;

        let mut latest: Option<Plan> = None;
        // The question may have waited for a long time.
        let mut is_stale = sees_changes && (has_asked || self.builder.removals() > 0);
        let mut has_failed = false;

        for phase in Phase::ALL {
            if phase == Phase::Prune && self.builder.removals() == 0 {
                break;
            }
            if phase == Phase::Prune && has_failed && !flags.dry_run {
                display::note("no node was removed, because an earlier job failed");
                break;
            }
            if is_stale {
                latest = Some(self.check.plan_again(confirmed).await?);
                is_stale = false;
            }

            for job in self
                .builder
                .jobs(phase, latest.as_ref().unwrap_or(confirmed))
            {
                let status = self.run_one(job).await?;
                if status == Status::Interrupted || self.progress.get_mut().is_paused {
                    display::note(
                        "any later jobs of this sync have not started; running it again does what is left",
                    );
                    return Ok(status);
                }
                has_failed |= status != Status::Success;
                is_stale = sees_changes;
            }
        }

        if flags.submit.detach && self.builder.joins() > 0 {
            display::note(
                "once the hosts have joined, run this command again to check their labels",
            );
        }
        Ok(Status::success_if(!has_failed))
    }

    async fn run_one(&mut self, job: Job) -> Result<Status> {
        let pending = self.progress.get_mut().interruption.take();
        if pending.is_some_and(|signal| signal.now_or_never().is_some()) {
            return Ok(Status::Interrupted);
        }

        let kind = job.job_kind();
        let targets = display::count(job.targets().len(), "target");
        display::note(&format!("\n{kind} job with {targets}"));

        let handler = Handler {
            of_kind: (self.handler_for)(&kind),
            progress: &self.progress,
        };
        run_job(job, &handler, self.options, self.global).await
    }
}

/// The handler of a job that is one of several. With `-o json`, they share one document.
struct Handler<'a> {
    of_kind: &'a dyn JobHandler,
    progress: &'a RefCell<Progress>,
}

impl JobHandler for Handler<'_> {
    /// Gives each job a key of its own, which is the same whenever the user's key and the job are.
    fn write_options(
        &self,
        job: &mut Job,
        options: &JobOptions,
        global: &GlobalFlags,
    ) -> Result<()> {
        self.of_kind.write_options(job, options, global)?;

        if let Some(key) = &job.common().idempotency_key {
            let own = format!("{}:{}", JobId::for_key(key), job.digest()).parse();
            let own =
                own.map_err(|error| Error::bad_input(format!("--idempotency-key: {error}")))?;
            job.common_mut().idempotency_key = Some(own);
        }
        Ok(())
    }

    fn print_submitted(&self, submitted: &Submitted, format: Format) {
        if format == Format::Json {
            self.progress.borrow_mut().results.push(json!(submitted));
        } else {
            self.of_kind.print_submitted(submitted, format);
        }
    }

    fn print_results<'a>(
        &'a self,
        _: &'a Client,
        job: &'a JobView,
        format: Format,
    ) -> HookFuture<'a> {
        let mut progress = self.progress.borrow_mut();
        progress.interruption = Some(interruption().boxed_local());
        progress.is_paused = job.detail.summary.paused.is_some();

        if format == Format::Json {
            progress.results.push(json!(job.detail));
        } else {
            print_followed_job(format, job);
        }
        async { Ok(()) }.boxed_local()
    }

    fn interruption_note(&self) -> Option<&'static str> {
        self.of_kind.interruption_note()
    }
}
