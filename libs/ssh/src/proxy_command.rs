//! A `ProxyCommand`, whose standard input and output lead to the server.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::{oneshot, watch};

use crate::transport::Transport;

/// For the command to end by itself once its input has.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_LINE: u64 = 500;

/// Keeps the command running.
pub(crate) struct ProxyCommand {
    last_line: watch::Receiver<String>,
    _in_use: oneshot::Sender<()>,
}

impl ProxyCommand {
    pub(crate) fn start(command: &str) -> io::Result<(Box<dyn Transport>, Self)> {
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!("exec {command}"))
            .kill_on_drop(true);
        let mut child = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let ((said, last_line), (_in_use, dropped)) =
            (watch::channel(String::new()), oneshot::channel());
        tokio::spawn(keep_last_line(errors, said));
        tokio::spawn(end_when(dropped, child));
        Ok((
            Box::new(tokio::io::join(output, input)),
            Self { last_line, _in_use },
        ))
    }

    /// For after a failure: the last line of its standard error, once that has ended.
    pub(crate) fn last_words(&self) -> impl Future<Output = Option<String>> + use<> {
        let mut last_line = self.last_line.clone();
        async move {
            let _ = tokio::time::timeout(GRACE, last_line.wait_for(|_| false)).await;
            Some(last_line.borrow().clone()).filter(|line| !line.is_empty())
        }
    }
}

async fn keep_last_line(errors: ChildStderr, said: watch::Sender<String>) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while (&mut errors)
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|length| length > 0)
    {
        if !line.trim_ascii().is_empty() {
            said.send_replace(String::from_utf8_lossy(line.trim_ascii()).into_owned());
        }
        line.clear();
    }
}

async fn end_when(dropped: oneshot::Receiver<()>, mut child: Child) {
    let _ = dropped.await;
    let _ = tokio::time::timeout(GRACE, child.wait()).await;
}
