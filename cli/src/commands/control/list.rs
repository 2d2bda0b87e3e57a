//! `muster jobs`: lists the jobs, or shows one job's targets or settings.

use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::event::JobState;
use muster_messages::value::JobId;

use super::filter::JobFilter;
use crate::commands::jobs::handler_for;
use crate::display::{self, Format, OrWarn, or_dash};
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::run::{Follower, JobName};
use crate::service;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this job's targets: its ID, a unique prefix of the ID, or "latest"
    #[arg(conflicts_with = "JobFilter")]
    job: Option<JobName>,
    /// Print the job as a job file, without its secrets. Without JOB, print the latest job
    #[arg(long, conflicts_with = "JobFilter")]
    settings: bool,
    #[command(flatten)]
    filter: JobFilter,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    service::with_client(global, async |client| {
        if args.job.is_none() && !args.settings {
            return list(client, &args.filter, global).await;
        }

        let name = args.job.unwrap_or_default();
        let job = name.resolve(client, &global.cluster).await?;
        if args.settings {
            print_settings(client, &job, global.output).await
        } else {
            print_targets(client, &job, global.output).await
        }
    })
    .await?;
    Ok(Status::Success)
}

async fn list(client: &Client, filter: &JobFilter, global: &GlobalFlags) -> Result<()> {
    let mut jobs = client.jobs().await?.or_warn();
    let cluster = global.cluster.for_list(filter.all_clusters);
    jobs.retain(|job| cluster.selects(&job.cluster, job.managed.as_ref()));
    let jobs = filter.apply(jobs, client).await?;

    let header = [
        "JOB", "KIND", "CLUSTER", "STATE", "AUTHOR", "AGE", "TARGETS",
    ];
    display::list(global.output, &jobs, header, |job| {
        [
            job.job.to_string(),
            job.kind.to_string(),
            display::cluster_label(&job.cluster, job.managed.as_ref()),
            state_label(job),
            or_dash(display::author_label(job)),
            display::age(job.created),
            display::tally(&job.counts),
        ]
    });
    Ok(())
}

/// Returns the job's state, worded so that nobody takes a dry run for a change.
fn state_label(job: &JobInfo) -> String {
    match job.state {
        JobState::Succeeded if job.dry_run => "passed (dry run)".to_owned(),
        state if job.dry_run => format!("{state} (dry run)"),
        state => state.to_string(),
    }
}

async fn print_targets(client: &Client, job: &JobId, format: Format) -> Result<()> {
    let detail = client.job_detail(job, None).await?;
    let handler = handler_for(&detail.value.summary.kind);

    let view = Follower::new(client, handler, format).view(detail).await;
    display::job(format, &view);
    Ok(())
}

async fn print_settings(client: &Client, job: &JobId, format: Format) -> Result<()> {
    let settings = client.job_settings(job).await?;
    let omitted = (!settings.omitted.is_empty()).then(|| {
        let fields = display::printable(&settings.omitted.join(", "));
        format!("Left out, because they may be secret: {fields}")
    });

    if format != Format::Table {
        if let Some(line) = &omitted {
            display::note(line);
        }
        display::document(format, &settings.job);
        return Ok(());
    }

    let yaml = serde_saphyr::to_string(&settings.job).map_err(|error| {
        Error::bad_input(format!(
            "could not write the job as YAML: {error}; add -o json"
        ))
    })?;
    if let Some(line) = &omitted {
        display::result(&format!("# {line}"));
    }
    display::result(yaml.trim_end());
    Ok(())
}
