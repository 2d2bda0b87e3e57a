//! `muster cancel`, `pause`, `resume` and `retry`.

use muster_messages::api::JobSummary;
use muster_messages::event::{Action, JobState};
use muster_messages::job::Kind;
use muster_messages::value::JobId;

use super::{embedded, follow};
use crate::client::Client;
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, SourceFlags, SshFlags};
use crate::service::Service;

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
    pub(super) ssh: SshFlags,
    #[command(flatten)]
    pub(super) sources: SourceFlags,
}

pub(super) async fn pause(job: &JobId, common: &Common) -> Result<Status> {
    Ok(show(
        &Service::with(common, async |client| {
            client.steer(job, Action::Pause).await
        })
        .await?,
        common,
    ))
}

pub(super) async fn cancel(job: &JobId, common: &Common) -> Result<Status> {
    let summary = Service::with(common, async |client| {
        client.steer(job, Action::Cancel).await
    })
    .await?;
    if common.endpoint()?.is_none()
        && summary.kind == Kind::Join
        && summary.state == JobState::Cancelled
    {
        display::note(
            "if the job's own command has stopped, any bootstrap token of its lasts up to 15 minutes more; `kubeadm token list` shows them",
        );
    }
    Ok(show(&summary, common))
}

fn show(summary: &JobSummary, common: &Common) -> Status {
    match common.output {
        Format::Table => display::result(&display::headline(summary)),
        format => display::document(format, summary),
    }
    Status::Success
}

pub(super) async fn go_on(action: Action, args: &Args, common: &Common) -> Result<Status> {
    let has_flags = args.ssh != SshFlags::default() || args.sources != SourceFlags::default();
    let is_embedded = common.endpoint()?.is_none();
    if is_embedded && args.detach {
        return Err(Error::bad_input(
            "--detach needs a service to leave the job to",
        ));
    }
    Service::quietly(common, async |client| {
        let summary = find(client, args.job.as_ref()).await?;
        match &summary.lane {
            Some(lane) if is_embedded => embedded::take_up(client, (&summary, lane), action, args, common).await,
            Some(_) => {
                Err(Error::bad_input("that is an embedded command's job; run this without --nats, on its machine"))
            }
            None if has_flags => Err(Error::bad_input(
                "a service's job keeps the credentials that it has; for others, run its command again",
            )),
            None if args.detach => Ok(show(&client.steer(&summary.job, action).await?, common)),
            None => steer_and_follow(client, &summary.job, action, async || Ok(()), common).await,
        }
    })
    .await
}

async fn find(client: &Client, named: Option<&JobId>) -> Result<JobSummary> {
    if let Some(job) = named {
        return client.summary(job).await;
    }
    let (open, ended): (Vec<JobSummary>, Vec<_>) = client
        .list("jobs")
        .await?
        .into_iter()
        .partition(|job: &JobSummary| job.ended.is_none());
    Err(Error::bad_input(
        match (
            &open[..],
            ended.iter().find(|job| job.state != JobState::Succeeded),
        ) {
            ([only], _) => return Ok(only.clone()),
            ([], Some(JobSummary { job, kind, .. })) => format!(
                "every job has ended; `muster retry {job}` runs what did not succeed in the last {kind} that failed"
            ),
            ([], None) => "there is no job to go on with".to_owned(),
            _ => format!(
                "{} jobs are unfinished; name one, as `muster jobs` lists it",
                open.len()
            ),
        },
    ))
}

/// A retry has done its part when what it ran has succeeded, even if the job is still paused.
pub(super) async fn steer_and_follow(
    client: &Client,
    job: &JobId,
    action: Action,
    start: impl AsyncFnOnce() -> Result<()>,
    common: &Common,
) -> Result<Status> {
    let failed: Vec<_> = client
        .status(job, None)
        .await?
        .tasks
        .into_iter()
        .filter(|task| task.state.went_wrong())
        .collect();
    let going = client.steer(job, action).await?.job;
    if going != *job {
        display::note(&format!(
            "the job {job} has ended, so what did not succeed runs as the job {going}"
        ));
    }
    start().await?;
    let status = follow::until_it_rests(
        client,
        &going,
        None,
        common,
        &format!("`muster resume {going}` takes it up again"),
    )
    .await?;
    if action != Action::Retry || going != *job || status != Status::Failure || failed.is_empty() {
        return Ok(status);
    }
    let now = client.status(job, None).await?;
    let is_mended = now.summary.paused.is_some()
        && failed
            .iter()
            .all(|task| now.tasks[task.index].state.went_well());
    Ok(if is_mended { Status::Success } else { status })
}
