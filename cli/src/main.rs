//! `muster`: the command line, and the services behind it.
//!
//! Each module imports only from those below it in this table.
//!
//! | Module | Purpose |
//! |---|---|
//! | [`commands`] | One file per command |
//! | [`help`] | The layout of the help, and its examples |
//! | [`run`] | Submits a job of any kind and follows it, on a service or embedded |
//! | [`service`] | Connects to the selected service, or starts an embedded one |
//! | [`flags`] | Flags that several commands share, and the contexts that save them |
//! | [`selection`] | Decides which nodes the selectors match |
//! | [`input`], [`prompt`], [`state`], [`process`] | Files, questions, and the local machine |
//! | [`error`] | Errors and exit statuses |
//! | [`display`] | Everything that is printed |
//! | [`drift`] | Compares an inventory with a cluster, as pure functions |
//! | [`host_matching`] | Finds the node that each host of an inventory stands for |

mod commands;
mod display;
mod drift;
mod error;
mod flags;
mod help;
mod host_matching;
mod input;
#[cfg(test)]
mod manual;
mod process;
mod prompt;
mod run;
mod selection;
mod service;
mod state;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;

/// Muster joins machines to Kubernetes clusters and monitors them.
#[derive(Parser)]
#[command(name = "muster", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalFlags,
}

/// The stack of each thread. An unoptimized build needs more than tokio's 2 MiB and the main
/// thread's 8 MiB, since it copies nested futures. Pages that are never touched cost no memory.
const STACK_BYTES: usize = 32 << 20;

fn main() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;

    let command = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || runtime.block_on(run()))?;
    command
        .join()
        .map_err(|panic| std::panic::resume_unwind(panic))
}

async fn run() {
    let detail = help::Detail::of(std::env::args_os());
    let matches = help::lay_out(Cli::command(), detail)
        .try_get_matches()
        .unwrap_or_else(|error| exit_with_usage(&error));
    let Cli { command, global } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // It fails only if a provider is installed already.
    let _ = process::tls_provider().install_default();
    process::raise_open_file_limit();
    display::start_logging(command.is_service(), global.log_format);

    let format = global.output;
    let mut status = match run_command(command, global, &matches).await {
        Ok(status) => status,
        Err(error) => error.report(format),
    };
    if let Some(error) = display::write_error() {
        display::note(&format!("error: could not write the output: {error}"));
        if matches!(status, Status::Success | Status::Interrupted) {
            status = Status::Failure;
        }
    }

    // Returning would make the runtime wait for any DNS lookup that is still blocked.
    std::process::exit(status.code().into())
}

/// Prints clap's error or help, with a tip if a command's flags may have been taken for Muster's.
fn exit_with_usage(error: &clap::Error) -> ! {
    let _ = error.print();

    let partial = Cli::command().ignore_errors(true).try_get_matches();
    let is_exec = partial.is_ok_and(|matches| matches.subcommand_name() == Some("exec"));
    let has_command = std::env::args_os().any(|word| word == "--" || word == "--script");
    if error.use_stderr() && is_exec && !has_command {
        display::note("tip: put the command after --, as in `muster exec till-1 -- ls -l`");
    }
    std::process::exit(error.exit_code())
}

async fn run_command(
    command: Command,
    mut global: GlobalFlags,
    matches: &ArgMatches,
) -> Result<Status> {
    global.apply_defaults(command.defaults(), matches)?;
    global.to_carried(matches).install();

    let result = command.run(&global).await;
    result.map_err(|error| error.mention_scope(global.nats.limited_user()))
}
