//! The flags that select jobs in `muster jobs`.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::event::JobState;
use muster_messages::failure::Code;
use muster_messages::job::JobKind;

use crate::display::OrWarn;
use crate::error::Result;
use crate::flags::parse_past_time;

/// How many jobs `--node` reads at once.
const CONCURRENT_READS: usize = 8;

/// The flags that select jobs. A job must match all that are given.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct JobFilter {
    /// Only jobs in these states: running, paused, succeeded, failed, canceled
    #[arg(long, value_name = "STATE,...", value_delimiter = ',', value_parser = parse_state)]
    state: Vec<JobState>,
    /// Only jobs of these kinds, such as join,leave
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    kind: Vec<JobKind>,
    /// Only jobs that have a target or a Node with this name
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only jobs submitted by this author, as the AUTHOR column has it. For USER@HOST, USER is enough
    #[arg(long, value_name = "NAME")]
    author: Option<String>,
    /// Only jobs submitted since this time: 2h (ago), 2027-01-31 or 2027-01-31T22:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_past_time)]
    since: Option<Timestamp>,
    /// Only jobs submitted before this time, written as for --since
    #[arg(long, value_name = "TIME", value_parser = parse_past_time)]
    until: Option<Timestamp>,
    /// List the jobs of all clusters, even if you have a default cluster
    #[arg(short = 'A', long)]
    pub(super) all_clusters: bool,
}

impl JobFilter {
    /// Returns the jobs that match, in the same order.
    pub(super) async fn apply(
        &self,
        mut jobs: Vec<JobInfo>,
        client: &Client,
    ) -> Result<Vec<JobInfo>> {
        jobs.retain(|job| self.matches_summary(job));
        let Some(node) = &self.node else {
            return Ok(jobs);
        };

        let matching: Vec<Option<JobInfo>> = stream::iter(jobs)
            .map(async |job| -> Result<_> {
                Ok(includes(client, &job, node).await?.then_some(job))
            })
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;
        Ok(matching.into_iter().flatten().collect())
    }

    fn matches_summary(&self, job: &JobInfo) -> bool {
        let author = job.by.as_deref().unwrap_or_default();
        let user = author.rsplit_once('@').map_or(author, |(user, _)| user);

        (self.state.is_empty() || self.state.contains(&job.state))
            && (self.kind.is_empty() || self.kind.contains(&job.kind))
            && (self.author.as_deref()).is_none_or(|wanted| wanted == author || wanted == user)
            && self.since.is_none_or(|since| job.created >= since)
            && self.until.is_none_or(|until| job.created < until)
    }
}

/// Whether one of the job's tasks is for this node. A summary does not say, so it reads the tasks.
async fn includes(client: &Client, job: &JobInfo, node: &str) -> Result<bool> {
    let tasks = match client.job_detail(&job.job, None).await {
        Ok(detail) => detail.or_warn().tasks,
        // The job has expired since it was listed.
        Err(error) if error.code() == Code::REQUEST_NOT_FOUND => return Ok(false),
        Err(error) => return Err(error.into()),
    };

    let is_node = |name: &str| name.eq_ignore_ascii_case(node);
    Ok(tasks
        .iter()
        .any(|task| is_node(&task.target) || task.node.as_deref().is_some_and(is_node)))
}

fn parse_state(text: &str) -> std::result::Result<JobState, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "running" => Ok(JobState::Running),
        "paused" => Ok(JobState::Paused),
        "succeeded" => Ok(JobState::Succeeded),
        "failed" => Ok(JobState::Failed),
        "canceled" | "cancelled" => Ok(JobState::Cancelled),
        _ => Err("use running, paused, succeeded, failed or canceled"),
    }
}
