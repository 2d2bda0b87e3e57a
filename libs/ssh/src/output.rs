//! Collects what a remote command prints, and how it exits.

use std::borrow::Cow;
use std::str::FromStr;

use russh::{ChannelMsg, ChannelReadHalf};

use crate::Error;

/// Separates a script's output from whatever the login shell printed before it.
pub(crate) const OUTPUT_MARKER: &str = "--muster-output--\n";
/// How much of each output stream is kept.
const MAX_KEPT_BYTES: usize = 1 << 20;
/// How much a command may print in all before it is given up.
const MAX_RECEIVED_BYTES: usize = 16 << 20;
/// The longest line that [`Capture::number_after`] is sure to find.
const MAX_MARKER_LINE_BYTES: usize = 128;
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
        let mut transcript = Transcript::default();
        while transcript.read_more(channel).await? {}
        transcript.into_output()
    }

    /// Removes what was printed before the script, up to [`OUTPUT_MARKER`].
    pub(crate) fn after_marker(self) -> Result<Self, NotStarted> {
        let own_part = |text: &str| Some(text.split_once(OUTPUT_MARKER)?.1.to_owned());
        let Some(stdout) = own_part(&self.stdout) else {
            let reason = self.last_line();
            return Err(NotStarted { reason });
        };
        Ok(Self {
            status: self.status,
            stdout,
            stderr: own_part(&self.stderr).unwrap_or(self.stderr),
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

/// The shell has exited before it got to the script.
pub(crate) struct NotStarted {
    pub(crate) reason: String,
}

/// What has arrived on a channel so far.
#[derive(Default)]
pub(crate) struct Transcript {
    pub(crate) stdout: Capture,
    stderr: Capture,
    status: Option<u32>,
    is_at_eof: bool,
}

impl Transcript {
    /// Takes in the channel's next message. Returns whether more will follow.
    pub(crate) async fn read_more(&mut self, channel: &mut ChannelReadHalf) -> Result<bool, Error> {
        let Some(message) = channel.wait().await else {
            return Ok(false);
        };
        match message {
            ChannelMsg::Data { data } => self.stdout.push(&data),
            ChannelMsg::ExtendedData { data, .. } => self.stderr.push(&data),
            ChannelMsg::ExitStatus { exit_status } => self.status = Some(exit_status),
            ChannelMsg::ExitSignal { .. } => self.status = Some(SIGNALED),
            ChannelMsg::Eof => self.is_at_eof = true,
            ChannelMsg::Failure => {
                return Err(Error::NoShell {
                    reason: "the server refused the command".to_owned(),
                });
            }
            _ => {}
        }

        if self.stdout.received + self.stderr.received > MAX_RECEIVED_BYTES {
            return Err(Error::NoShell {
                reason: "the command printed more than 16 MiB".to_owned(),
            });
        }
        Ok(!(self.is_at_eof && self.status.is_some()))
    }

    /// Returns the result of the channel's command. Without its status, the connection was lost.
    pub(crate) fn into_output(self) -> Result<Output, Error> {
        let status = self.status.ok_or(Error::Lost {
            operation: "run a command",
        })?;
        Ok(Output {
            status,
            stdout: self.stdout.text().into_owned(),
            stderr: self.stderr.text().into_owned(),
        })
    }
}

/// The start and the end of one output stream, and the size of all of it.
#[derive(Default)]
pub(crate) struct Capture {
    kept: Vec<u8>,
    /// The last chunk, and enough before it to complete a marker's line.
    recent: Vec<u8>,
    received: usize,
}

impl Capture {
    /// Returns the number between `marker` and the end of its line, if that line has just arrived.
    pub(crate) fn number_after<T: FromStr>(&self, marker: &str) -> Option<T> {
        let recent = String::from_utf8_lossy(&self.recent);
        let (_, rest) = recent.split_once(marker)?;
        let (number, _) = rest.split_once('\n')?;
        number.trim().parse().ok()
    }

    fn push(&mut self, data: &[u8]) {
        let room = MAX_KEPT_BYTES - self.kept.len();
        self.kept.extend(data.iter().take(room));
        self.received += data.len();

        let outdated = self.recent.len().saturating_sub(MAX_MARKER_LINE_BYTES);
        self.recent.drain(..outdated);
        self.recent.extend(data);
    }

    /// Returns the first MiB.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_found_in_chunks_of_any_size_and_past_the_kept_output() {
        for (before, chunk_bytes) in [(0, 1), (3, 7), (500, 1), (2 * MAX_KEPT_BYTES, 32 << 10)] {
            let output = "x".repeat(before);
            let mut capture = Capture::default();

            for chunk in format!("{output}--end=12").as_bytes().chunks(chunk_bytes) {
                capture.push(chunk);
                assert_eq!(capture.number_after::<u32>("--end="), None);
            }
            capture.push(b"7\n");

            assert_eq!(capture.number_after("--end="), Some(127));
            assert_eq!(capture.text().len(), (before + 10).min(MAX_KEPT_BYTES));
        }
    }
}
