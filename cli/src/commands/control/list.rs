//! `muster jobs`: lists the jobs, or shows one.

use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::value::JobId;

use crate::commands::jobs::handler_for;
use crate::display::{self, OrWarn};
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::run::Follower;
use crate::service;

pub(crate) async fn all_jobs(global: &GlobalFlags) -> Result<Status> {
    let mut jobs =
        service::with_client(global, async |client| Ok(client.jobs().await?.or_warn())).await?;
    jobs.retain(|job| global.cluster.selects(&job.cluster, job.managed.as_ref()));

    let header = ["JOB", "KIND", "CLUSTER", "STATE", "AGE", "TARGETS"];
    display::list(global.output, &jobs, header, |job| {
        [
            job.job.to_string(),
            job.kind.to_string(),
            display::cluster_label(&job.cluster, job.managed.as_ref()),
            job.state.to_string(),
            display::age(job.created),
            display::tally(&job.counts),
        ]
    });
    Ok(Status::Success)
}

pub(crate) async fn one_job(job: &JobId, global: &GlobalFlags) -> Result<Status> {
    let view = service::with_client(global, async |client| {
        let detail = client.job_detail(job, None).await?;
        let handler = handler_for(&detail.value.summary.kind);
        Ok(Follower::new(client, handler, global.output)
            .view(detail)
            .await)
    })
    .await?;

    display::job(global.output, &view);
    Ok(Status::Success)
}

/// Returns all jobs, newest first, for a command that chooses one because none is named.
///
/// It fails if a job can't be read, since that may be the one to choose.
pub(super) async fn jobs_to_choose_from(client: &Client) -> Result<Vec<JobInfo>> {
    let jobs = client.jobs().await?.complete();
    jobs.map_err(|error| {
        Error::bad_input(format!("{error}; name the job, as `muster jobs` lists it"))
    })
}
