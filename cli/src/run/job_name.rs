//! Finds the job that the user means: by its ID, by a prefix of the ID, or as the latest.

use std::str::FromStr;

use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::failure::Code;
use muster_messages::value::{Invalid, JobId};

use crate::display;
use crate::error::{Error, Result};
use crate::flags::ClusterFlags;

/// The length of the IDs that a coordinator assigns. Text of this length is not a prefix.
const ID_LENGTH: usize = 16;
/// How many jobs an error lists before it says "and N more".
const CANDIDATES_NAMED: usize = 10;

/// A job, as the user names it on the command line.
#[derive(Clone, Default)]
pub(crate) enum JobName {
    #[default]
    Latest,
    /// An ID, or its first characters.
    Prefix(JobId),
}

impl FromStr for JobName {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        match text {
            "latest" => Ok(Self::Latest),
            prefix => prefix.parse().map(Self::Prefix),
        }
    }
}

impl JobName {
    /// Returns the job's full ID. The latest job is that of the selected cluster, if there is one.
    pub(crate) async fn resolve(&self, client: &Client, cluster: &ClusterFlags) -> Result<JobId> {
        match self {
            Self::Prefix(id) if id.len() >= ID_LENGTH => Ok(id.clone()),
            Self::Prefix(prefix) => Ok(find_by_prefix(client, prefix).await?.job),
            Self::Latest => Ok(find_latest(client, cluster).await?.job),
        }
    }

    /// Does the same as [`Self::resolve`], for a command that changes the job.
    ///
    /// Only a full ID can name a job of another cluster, and `latest` must be the user's own job.
    /// Otherwise a typing error, or a colleague's newer job, would change the wrong one.
    pub(crate) async fn resolve_for_change(
        &self,
        client: &Client,
        cluster: &ClusterFlags,
    ) -> Result<JobId> {
        match self {
            Self::Prefix(id) if id.len() >= ID_LENGTH => Ok(id.clone()),
            Self::Prefix(prefix) => {
                let job = find_by_prefix(client, prefix).await?;
                if job.job != *prefix && !cluster.selects(&job.cluster, job.managed.as_ref()) {
                    let label = display::cluster_label(&job.cluster, job.managed.as_ref());
                    return Err(needs_full_id(
                        &job,
                        &format!("is for another cluster, {label}"),
                    ));
                }
                Ok(job.job)
            }
            Self::Latest => {
                let job = find_latest(client, cluster).await?;
                if job.by.as_deref() != Some(client.author()) {
                    let author = job.by.as_deref().unwrap_or("someone else");
                    let reason = format!("is the latest, but {author} submitted it");
                    return Err(needs_full_id(&job, &reason));
                }
                Ok(job.job)
            }
        }
    }
}

fn needs_full_id(job: &JobInfo, reason: &str) -> Error {
    Error::bad_input(format!(
        "the {} job {} {reason}; if you mean that job, pass its full ID",
        job.kind, job.job
    ))
}

async fn find_latest(client: &Client, cluster: &ClusterFlags) -> Result<JobInfo> {
    let jobs = jobs_of_cluster(client, cluster).await?;

    jobs.into_iter().next().ok_or_else(|| {
        Error::bad_input(match cluster.name() {
            Some(name) => format!("there are no jobs for cluster {name}"),
            None => "there are no jobs yet".to_owned(),
        })
    })
}

/// Returns the selected cluster's jobs, newest first, for a command that has to choose one.
pub(crate) async fn jobs_of_cluster(
    client: &Client,
    cluster: &ClusterFlags,
) -> Result<Vec<JobInfo>> {
    let mut jobs = all_jobs(client).await?;
    jobs.retain(|job| cluster.selects(&job.cluster, job.managed.as_ref()));
    Ok(jobs)
}

/// Returns all jobs. It fails if one can't be read, since that may be the one to choose.
async fn all_jobs(client: &Client) -> Result<Vec<JobInfo>> {
    let jobs = client.jobs().await?.complete();
    jobs.map_err(|error| Error::bad_input(format!("{error}; pass the job's full ID")))
}

async fn find_by_prefix(client: &Client, prefix: &JobId) -> Result<JobInfo> {
    let not_found = match client.job_info(prefix).await {
        Ok(job) => return Ok(job),
        Err(error) if error.code() == Code::REQUEST_NOT_FOUND => error,
        Err(error) => return Err(error.into()),
    };

    let mut jobs = all_jobs(client).await?;
    jobs.retain(|job| job.job.starts_with(&**prefix));
    match &jobs[..] {
        [] => Err(not_found.into()),
        [only] => Ok(only.clone()),
        several => Err(Error::bad_input(format!(
            "{} jobs start with {prefix}: {}; type more of the ID",
            several.len(),
            describe_candidates(several)
        ))),
    }
}

/// Lists jobs with enough detail for the user to choose one.
pub(crate) fn describe_candidates(jobs: &[JobInfo]) -> String {
    let describe = |job: &JobInfo| {
        let age = display::age(job.created);
        format!("{} ({}, {}, {age} ago)", job.job, job.kind, job.state)
    };
    display::first_few(jobs.iter().map(describe), CANDIDATES_NAMED)
}
