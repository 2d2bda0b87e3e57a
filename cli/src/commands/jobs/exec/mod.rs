//! `muster exec`: runs a command on hosts.

mod lines;
mod results;
mod select;
mod show;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use muster_messages::api::JobInfo;
use muster_messages::document::decode_unicode;
use muster_messages::job::{Exec, Job};
use muster_messages::value::{CredentialName, Period, Size};

use self::show::ExecDisplay;
use crate::display::{self, Format, JobLayout};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, RunFlags, SelectionFlags};
use crate::input::read_bytes;
use crate::run::{JobHandler, OutputDisplay, run_job};
use crate::{prompt, service};

/// How many hosts the question names. A dry run lists them all.
const NAMES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes by name, or hosts by address
    #[arg(value_name = "NAME|[NAME=][USER@]HOST[:PORT]")]
    targets: Vec<String>,
    /// Program and its arguments, which no shell reads. With --script, the script's arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// Run this script, or - for standard input. Its #! line names the interpreter [default: sh]
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Run on every node of the cluster, except the control plane
    #[arg(long, conflicts_with_all = ["targets", "site", "selector", "inventory"])]
    all: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Stop the command on a host after this time [default: at the job's --timeout]
    #[arg(long, value_name = "TIME")]
    command_timeout: Option<Period>,
    /// Keep this much of each host's stdout, and as much of its stderr, up to 16MiB [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_max_output)]
    max_output: Option<Size>,
    /// Print each line as it arrives, after its host's name, instead of grouping equal results
    #[arg(long)]
    no_group: bool,
    /// Do not wait for other jobs that are working on a host
    #[arg(long)]
    no_lock: bool,
    /// Name of an SSH credential in the agent's --ssh-credentials file [default: the one that joined the host]
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut exec = Exec::default();
    match &args.script {
        Some(path) => exec.set_script(&read_script(path)?),
        None if args.command.is_empty() => {
            return Err(Error::bad_input(
                "there is no command; put it after --, as in `muster exec till-1 -- uptime`, or \
                 pass --script",
            ));
        }
        None => {}
    }
    exec.command = args.command;
    exec.defaults.credential = args.credential;
    exec.settings.command_timeout = args.command_timeout;
    exec.settings.max_output = args.max_output;
    exec.settings.no_lock = args.no_lock;

    if args.targets.is_empty() && args.selection.is_empty() && !args.all {
        return Err(Error::bad_input(
            "no host is selected; pass their names, --site, --selector, --inventory or --all",
        ));
    }
    let select_and_run = async {
        (exec.nodes, exec.hosts) = select::targets(&args.targets, &args.selection, global).await?;
        let job = Job::Exec(exec);
        warn_of_unread_input();

        let must_ask = args.targets.is_empty() && !args.yes && !args.run.dry_run;
        if must_ask && confirm(&job) == Some(false) {
            display::note("nothing was run");
            return Ok(Status::Failure);
        }

        let handler = Handler {
            groups_hosts: !args.no_group,
        };
        run_job(job, &handler, &args.run.into(), global).await
    };
    service::sharing_broker(global, Box::pin(select_and_run)).await
}

/// Reads `--max-output`. The job's own check refuses a size that is too large.
fn parse_max_output(text: &str) -> std::result::Result<Size, &'static str> {
    text.parse()
        .map_err(|_| "expected a size from 1KiB to 16MiB, such as 4MiB")
}

/// Warns if data waits on standard input. An empty pipe, as CI systems leave, gives no warning.
fn warn_of_unread_input() {
    let stdin = io::stdin();
    if !stdin.is_terminal() && rustix::io::ioctl_fionread(&stdin).is_ok_and(|bytes| bytes > 0) {
        display::note(
            "warning: the command does not get this standard input; to pass data to a host, use \
             `muster ssh`, or put the data in a --script",
        );
    }
}

fn read_script(path: &Path) -> Result<String> {
    match decode_unicode(&read_bytes(path)?) {
        Ok(text) => Ok(text.into_owned()),
        Err(problem) => Err(Error::unusable_file(path, problem)),
    }
}

/// Shows which hosts the selectors have matched, and asks. Returns `None` without a terminal.
fn confirm(job: &Job) -> Option<bool> {
    let targets = job.targets();
    let hosts = display::count(targets.len(), "host");
    let names = display::first_few(targets.iter().map(|target| &target.title), NAMES_SHOWN);
    prompt::confirm_on_any_terminal(&format!("Run the command as root on {hosts}: {names}?"))
}

pub(super) struct Handler {
    groups_hosts: bool,
}

impl Handler {
    /// The handler for commands that have no `--no-group`.
    pub(super) const GROUPING: Self = Self { groups_hosts: true };
}

impl JobHandler for Handler {
    fn layout(&self) -> JobLayout {
        JobLayout {
            shows_only_delays: true,
            ..JobLayout::default()
        }
    }

    fn output_display(&self, job: &JobInfo, format: Format) -> Option<Box<dyn OutputDisplay>> {
        if job.dry_run {
            return None;
        }
        Some(Box::new(ExecDisplay::new(job, format, self.groups_hosts)))
    }

    fn interruption_note(&self) -> Option<&'static str> {
        Some("a command that has started keeps running on its host")
    }

    fn cancellation_note(&self) -> Option<&'static str> {
        Some(
            "note: a command that was interrupted keeps running on its host until its time limit; \
             to stop it, run `muster exec HOST --no-lock -- pkill PROGRAM`",
        )
    }
}
