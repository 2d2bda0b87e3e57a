//! The keeper: the process that runs the embedded nats-server until no command uses it.
//!
//! It runs in the broker's directory. Its standard input is the `alive` lock, which the server
//! inherits. So no second server can open the store while this one lives, even if the keeper is
//! killed.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// The subcommand with which [`Broker::join`](crate::Broker::join) runs the current program again.
///
/// The program must pass that subcommand's one argument to [`run_keeper`].
pub const KEEPER_COMMAND: &str = "keep-broker";

/// The lock that each command holds shared. The keeper gets it once the last command has gone.
pub(super) const USERS_LOCK: &str = "users.lock";
pub(super) const CONFIG_FILE: &str = "nats.conf";

/// A server that exits sooner than this could not start, and would fail again.
const SHORTEST_RUN: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Starts a keeper for the nats-server at `program`.
pub(super) fn spawn(program: &Path, directory: &Path, alive: File, log: File) -> io::Result<Child> {
    Command::new(std::env::current_exe()?)
        .arg(KEEPER_COMMAND)
        .arg(program)
        .current_dir(directory)
        .env_clear()
        .stdin(alive)
        .stdout(Stdio::null())
        .stderr(log)
        // In its own process group, Ctrl-C on one command does not stop the others' broker.
        .process_group(0)
        .spawn()
}

/// Runs the nats-server at `program`, restarts it if it dies, and stops it after the last command.
pub fn run_keeper(program: &Path) -> io::Result<()> {
    let users = File::open(USERS_LOCK)?;
    let (sender, unused) = mpsc::channel();
    std::thread::spawn(move || sender.send(users.lock().map(|()| users)));

    loop {
        let mut server = Command::new(program)
            .args(["--config", CONFIG_FILE])
            .spawn()?;
        let started = Instant::now();

        let status = loop {
            // The lock stays held until the server is gone, which keeps new commands waiting.
            let users_lock = unused.recv_timeout(POLL_INTERVAL);
            if !matches!(users_lock, Err(RecvTimeoutError::Timeout)) {
                kill_process(Pid::from_child(&server), Signal::TERM)?;
                server.wait()?;
                return Ok(());
            }
            if let Some(status) = server.try_wait()? {
                break status;
            }
        };

        let failed_to_start = status.code().is_some() && started.elapsed() < SHORTEST_RUN;
        if failed_to_start {
            return Ok(());
        }
    }
}
