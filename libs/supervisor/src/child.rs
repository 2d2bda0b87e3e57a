//! Starts and stops the agent's process, and tells the agent how it was started.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::directory::Directory;

const DIRECTORY_VARIABLE: &str = "MUSTER_SUPERVISOR_DIR";
const TRIAL_VARIABLE: &str = "MUSTER_SUPERVISOR_TRIAL";

/// How long an agent has to stop. It needs up to 25 s to finish its tasks or hand them back.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for the rest of the log, which a process of the agent may keep open.
const LOG_TIMEOUT: Duration = Duration::from_secs(1);
const TAIL_BYTES: usize = 2048;

/// What a supervisor tells the agent that it starts.
#[derive(Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The directory that the two share.
    pub directory: Directory,
    /// Whether the agent is to run with the trial's setup.
    pub is_trial: bool,
}

impl Launch {
    /// Returns what this process was told, or `None` if no supervisor has started it.
    ///
    /// On Linux, the process then gets SIGTERM if its supervisor is killed.
    pub fn of_this_process() -> io::Result<Option<Self>> {
        let Some(path) = std::env::var_os(DIRECTORY_VARIABLE) else {
            return Ok(None);
        };
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;

        Ok(Some(Self {
            directory: Directory::open(path.into())?,
            is_trial: std::env::var_os(TRIAL_VARIABLE).is_some(),
        }))
    }
}

/// A running agent.
pub(crate) struct Child {
    process: tokio::process::Child,
    pid: Option<Pid>,
    log_copier: Option<JoinHandle<()>>,
}

impl Child {
    /// Starts an agent. During a trial, the end of its log is also kept in `log`.
    pub(crate) fn start(
        program: &Path,
        arguments: &[OsString],
        launch: &Launch,
        log: &LogTail,
    ) -> io::Result<Self> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env(DIRECTORY_VARIABLE, launch.directory.path())
            .stdin(Stdio::null())
            // A terminal's Ctrl-C would otherwise reach the agent twice, which cuts its tasks short.
            .process_group(0);
        if launch.is_trial {
            command.env(TRIAL_VARIABLE, "1").stderr(Stdio::piped());
        }

        let mut process = command.spawn()?;
        let stderr = process.stderr.take();
        Ok(Self {
            pid: process.id().and_then(|id| Pid::from_raw(id.cast_signed())),
            log_copier: stderr.map(|stderr| tokio::spawn(log.clone().copy(stderr))),
            process,
        })
    }

    /// Waits until the agent has exited.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await?;
        if let Some(copier) = self.log_copier.take() {
            let _ = timeout(LOG_TIMEOUT, copier).await;
        }
        Ok(status)
    }

    /// Asks the agent to stop, and kills it with all of its processes if it does not.
    pub(crate) async fn stop(&mut self) -> io::Result<ExitStatus> {
        if let (Some(pid), None) = (self.pid, self.process.try_wait()?) {
            kill_process(pid, Signal::TERM)?;
            if timeout(STOP_TIMEOUT, self.process.wait()).await.is_err() {
                kill_process_group(pid, Signal::KILL)?;
            }
        }
        self.wait().await
    }
}

/// The end of an agent's log. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct LogTail(Arc<Mutex<VecDeque<u8>>>);

impl LogTail {
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut bytes = self.0.lock();
        let first_is_cut = bytes.len() == TAIL_BYTES;

        let text = String::from_utf8_lossy(bytes.make_contiguous());
        let lines = text.lines().skip(first_is_cut.into());
        lines.map(str::to_owned).collect()
    }

    /// Passes an agent's log on to this process's own, and keeps its end.
    async fn copy(self, mut source: ChildStderr) {
        let mut own_log = tokio::io::stderr();
        let mut buffer = [0; TAIL_BYTES];
        while let Ok(length @ 1..) = source.read(&mut buffer).await {
            self.push(&buffer[..length]);
            let _ = own_log.write_all(&buffer[..length]).await;
        }
        let _ = own_log.flush().await;
    }

    fn push(&self, new: &[u8]) {
        let mut bytes = self.0.lock();
        bytes.extend(new);
        let excess = bytes.len().saturating_sub(TAIL_BYTES);
        bytes.drain(..excess);
    }
}
