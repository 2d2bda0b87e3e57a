//! `muster jobs`: lists the jobs, or shows one.

use muster_messages::value::JobId;

use crate::commands::jobs::handler_for;
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::run::Follower;
use crate::{display, service};

pub(crate) async fn all_jobs(global: &GlobalFlags) -> Result<Status> {
    let mut jobs = service::with_client(global, async |client| Ok(client.jobs().await?)).await?;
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
        let handler = handler_for(&detail.summary.kind);
        Ok(Follower::new(client, handler, global.output).view(detail))
    })
    .await?;

    display::job(global.output, &view);
    Ok(Status::Success)
}
