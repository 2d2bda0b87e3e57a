//! The supervisor's loop: starts the agent, waits until it has ended, and acts on that.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use muster_fetch::{Hasher, SHA256};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::child::{Child, Launch, LogTail};
use crate::decide::{self, Ending, Next};
use crate::directory::Directory;
use crate::state::State;

const REPEAT_DELAY: Duration = Duration::from_secs(2);
/// An agent that crashes after this long is not in a crash loop.
const STEADY_AFTER: Duration = Duration::from_secs(60);

/// Runs one agent.
pub struct Supervisor {
    directory: Directory,
    installed: PathBuf,
    arguments: Vec<OsString>,
    state: State,
    _lock: File,
}

/// The run of one setup, which may take several processes.
struct Run {
    /// The trial's ID, and when its time is up.
    trial: Option<(String, Instant)>,
    log: LogTail,
    crashes: u32,
}

impl Supervisor {
    /// Takes over `directory`, and reverts a trial that was interrupted.
    ///
    /// `installed` is the binary to run until the agent is upgraded. Every binary gets `arguments`.
    pub fn new(
        directory: Directory,
        installed: PathBuf,
        arguments: Vec<OsString>,
    ) -> io::Result<Self> {
        let lock = directory.lock()?;
        let stored = match directory.load() {
            Ok(state) => state,
            // The files may be intact, so they must not be replaced.
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(error) => {
                tracing::error!("the stored state is damaged ({error}); using what was installed");
                State::default()
            }
        };

        let mut state = stored.clone();
        state.recover(Hasher::of_file(&SHA256, &installed)?);
        if state.id.is_empty() {
            state.id = format!("{:06x}", fastrand::u32(..1 << 24));
        }

        let supervisor = Self {
            directory,
            installed,
            arguments,
            state,
            _lock: lock,
        };
        if supervisor.state != stored {
            supervisor.save();
        }
        Ok(supervisor)
    }

    /// Runs the agent until it exits without asking for a change, or until `stop` is canceled.
    ///
    /// Returns the agent's last exit status.
    pub async fn run(mut self, stop: CancellationToken) -> io::Result<ExitStatus> {
        let mut run = self.begin_run();
        while !stop.is_cancelled() {
            let started = Instant::now();
            let ending = self.run_process(&run, &stop).await?;
            if stop.is_cancelled() {
                break;
            }

            let is_quick_crash = ending.is_crash() && started.elapsed() < STEADY_AFTER;
            run.crashes = if is_quick_crash { run.crashes + 1 } else { 0 };
            // An agent that has never started has not changed the state.
            if !matches!(ending, Ending::NotStarted(_)) {
                self.reload();
            }

            let tried = run.trial.as_ref().map(|(id, _)| id.as_str());
            match decide::next(tried, &self.state, ending, run.crashes) {
                Next::Exit(status) => return Ok(status),
                Next::Fail(cause) => return Err(io::Error::other(cause)),
                Next::Repeat => {
                    stop.run_until_cancelled(sleep(REPEAT_DELAY)).await;
                    continue;
                }
                Next::Start => {}
                Next::Revert(cause) => {
                    tracing::error!("reverting the change to the agent, because {cause}");
                    self.state.revert(cause, run.log.lines());
                    self.save();
                }
                Next::UseInstalled(cause) => {
                    tracing::error!("giving up the agent's upgraded binary, because {cause}");
                    self.state.current.binary = None;
                    self.save();
                }
            }
            run = self.begin_run();
        }
        Ok(ExitStatus::default())
    }

    fn begin_run(&self) -> Run {
        let trial = self.state.trial.as_ref().map(|trial| {
            tracing::info!("trying the change of task {}", trial.task);
            (trial.id.clone(), Instant::now() + trial.timeout())
        });
        Run {
            trial,
            log: LogTail::default(),
            crashes: 0,
        }
    }

    async fn run_process(&self, run: &Run, stop: &CancellationToken) -> io::Result<Ending> {
        let mut child = match self.start(&run.log) {
            Ok(child) => child,
            Err(cause) => return Ok(Ending::NotStarted(cause)),
        };

        tokio::select! {
            status = child.wait() => Ok(Ending::Exited(status?)),
            () = stop.cancelled() => Ok(Ending::Exited(child.stop().await?)),
            () = self.trial_timeout(run) => {
                child.stop().await?;
                Ok(Ending::TimedOut)
            }
        }
    }

    /// Starts the agent with the next setup. An error is the cause.
    fn start(&self, log: &LogTail) -> Result<Child, String> {
        let program = match &self.state.next_setup().binary {
            Some(sha256) if self.directory.has_binary(sha256) => self.directory.binary(sha256),
            Some(_) => return Err("it is missing or damaged on the disk".to_owned()),
            None => self.installed.clone(),
        };
        let launch = Launch {
            directory: self.directory.clone(),
            is_trial: self.state.trial.is_some(),
        };

        let started = Child::start(&program, &self.arguments, &launch, log);
        started.map_err(|error| format!("it could not be started: {error}"))
    }

    /// Resolves if the run is a trial that has not been confirmed by its deadline.
    async fn trial_timeout(&self, run: &Run) {
        if let Some((id, deadline)) = &run.trial {
            sleep_until(*deadline).await;

            let is_over = |state: State| state.trial.is_none_or(|trial| trial.id != *id);
            if !self.directory.load().is_ok_and(is_over) {
                return;
            }
        }
        std::future::pending().await
    }

    /// Takes in the agent's changes to the state. A state that it has damaged is ignored.
    fn reload(&mut self) {
        match self.directory.load() {
            Ok(state) => self.state = state,
            Err(error) => tracing::error!("could not read the supervisor's state: {error}"),
        }
    }

    /// Stores the state. A full disk must not keep the agent from running, so an error is only logged.
    fn save(&self) {
        if let Err(error) = self.directory.save(&self.state) {
            tracing::error!("could not store the supervisor's state: {error}");
        }
    }
}
