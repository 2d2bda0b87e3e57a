//! The entry point for every command that submits a job.

use muster_messages::job::Job;

use super::handler::JobHandler;
use super::options::JobOptions;
use super::{embedded, on_service};
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;

/// Writes the flags into a job, checks it, submits it, and follows it.
pub(crate) async fn run_job(
    mut job: Job,
    handler: &dyn JobHandler,
    options: &JobOptions,
    global: &GlobalFlags,
) -> Result<Status> {
    options.run.write_into(&mut job, global);
    handler.write_options(&mut job, options, global)?;

    let logs_in = job.spec_mut().ssh_mut().is_some();
    if logs_in && (job.accepts_new_host_keys() || options.run.ssh.accept_new_host_keys) {
        display::note("warning: a host whose key is not known yet will be trusted unchecked");
    }

    let problems = job.problems();
    if !problems.is_empty() {
        return Err(problems.into());
    }
    handler.prepare(&mut job, global).await?;

    if !global.is_embedded()? {
        on_service::run(job, handler, options, global).await
    } else if options.run.submit.detach {
        Err(Error::bad_input(
            "--detach needs a service to leave the job to; run `muster up`, and give --nats",
        ))
    } else {
        embedded::run(job, handler, options, global).await
    }
}
