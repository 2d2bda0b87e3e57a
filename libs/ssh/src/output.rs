//! Collects what a remote command prints, and how it exits.

use russh::{ChannelMsg, ChannelReadHalf};

use crate::Error;

/// How much of each output stream is kept.
const MAX_KEPT_BYTES: usize = 1 << 20;
/// How much a command may print in all before it is given up.
const MAX_RECEIVED_BYTES: usize = 16 << 20;
/// The exit status that `ssh` reports for a command that a signal ended.
const SIGNALED: u32 = 255;

/// The result of a command that has exited.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit status; 255 if a signal ended the command.
    pub status: u32,
    /// The first MiB of standard output.
    pub stdout: String,
    /// The first MiB of standard error.
    pub stderr: String,
}

impl Output {
    /// Reads a channel until its command has exited.
    ///
    /// Write the command's input concurrently: a blocked write never learns that it has exited.
    pub(crate) async fn collect(channel: &mut ChannelReadHalf) -> Result<Self, Error> {
        let mut stdout = Capture::default();
        let mut stderr = Capture::default();
        let mut status = None;
        let mut is_at_eof = false;

        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } => stdout.push(&data),
                ChannelMsg::ExtendedData { data, .. } => stderr.push(&data),
                ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                ChannelMsg::ExitSignal { .. } => status = Some(SIGNALED),
                ChannelMsg::Eof => is_at_eof = true,
                ChannelMsg::Failure => {
                    return Err(Error::NoShell {
                        reason: "the server refused the command".to_owned(),
                    });
                }
                _ => {}
            }

            if stdout.received + stderr.received > MAX_RECEIVED_BYTES {
                return Err(Error::NoShell {
                    reason: "the command printed more than 16 MiB".to_owned(),
                });
            }
            if is_at_eof && status.is_some() {
                break;
            }
        }

        let status = status.ok_or(Error::Lost {
            operation: "run a command",
        })?;
        Ok(Self {
            status,
            stdout: stdout.into_text(),
            stderr: stderr.into_text(),
        })
    }

    /// Returns the line that best explains a failure: the last of standard error, or else of
    /// standard output, or else the exit status.
    pub(crate) fn last_line(&self) -> String {
        let lines = self.stdout.lines().chain(self.stderr.lines());
        match lines.map(str::trim).rfind(|line| !line.is_empty()) {
            Some(line) => line.to_owned(),
            None => format!("exit status {}", self.status),
        }
    }
}

/// The start of one output stream, and the size of all of it.
#[derive(Default)]
struct Capture {
    kept: Vec<u8>,
    received: usize,
}

impl Capture {
    fn push(&mut self, data: &[u8]) {
        let room = MAX_KEPT_BYTES - self.kept.len();
        self.kept.extend(data.iter().take(room));
        self.received += data.len();
    }

    fn into_text(self) -> String {
        String::from_utf8_lossy(&self.kept).into_owned()
    }
}
