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
            display::result(&format!(
                "valid: a {} job with {targets}, for cluster {}",
                job.kind(),
                job.cluster()
            ));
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
    clap_complete::generate(shell, &mut documented(), "muster", &mut script);
    display::result(&String::from_utf8_lossy(&script));
    Status::Success
}

pub(super) fn manual(folder: &Path) -> Result<Status> {
    let mut cli = documented().disable_help_subcommand(true);
    cli.build();
    for command in cli.get_subcommands().chain([&cli]) {
        let page = clap_mangen::Man::new(command.clone())
            .source(concat!("muster ", env!("CARGO_PKG_VERSION")));
        page.generate_to(folder).map_err(with_file(folder))?;
    }
    Ok(Status::Success)
}

/// clap's generators list hidden commands, and leave out the help that `-h` leaves out.
fn documented() -> clap::Command {
    let cli = crate::Cli::command();
    clap::Command::new("muster")
        .version(env!("CARGO_PKG_VERSION"))
        .about(cli.get_about().cloned().unwrap_or_default())
        .after_help(crate::error::EXIT_STATUSES)
        .args(
            cli.get_arguments()
                .map(|flag| flag.clone().hide_short_help(false)),
        )
        .subcommands(
            cli.get_subcommands()
                .filter(|command| !command.is_hide_set())
                .cloned(),
        )
}
