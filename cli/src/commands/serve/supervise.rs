//! `muster supervise`: runs an agent that can be upgraded and renewed over NATS.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use muster_agent::Supervision;
use muster_supervisor::{Directory, Supervisor};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result, Status, with_file};
use crate::flags::GlobalFlags;
use crate::process::interruption;
use crate::state::StateDir;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The word "agent", and then the flags of `muster agent`
    // They are not parsed here, since a later version of the agent may have more.
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    if args.command.first().is_none_or(|word| word != "agent") {
        return Err(Error::bad_input(
            "only an agent can be supervised; run `muster supervise agent`, followed by its flags",
        ));
    }
    let installed = std::env::current_exe()
        .map_err(|error| Error::bad_input(format!("could not find the muster binary: {error}")))?;
    let state = match state_directory_in(&args.command) {
        Some(path) => StateDir::open(Some(path))?,
        None => global.open_state()?,
    };
    let path = state.path().join("supervisor");

    // The agent also gets the flags that come before the word "agent".
    let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if let Some(position) = arguments.iter().position(|word| word == "supervise") {
        arguments.remove(position);
    }

    let stop = CancellationToken::new();
    let interrupted = interruption();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        interrupted.await;
        drop(guard);
    });

    let directory = Directory::open(path.clone()).map_err(with_file(&path))?;
    let supervisor = Supervisor::new(directory, installed, arguments).map_err(with_file(&path))?;
    match supervisor.run(stop).await {
        Ok(status) => Ok(Status::Remote(shell_status(status))),
        Err(error) => Err(Error::unreachable(format!(
            "could not run the agent: {error}"
        ))),
    }
}

/// Returns the value of `--state-dir` among the agent's flags.
fn state_directory_in(words: &[OsString]) -> Option<&Path> {
    let value = words.iter().enumerate().find_map(|(position, word)| {
        match word.as_bytes().strip_prefix(b"--state-dir")? {
            [] => words.get(position + 1).map(OsString::as_os_str),
            [b'=', value @ ..] => Some(OsStr::from_bytes(value)),
            _ => None,
        }
    });
    value.map(Path::new)
}

/// Returns an exit status as a shell reports it.
fn shell_status(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok())
        .unwrap_or(u8::MAX)
}

/// Returns what a supervisor has started this process with, if one has.
pub(super) fn find_supervision(global: &GlobalFlags) -> Result<Option<Supervision>> {
    let Some(installed) = &global.nats.creds else {
        return Ok(None);
    };

    let flags = global.nats.clone();
    let endpoint_for = move |credentials: &Path| {
        let mut flags = flags.clone();
        flags.creds = Some(credentials.to_owned());
        let endpoint = flags
            .endpoint()
            .map_err(|error| error.message().to_owned())?;
        endpoint.ok_or_else(|| "it names no NATS server".to_owned())
    };
    Supervision::find(installed, Box::new(endpoint_for)).map_err(|error| {
        Error::bad_input(format!("could not use the supervisor's directory: {error}"))
    })
}
