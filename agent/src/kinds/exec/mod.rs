//! The `Exec` job: runs a user's command on one host, at most once.
//!
//! The coordinator stores the step `run` before the command starts. Any attempt that is claimed
//! after that only collects the result from the host, or reports that it is unknown.

mod connect;
mod ending;
mod filter;
mod output;

use std::sync::Arc;
use std::time::Duration;

use muster_bus::SealingKey;
use muster_messages::event::Step;
use muster_messages::exec::ExecAccess;
use muster_messages::failure::Failure;
use muster_messages::job::{ExecCommand, ExecOrder};
use muster_messages::value::{JobId, Period};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, timeout_at};

use self::output::Output;
use crate::host::{Exit, Follower, IdleShell, Remote, Update, UserCommand};
use crate::roles::site::{RemoteAccess, Site};
use crate::runtime::{Abort, Claim, Outcome};

const RUNNING: &str = "running the command";

/// How long past the deadline the host has to stop the command and report it. The coordinator
/// waits 15 seconds.
const STOP_GRACE: Duration = Duration::from_secs(10);

/// Runs the command, or collects its result.
pub(crate) async fn run(site: &Site, claim: &Claim, order: &ExecOrder) -> Result<Outcome, Abort> {
    let access = claim.exec_access.as_ref();
    let access = access.ok_or_else(ending::unreadable_command)?;
    let task = Task {
        site,
        claim,
        order,
        access,
    };

    if claim.is_dry_run() {
        return task.plan().await;
    }
    if access.earlier.is_none() {
        return task.start().await;
    }
    task.collect().await
}

/// One attempt at an `Exec` task.
struct Task<'a> {
    site: &'a Site,
    claim: &'a Claim,
    order: &'a ExecOrder,
    access: &'a ExecAccess,
}

/// The connection, which the cleanup takes over when the task has ended.
struct Connection {
    remote: Remote,
    /// The shell that has seen the command exit, if one has.
    shell: Option<IdleShell>,
}

impl Task<'_> {
    async fn plan(&self) -> Result<Outcome, Abort> {
        let command = self.command()?;
        let mut remote = connect::log_in(self.site, self.claim, self.order).await?;
        let missing = remote.check_programs(&command).await;
        remote.close().await;
        match missing? {
            Some(Update::MissingTool(tool)) => return Err(ending::missing_tool(&tool).into()),
            Some(Update::MissingInterpreter) => return Err(ending::missing_interpreter().into()),
            _ => {}
        }

        let what = command.command.script.map_or("command", |_| "script");
        let mut step = format!("run the {what} as root");
        if let Some(limit) = self.order.settings.command_timeout {
            step += &format!(", for at most {limit}");
        }
        Ok(Outcome::Planned(vec![step]))
    }

    async fn start(&self) -> Result<Outcome, Abort> {
        let command = self.command()?;
        let remote = connect::log_in(self.site, self.claim, self.order).await?;

        self.claim.step(Step::Run, RUNNING).await?;
        self.follow(remote, &command).await
    }

    /// Gets the result of a command that an earlier attempt may have started.
    async fn collect(&self) -> Result<Outcome, Abort> {
        let connected = async {
            let command = self.command()?;
            let remote = connect::log_in_with_retries(self.site, self.claim, self.order).await?;
            Ok((remote, command))
        };

        match (connected.await, self.stored_exit()) {
            (Ok((remote, command)), Some(exit)) => {
                drop(self.schedule_cleanup(remote, &command).await);
                self.result_of(exit, None)
            }
            (Ok((remote, command)), None) => {
                let message = "collecting the command's result";
                self.claim.step(Step::Run, message).await?;
                self.follow(remote, &command).await
            }
            (Err(Abort::Failed(_)), Some(exit)) => self.result_of(exit, None),
            (Err(Abort::Failed(failure)), None) => Err(self.unknown(&failure.message)),
            (Err(other), _) => Err(other),
        }
    }

    /// Follows the command to its end, and stores its output.
    async fn follow(&self, remote: Remote, command: &UserCommand) -> Result<Outcome, Abort> {
        let mut connection = self.schedule_cleanup(remote, command).await;
        let may_start = self.access.earlier.is_none();
        let mut follower = connection.remote.follow(command, may_start);
        let mut output = Output::new(self.claim, self.access, command.max_output);

        let ended = self
            .wait_for_exit(&mut follower, &mut output, command)
            .await;
        if ended.is_ok() {
            connection.shell = follower.into_idle_shell();
        } else {
            follower.close().await;
        }

        let refusal = output.finish(ended.as_ref().ok().copied()).await?;
        self.result_of(ended?, refusal)
    }

    async fn wait_for_exit(
        &self,
        follower: &mut Follower<'_>,
        output: &mut Output<'_>,
        command: &UserCommand,
    ) -> Result<Exit, Abort> {
        let mut is_waiting = false;
        loop {
            let deadline = command.deadline
                + if is_waiting {
                    Duration::ZERO
                } else {
                    STOP_GRACE
                };
            let update = match timeout_at(deadline, follower.next()).await {
                Ok(Ok(update)) => update,
                Ok(Err(failure)) if follower.may_have_started() => {
                    return Err(self.unknown(&failure.message));
                }
                Ok(Err(failure)) => return Err(failure.into()),
                Err(_) if is_waiting => return Err(ending::stayed_busy().into()),
                Err(_) => {
                    return Err(self.unknown("the host did not report it within the time limit"));
                }
            };

            if is_waiting && matches!(update, Update::Output(..) | Update::Running) {
                is_waiting = false;
                self.claim.step(Step::Run, RUNNING).await?;
            }
            match update {
                Update::Output(stream, bytes) => output.write(stream, &bytes).await?,
                Update::Running => output.flush().await?,
                Update::Busy(group) => {
                    is_waiting = true;
                    self.claim.step(Step::Check, waiting_for(group)).await?;
                }
                Update::Cut(stream) => output.mark_truncated(stream),
                Update::Exited(exit) => return Ok(exit),
                Update::Killed => {
                    return Err(self.unknown("it was killed, for example by a shutdown"));
                }
                Update::Gone => {
                    return Err(self.unknown(
                        "the host has no record of it, because the host has rebooted or the \
                         command never reached it",
                    ));
                }
                Update::MissingTool(tool) => return Err(ending::missing_tool(&tool).into()),
                Update::MissingInterpreter => return Err(ending::missing_interpreter().into()),
                Update::Unwritable => return Err(ending::unwritable().into()),
            }
        }
    }

    /// Arranges for the command to be stopped and removed from the host once the task has ended.
    ///
    /// That can't happen earlier, since another attempt may need the result.
    async fn schedule_cleanup(
        &self,
        remote: Remote,
        command: &UserCommand,
    ) -> OwnedMutexGuard<Connection> {
        let shell = None;
        let shared = Arc::new(Mutex::new(Connection { remote, shell }));
        let connection = shared.clone().lock_owned().await;

        let command = command.clone();
        self.claim.after_task(async move {
            // The procedure has returned or was dropped, so this is the last reference.
            if let Some(connection) = Arc::into_inner(shared) {
                let Connection { remote, shell } = connection.into_inner();
                remote.remove(&command, shell).await;
                remote.close().await;
            }
        });
        connection
    }

    /// Decrypts the command, unless this agent refuses commands.
    fn command(&self) -> Result<UserCommand, Abort> {
        self.site.check_allowed(RemoteAccess::Exec)?;

        let key = self.access.command_key.expose().parse::<SealingKey>();
        let command = key.and_then(|key| key.open::<ExecCommand>(&self.order.sealed_command));
        let settings = &self.order.settings;
        Ok(UserCommand {
            id: self.claim.run_id(),
            command: command.map_err(|_| ending::unreadable_command())?,
            time_limit: settings.command_timeout.map(Period::duration),
            deadline: Instant::now() + self.claim.time_left(),
            max_output: settings.max_output().0 as usize,
            takes_lock: !settings.no_lock,
        })
    }

    /// Returns the result, if an earlier attempt stored all of it but could not report it.
    fn stored_exit(&self) -> Option<Exit> {
        let earlier = self.access.earlier?;
        Some(Exit {
            status: earlier.exit_status?,
            is_timed_out: earlier.is_timed_out,
        })
    }

    fn result_of(&self, exit: Exit, refusal: Option<Failure>) -> Result<Outcome, Abort> {
        let is_script = self.command().is_ok_and(|it| it.command.script.is_some());
        ending::of_exit(exit, refusal, is_script, self.job())
    }

    fn unknown(&self, cause: &str) -> Abort {
        ending::unknown(cause, self.job()).into()
    }

    fn job(&self) -> &JobId {
        &self.claim.task.attempt.task.job
    }
}

fn waiting_for(group: Option<u32>) -> String {
    match group {
        Some(group) => format!(
            "waiting for an earlier command, process group {group} on the host; --no-lock does \
             not wait"
        ),
        None => "waiting for another job's command on the host; --no-lock does not wait".to_owned(),
    }
}
