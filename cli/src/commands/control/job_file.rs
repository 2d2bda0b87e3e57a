//! `muster submit`, `validate` and `schema`: the commands for job files.

use std::path::PathBuf;

use muster_messages::job::Job;

use crate::commands::jobs::handler_for;
use crate::display::{self, Format};
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, RunFlags, SourceFlags};
use crate::input::read_job;
use crate::run::{JobOptions, run_job};

/// The flag that names a job file.
#[derive(clap::Args)]
pub(crate) struct JobFile {
    /// Job file in YAML or JSON, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    file: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct SubmitArgs {
    #[command(flatten)]
    job: JobFile,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

pub(crate) async fn submit(args: SubmitArgs, global: &GlobalFlags) -> Result<Status> {
    let job = read_job(&args.job.file)?;
    let handler = handler_for(&job.job_kind());
    let options = JobOptions {
        run: args.run,
        sources: args.sources,
    };

    run_job(job, handler, &options, global).await
}

pub(crate) fn validate(args: &JobFile, global: &GlobalFlags) -> Result<Status> {
    let job = read_job(&args.file)?;
    let kind = job.job_kind();

    match global.output {
        Format::Table => display::result(&format!(
            "valid: a {kind} job with {}, for cluster {}",
            handler_for(&kind).describe_targets(&job),
            job.cluster()
        )),
        format => display::document(format, &job),
    }
    Ok(Status::Success)
}

pub(crate) fn schema() -> Status {
    display::document(Format::Json, &Job::schema());
    Status::Success
}
