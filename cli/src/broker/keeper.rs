//! The process that runs the embedded nats-server, and stops it when the last command has gone.
//!
//! It runs in the broker's folder. Its standard input is the `alive` lock, which the server inherits, so that no
//! second server can open the store while this one lives, even if the keeper is killed.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// A server that exits sooner than this could not start, and would fail again.
const STARTED: Duration = Duration::from_secs(2);

pub(crate) fn run(program: &Path) -> io::Result<()> {
    let users = File::open("users.lock")?;
    let (sender, unused) = mpsc::channel();
    std::thread::spawn(move || sender.send(users.lock().map(|()| users)));
    loop {
        let (mut server, since) = (
            Command::new(program)
                .args(["--config", "nats.conf"])
                .spawn()?,
            Instant::now(),
        );
        let status = loop {
            match unused.recv_timeout(Duration::from_millis(100)) {
                Err(RecvTimeoutError::Timeout) => {}
                // The lock is held to the end, which keeps new commands waiting until the server is gone.
                _held => {
                    kill_process(Pid::from_child(&server), Signal::TERM)?;
                    return server.wait().map(drop);
                }
            }
            if let Some(status) = server.try_wait()? {
                break status;
            }
        };
        if status.code().is_some() && since.elapsed() < STARTED {
            return Ok(());
        }
    }
}
