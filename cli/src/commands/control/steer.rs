//! `muster pause`, `cancel`, `resume` and `retry`.

use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::event::{Action, JobState, TaskState};

use crate::commands::jobs::handler_for;
use crate::display::{self, Format};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, SourceFlags, SshFlags};
use crate::run::{
    JobName, JobOptions, Restarted, describe_candidates, jobs_of_cluster, resume_embedded,
};
use crate::service;

/// The arguments of `resume` and `retry`.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Job ID, a unique prefix of it, or "latest" [default: the only unfinished job]
    job: Option<JobName>,
    /// Return at once, and let the service run the job
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    ssh: SshFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

pub(crate) async fn pause(job: &JobName, global: &GlobalFlags) -> Result<Status> {
    let info = steer(job, Action::Pause, global).await?;

    print_job(&info, global.output);
    Ok(Status::Success)
}

pub(crate) async fn cancel(job: &JobName, global: &GlobalFlags) -> Result<Status> {
    let info = steer(job, Action::Cancel, global).await?;

    if global.is_embedded()?
        && info.state == JobState::Cancelled
        && let Some(note) = handler_for(&info.kind).cancellation_note()
    {
        display::advice(note);
    }
    if info.counts.contains_key(&TaskState::Running) {
        display::advice(&format!(
            "the nodes that are being changed finish first; follow them with `muster watch {}`",
            info.job
        ));
    }
    print_job(&info, global.output);
    Ok(Status::Success)
}

/// Resumes or retries a job, and follows it unless `--detach` is given.
pub(crate) async fn restart(action: Action, args: Args, global: &GlobalFlags) -> Result<Status> {
    let is_embedded = global.is_embedded()?;
    if is_embedded && args.detach {
        return Err(service::detach_needs_service());
    }
    service::announce_mode(global)?;

    let has_agent_flags = args.ssh != SshFlags::default() || args.sources != SourceFlags::default();
    let mut options = JobOptions::default();
    options.run.ssh = args.ssh;
    options.sources = args.sources;

    service::with_client_quietly(global, async |client| {
        let info = match &args.job {
            Some(name) => {
                let job = name.resolve_for_change(client, &global.cluster).await?;
                client.job_info(&job).await?
            }
            None => only_unfinished_job(client, global).await?,
        };
        let handler = handler_for(&info.kind);

        match &info.lane {
            Some(scope) if is_embedded => {
                resume_embedded(client, &info, scope, action, handler, &options, global).await
            }
            Some(_) => Err(Error::bad_input(
                "that job was started in embedded mode; run this command on the same machine, \
                 with --use-context embedded",
            )),
            None if has_agent_flags => Err(Error::bad_input(
                "SSH and download flags can't be changed for a job on a service; remove them, or \
                 run the original command again with the new flags",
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

async fn steer(job: &JobName, action: Action, global: &GlobalFlags) -> Result<JobInfo> {
    service::with_client(global, async |client| {
        let id = job.resolve_for_change(client, &global.cluster).await?;
        Ok(client.steer(&id, action).await?)
    })
    .await
}

/// Returns the job that has not ended, if there is exactly one.
async fn only_unfinished_job(client: &Client, global: &GlobalFlags) -> Result<JobInfo> {
    let jobs = jobs_of_cluster(client, &global.cluster).await?;
    let (unfinished, ended): (Vec<_>, Vec<_>) =
        jobs.into_iter().partition(|job| job.ended.is_none());

    let message = match &unfinished[..] {
        [only] => return Ok(only.clone()),
        [] => match ended.iter().find(|job| job.state != JobState::Succeeded) {
            Some(JobInfo { job, kind, .. }) => format!(
                "every job has ended; to retry the last {kind} job that did not succeed, run \
                 `muster retry {job}`"
            ),
            None => "there is no unfinished job".to_owned(),
        },
        several => format!(
            "{} jobs are unfinished: {}; pass the ID of one",
            several.len(),
            describe_candidates(several)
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
