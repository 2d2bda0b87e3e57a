//! Commands that need no service.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use muster_messages::job::Job;

use crate::display;
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{Common, Format};
use crate::input::read_bytes;

#[derive(clap::Args)]
pub(crate) struct JobFile {
    /// The job, in YAML or JSON; - reads standard input
    #[arg(short, long, value_name = "JOB")]
    file: PathBuf,
}

impl JobFile {
    pub(super) fn read(&self) -> Result<Job> {
        read_job(&self.file)
    }
}

pub(super) fn read_job(file: &Path) -> Result<Job> {
    Job::parse(&read_bytes(file)?).map_err(|problems| Error::in_file(file, problems))
}

pub(super) fn validate(file: &JobFile, common: &Common) -> Result<Status> {
    let job = file.read()?;
    match common.output {
        Format::Table => {
            let targets = match &job {
                Job::Logs(logs) if logs.hosts.is_empty() => "all of a workload cluster".to_owned(),
                Job::Logs(logs) => display::count(logs.hosts.len(), "host"),
                _ => display::count(job.targets().len(), "target"),
            };
            display::result(&format!("valid: a {} job with {targets}, for cluster {}", job.kind(), job.cluster()));
        }
        format => display::document(format, &job),
    }
    Ok(Status::Success)
}

pub(super) fn schema() -> Status {
    display::json(&Job::schema());
    Status::Success
}

pub(super) fn completions(shell: clap_complete::Shell) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "muster", &mut script);
    display::result(&String::from_utf8_lossy(&script));
    Status::Success
}

pub(super) fn manual(folder: &Path) -> Result<Status> {
    clap_mangen::generate_to(crate::Cli::command(), folder).map(|()| Status::Success).map_err(with_file(folder))
}
