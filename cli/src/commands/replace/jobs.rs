//! Builds the job of each step of a replacement, and runs it.
//!
//! The same replacement always gives the same jobs, so an embedded one that was interrupted resumes.

use std::cell::RefCell;

use futures::FutureExt;
use muster_client::Client;
use muster_messages::api::{JobDetail, TaskStatus};
use muster_messages::job::{
    Host, HostKeys, HostSettings, Job, Join, Leave, Method, NodeTarget, SyncNodes, SyncTarget,
};
use muster_messages::replacement::{OldNode, Replacement};
use muster_messages::value::Period;

use crate::commands::jobs::{handler_for, host_keys};
use crate::display::{self, Format, JobView};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, SshFlags};
use crate::run::{HookFuture, JobHandler, JobOptions, run_job};

/// Runs the jobs of one replacement.
pub(super) struct Jobs<'a> {
    /// A join with the user's flags, and no host.
    template: Join,
    drain_timeout: Option<Period>,
    options: &'a JobOptions,
    global: &'a GlobalFlags,
    /// The jobs that have run.
    pub(super) history: Vec<JobDetail>,
}

/// A job with one target, which has ended.
pub(super) struct Ended {
    view: JobView,
    pub(super) succeeded: bool,
}

impl Ended {
    pub(super) fn task(&self) -> Option<&TaskStatus> {
        self.view.detail.tasks.first()
    }

    /// Prints the job for people. With JSON, it is part of the command's one document.
    pub(super) fn show(&self, format: Format) {
        if format == Format::Table {
            display::job(format, &self.view);
            display::result("");
        }
    }
}

impl<'a> Jobs<'a> {
    pub(super) fn new(
        template: Join,
        drain_timeout: Option<Period>,
        options: &'a JobOptions,
        global: &'a GlobalFlags,
    ) -> Self {
        Self {
            template,
            drain_timeout,
            options,
            global,
            history: Vec::new(),
        }
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.template.common.dry_run
    }

    /// Returns the settings that the user's flags add to the inherited ones.
    pub(super) fn added(&self) -> &HostSettings {
        &self.template.defaults
    }

    /// Reads the host's SSH key. Only a key that the user has given must match.
    pub(super) async fn scan(&mut self, host: &Host) -> Result<Ended> {
        let mut scan = HostKeys::default();
        scan.common.cluster = self.template.common.cluster.clone();
        scan.common.dry_run = true;
        scan.common.timeout = Some(host_keys::TIMEOUT);
        scan.replace = true;
        scan.hosts = vec![host.clone()];
        self.run(Job::HostKeys(scan), self.options).await
    }

    /// Runs the checks of the join, as if the old node had been removed.
    pub(super) async fn check(&mut self, replacement: &Replacement) -> Result<Ended> {
        let mut join = self.join_of(replacement);
        join.common.dry_run = true;
        join.settings.as_replacement = true;
        self.run(Job::Join(join), self.options).await
    }

    /// Removes the old Node with its host record and its pin. Its machine is not contacted.
    pub(super) async fn remove(&mut self, target: &NodeTarget, old: &OldNode) -> Result<Ended> {
        let mut node = NodeTarget::from(target.name.clone());
        node.address.clone_from(&old.address);

        let mut leave = Leave::default();
        leave.common = self.template.common.clone();
        leave.settings.unreachable = true;
        leave.settings.drain_timeout = self.drain_timeout;
        leave.nodes = vec![node];
        self.run(Job::Leave(leave), &without_ssh()).await
    }

    pub(super) async fn join(&mut self, replacement: &Replacement) -> Result<Ended> {
        let join = self.join_of(replacement);
        self.run(Job::Join(join), self.options).await
    }

    /// Sets labels and taints through the API.
    pub(super) async fn restore(&mut self, node: SyncTarget) -> Result<Ended> {
        let mut sync = SyncNodes::default();
        sync.common = self.template.common.clone();
        sync.nodes = vec![node];
        self.run(Job::Sync(sync), &without_ssh()).await
    }

    fn join_of(&self, replacement: &Replacement) -> Join {
        let method = self.template.settings.method.or(replacement.method);
        let mut host = replacement.host.clone();
        if method == Some(Method::Keadm) {
            // keadm can't set taints, so `restore` does.
            host.settings.taints.clear();
        }

        let mut join = self.template.clone();
        join.settings.method = method;
        join.settings.approve_csrs |= replacement.approve_csrs;
        // The host has these already.
        join.defaults.labels.clear();
        join.defaults.taints.clear();
        join.hosts = vec![host];
        join
    }

    async fn run(&mut self, job: Job, options: &JobOptions) -> Result<Ended> {
        let collector = Collector::default();
        let status = Box::pin(run_job(job, &collector, options, self.global)).await?;
        if status == Status::Interrupted {
            // The command's own listener gets the same signal, and says how to go on.
            std::future::pending::<()>().await;
        }

        let Some(view) = collector.view.into_inner() else {
            return Err(Error::unreachable("a job was not followed to its end"));
        };
        self.history.push(view.detail.clone());
        Ok(Ended {
            view,
            succeeded: status == Status::Success,
        })
    }
}

/// Returns the options of a job that logs in nowhere.
fn without_ssh() -> JobOptions {
    let mut options = JobOptions::default();
    options.run.ssh = SshFlags::unused();
    options
}

/// Keeps a job's results instead of printing them.
#[derive(Default)]
struct Collector {
    view: RefCell<Option<JobView>>,
}

impl JobHandler for Collector {
    fn write_options(
        &self,
        job: &mut Job,
        options: &JobOptions,
        global: &GlobalFlags,
    ) -> Result<()> {
        handler_for(&job.job_kind()).write_options(job, options, global)
    }

    fn print_results<'a>(&'a self, _: &'a Client, job: &'a JobView, _: Format) -> HookFuture<'a> {
        self.view.replace(Some(job.clone()));
        async { Ok(()) }.boxed_local()
    }

    fn suggests_next_step(&self) -> bool {
        false
    }
}
