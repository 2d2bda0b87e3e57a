//! The entry point for every command that submits a job.

use muster_messages::job::Job;

use super::handler::JobHandler;
use super::options::JobOptions;
use super::{embedded, on_service};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::{display, service};

/// Writes the flags into a job, checks it, submits it, and follows it.
pub(crate) async fn run_job(
    mut job: Job,
    handler: &dyn JobHandler,
    options: &JobOptions,
    global: &GlobalFlags,
) -> Result<Status> {
    options.run.write_into(&mut job, global);
    handler.write_options(&mut job, options, global)?;

    let problems = job.problems();
    if !problems.is_empty() {
        return Err(problems.into());
    }

    service::announce_mode(global)?;
    let logs_in = job.spec_mut().ssh_mut().is_some();
    if logs_in && (job.accepts_new_host_keys() || options.run.ssh.accept_new_host_keys) {
        display::note("warning: a host whose key is not known yet will be trusted unchecked");
    }
    handler.prepare(&mut job, global).await?;

    if !global.is_embedded()? {
        on_service::run(job, handler, options, global).await
    } else if options.run.submit.detach {
        Err(service::detach_needs_service())
    } else {
        embedded::run(job, handler, options, global).await
    }
}
