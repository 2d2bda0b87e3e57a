//! Runs a `ProxyCommand`, whose standard input and output lead to the server.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Join};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{oneshot, watch};

/// How long the command gets to exit by itself once its input has ended.
const EXIT_GRACE: Duration = Duration::from_secs(2);
const MAX_LINE_BYTES: u64 = 500;

/// A running command. Dropping this stops it.
pub(crate) struct ProxyCommand {
    last_error_line: watch::Receiver<String>,
    _stop_on_drop: oneshot::Sender<()>,
}

impl ProxyCommand {
    /// Starts the command in a shell, and returns the stream through it.
    pub(crate) fn start(command: &str) -> io::Result<(Join<ChildStdout, ChildStdin>, Self)> {
        let mut child = Command::new("sh")
            .arg("-c")
            .arg(format!("exec {command}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;

        let (line_sender, last_error_line) = watch::channel(String::new());
        tokio::spawn(track_last_line(stderr, line_sender));
        let (stop_on_drop, dropped) = oneshot::channel();
        tokio::spawn(stop_when_dropped(child, dropped));

        let proxy = Self {
            last_error_line,
            _stop_on_drop: stop_on_drop,
        };
        Ok((tokio::io::join(stdout, stdin), proxy))
    }

    pub(crate) fn last_error_line(&self) -> LastErrorLine {
        LastErrorLine(self.last_error_line.clone())
    }
}

/// The last line of a command's standard error. It outlives the [`ProxyCommand`].
pub(crate) struct LastErrorLine(watch::Receiver<String>);

impl LastErrorLine {
    /// Waits briefly for standard error to end, and returns its last line that is not blank.
    pub(crate) async fn wait(mut self) -> Option<String> {
        let end_of_stream = async { while self.0.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(EXIT_GRACE, end_of_stream).await;

        let line = self.0.borrow().clone();
        if line.is_empty() { None } else { Some(line) }
    }
}

async fn track_last_line(stderr: ChildStderr, last_line: watch::Sender<String>) {
    let mut stderr = BufReader::new(stderr);
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut stderr).take(MAX_LINE_BYTES);
        if let Ok(0) | Err(_) = limited.read_until(b'\n', &mut line).await {
            return;
        }

        let line = line.trim_ascii();
        if !line.is_empty() {
            last_line.send_replace(String::from_utf8_lossy(line).into_owned());
        }
    }
}

/// Waits for `dropped`, gives the child time to exit, and then kills it by dropping it.
async fn stop_when_dropped(mut child: Child, dropped: oneshot::Receiver<()>) {
    let _ = dropped.await;
    let _ = tokio::time::timeout(EXIT_GRACE, child.wait()).await;
}
