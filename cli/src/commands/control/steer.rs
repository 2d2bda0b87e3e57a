//! `muster pause`, `cancel`, `resume` and `retry`.

use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::event::{Action, JobState};
use muster_messages::value::JobId;

use super::list::jobs_to_choose_from;
use crate::commands::jobs::handler_for;
use crate::display::{self, Format};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, SourceFlags, SshFlags};
use crate::run::{JobOptions, Restarted, resume_embedded};
use crate::service;

/// The arguments of `resume` and `retry`.
#[derive(clap::Args)]
#[command(
    after_help = "Embedded, the flags for hosts and for the cluster default to those that the job was started with."
)]
pub(crate) struct Args {
    /// The job [default: the only one that has not ended]
    job: Option<JobId>,
    /// Leave it to the service
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    ssh: SshFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

pub(crate) async fn pause(job: &JobId, global: &GlobalFlags) -> Result<Status> {
    let info = steer(job, Action::Pause, global).await?;

    print_job(&info, global.output);
    Ok(Status::Success)
}

pub(crate) async fn cancel(job: &JobId, global: &GlobalFlags) -> Result<Status> {
    let info = steer(job, Action::Cancel, global).await?;

    if global.is_embedded()?
        && info.state == JobState::Cancelled
        && let Some(note) = handler_for(&info.kind).cancellation_note()
    {
        display::note(note);
    }
    print_job(&info, global.output);
    Ok(Status::Success)
}

/// Resumes or retries a job, and follows it unless `--detach` is given.
pub(crate) async fn restart(action: Action, args: Args, global: &GlobalFlags) -> Result<Status> {
    let is_embedded = global.is_embedded()?;
    if is_embedded && args.detach {
        return Err(Error::bad_input(
            "--detach needs a service to leave the job to",
        ));
    }

    let has_agent_flags = args.ssh != SshFlags::default() || args.sources != SourceFlags::default();
    let mut options = JobOptions::default();
    options.run.ssh = args.ssh;
    options.sources = args.sources;

    service::with_client_quietly(global, async |client| {
        let info = match &args.job {
            Some(job) => client.job_info(job).await?,
            None => only_unfinished_job(client).await?,
        };
        let handler = handler_for(&info.kind);

        match &info.lane {
            Some(scope) if is_embedded => {
                resume_embedded(client, &info, scope, action, handler, &options, global).await
            }
            Some(_) => Err(Error::bad_input(
                "that is an embedded command's job; run this without --nats, on its machine",
            )),
            None if has_agent_flags => Err(Error::bad_input(
                "a service's job keeps the credentials that it has; for others, run its command \
                 again",
            )),
            None if args.detach => {
                print_job(&client.steer(&info.job, action).await?, global.output);
                Ok(Status::Success)
            }
            None => {
                let restarted = Restarted::request(client, &info.job, action).await?;
                restarted.follow(handler, global.output).await
            }
        }
    })
    .await
}

async fn steer(job: &JobId, action: Action, global: &GlobalFlags) -> Result<JobInfo> {
    service::with_client(global, async |client| Ok(client.steer(job, action).await?)).await
}

/// Returns the job that has not ended, if there is exactly one.
async fn only_unfinished_job(client: &Client) -> Result<JobInfo> {
    let jobs = jobs_to_choose_from(client).await?;
    let unfinished: Vec<_> = jobs.iter().filter(|job| job.ended.is_none()).collect();

    let message = match unfinished[..] {
        [only] => return Ok(only.clone()),
        [] => match jobs.iter().find(|job| job.state != JobState::Succeeded) {
            Some(JobInfo { job, kind, .. }) => format!(
                "every job has ended; `muster retry {job}` runs what did not succeed in the last \
                 {kind} that failed"
            ),
            None => "there is no job to go on with".to_owned(),
        },
        _ => format!(
            "{} jobs are unfinished; name one, as `muster jobs` lists it",
            unfinished.len()
        ),
    };
    Err(Error::bad_input(message))
}

fn print_job(info: &JobInfo, format: Format) {
    match format {
        Format::Table => display::result(&display::headline(info)),
        _ => display::document(format, info),
    }
}
