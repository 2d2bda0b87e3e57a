//! Commands that ask the service one question.

use jiff::Timestamp;
use muster_messages::api::{AgentStatus, JobSummary};
use muster_messages::refusal::Refusal;
use muster_messages::task::Role;
use muster_messages::value::JobId;

use crate::display::{self, elapsed};
use crate::error::{Result, Status};
use crate::flags::Common;
use crate::service::Service;

pub(super) async fn jobs(common: &Common) -> Result<Status> {
    let mut jobs: Vec<JobSummary> =
        Service::with(common, async |client| client.list("jobs").await).await?;
    jobs.retain(|job| {
        common
            .place
            .clusters
            .first()
            .is_none_or(|cluster| job.cluster == *cluster)
    });
    jobs.retain(|job| {
        common
            .place
            .managed()
            .is_none_or(|managed| job.managed == Some(managed))
    });
    display::list(
        common.output,
        &jobs,
        ["JOB", "KIND", "CLUSTER", "STATE", "AGE", "TARGETS"],
        |job| {
            let age = elapsed(job.created, Timestamp::now());
            [
                job.job.to_string(),
                job.kind.to_string(),
                display::place(&job.cluster, job.managed.as_ref()),
                job.state.to_string(),
                age,
                display::tally(&job.counts),
            ]
        },
    );
    Ok(Status::Success)
}

pub(super) async fn job(job: &JobId, common: &Common) -> Result<Status> {
    display::job(
        common.output,
        &Service::with(common, async |client| client.status(job, None).await).await?,
    );
    Ok(Status::Success)
}

pub(super) async fn agents(common: &Common) -> Result<Status> {
    let agents: Vec<AgentStatus> = Service::with(common, async |client| {
        // An embedded coordinator has only just asked who is there.
        if common.endpoint()?.is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        }
        client.list("agents").await
    })
    .await?;
    display::list(
        common.output,
        &agents,
        ["AGENT", "ROLE", "NAME", "STATE", "SEEN", "TASKS", "VERSION"],
        |agent| {
            let (role, name) = match &agent.role {
                Role::Cluster(name) => ("cluster", name.to_string()),
                Role::Site(name) => ("site", name.to_string()),
                other => ("other", other.to_string()),
            };
            let state = match (agent.online, agent.embedded) {
                (false, _) => "offline",
                (true, false) => "online",
                (true, true) => "embedded",
            };
            let seen = format!("{} ago", elapsed(agent.last_seen, Timestamp::now()));
            [
                agent.agent.clone(),
                role.into(),
                name,
                state.into(),
                seen,
                agent.tasks.to_string(),
                agent.version.clone(),
            ]
        },
    );
    Ok(Status::Success)
}

pub(super) async fn refused(common: &Common) -> Result<Status> {
    let refusals: Vec<Refusal> =
        Service::with(common, async |client| client.list("refused").await).await?;
    display::list(
        common.output,
        &refusals,
        ["AGE", "AGENT", "SUBJECT", "BYTES", "REASON"],
        |refusal| {
            let Refusal {
                at,
                agent,
                subject,
                size,
                reason,
                ..
            } = refusal.clone();
            [
                elapsed(at, Timestamp::now()),
                agent,
                subject,
                size.to_string(),
                reason,
            ]
        },
    );
    Ok(Status::Success)
}
