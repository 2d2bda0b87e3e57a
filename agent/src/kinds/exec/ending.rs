//! What an `Exec` task reports. Events carry it, so it never quotes the command or its output.

use muster_messages::failure::{Code, Failure};
use muster_messages::job::ExecCommand;
use muster_messages::value::JobId;

use crate::host::Exit;
use crate::runtime::{Abort, Outcome};

/// Returns the result of a command that has ended. `refusal` is why its output is incomplete.
pub(super) fn of_exit(
    exit: Exit,
    refusal: Option<Failure>,
    is_script: bool,
    job: &JobId,
) -> Result<Outcome, Abort> {
    let message = format!("the command exited with status {}", exit.status);

    let failure = if let Some(refusal) = refusal {
        let message = format!(
            "{message}, but its output was not stored: {}",
            refusal.message
        );
        Failure::new(refusal.code, message, refusal.fix)
    } else if exit.is_timed_out {
        Failure::new(
            Code::EXEC_TIMED_OUT,
            "the command reached its time limit, and was stopped",
            "run it again with a longer --command-timeout or --timeout",
        )
    } else if ExecCommand::NOT_STARTED.contains(&exit.status) {
        let fix = if is_script {
            "check that the host has the program in the script's #! line, and those that the \
             script runs"
        } else {
            "check that the host has the program; no shell reads the command, so for pipes, \
             variables and built-in commands, use `sh -c 'COMMAND'`"
        };
        Failure::new(Code::EXEC_FAILED, message, fix)
    } else if exit.status != 0 {
        let fix = format!("read its output with `muster watch {job}`");
        Failure::new(Code::EXEC_FAILED, message, fix)
    } else {
        let output = None;
        return Ok(Outcome::Done { message, output });
    };
    Err(failure.into())
}

/// Returns the failure for a command that may have run, but whose result is lost because of `cause`.
pub(super) fn unknown(cause: &str, job: &JobId) -> Failure {
    Failure::new(
        Code::EXEC_UNKNOWN,
        format!("the command's result is unknown: {cause}"),
        format!("check on the host whether it has run; `muster retry {job}` runs it again"),
    )
}

pub(super) fn missing_tool(tool: &str) -> Failure {
    Failure::new(
        Code::HOST_TOOL_MISSING,
        format!("the command was not started, because the host lacks {tool}"),
        "install util-linux and coreutils on the host",
    )
}

pub(super) fn missing_interpreter() -> Failure {
    Failure::new(
        Code::HOST_TOOL_MISSING,
        "the script was not started, because the host lacks its interpreter",
        "correct the script's #! line, or install the program that it names",
    )
}

pub(super) fn unwritable() -> Failure {
    Failure::new(
        Code::HOST_DISK,
        "the command was not started, because /run on the host is full or read-only",
        "make room in /run, or reboot the host",
    )
}

pub(super) fn stayed_busy() -> Failure {
    Failure::new(
        Code::TASK_EXPIRED,
        "the command was not started, because another one had the host's lock until the job's \
         time was up",
        "run it again later, or pass --no-lock",
    )
}

pub(super) fn unreadable_command() -> Failure {
    Failure::new(
        Code::TRANSFER_LOST,
        "the command can't be decrypted, because the coordinator's key has changed",
        "start all coordinators with the same credentials, and submit the job again",
    )
}
