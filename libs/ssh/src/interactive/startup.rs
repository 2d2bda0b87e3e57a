//! Reads what a host prints before a program starts: the login's messages, and sudo's prompt.

use std::collections::VecDeque;

use secrecy::{ExposeSecret, SecretString};

use super::ProgramEvent;
use super::launch::{PASSWORD_PROMPT, READY_MARKER};
use crate::{Error, Output};

/// How much may arrive before the program has started.
const MAX_BYTES: usize = 4 << 20;

/// What to do after an event.
pub(super) enum Progress {
    Waiting,
    /// Send this password.
    Prompted(SecretString),
    /// The program runs, and has printed this so far.
    Ready(VecDeque<ProgramEvent>),
}

/// The output of a program that is starting.
pub(super) struct Startup {
    stdout: Stream,
    stderr: Stream,
    password: Option<SecretString>,
    has_sent_password: bool,
}

impl Startup {
    pub(super) fn new(has_terminal: bool, password: Option<SecretString>) -> Self {
        Self {
            stdout: Stream::default(),
            // A terminal is a single stream.
            stderr: Stream {
                is_ready: has_terminal,
                ..Stream::default()
            },
            password,
            has_sent_password: false,
        }
    }

    /// Takes in the next event. It fails if the program will not start.
    pub(super) fn advance(&mut self, event: ProgramEvent) -> Result<Progress, Error> {
        match event {
            ProgramEvent::Stdout(bytes) => self.stdout.push(&bytes),
            ProgramEvent::Stderr(bytes) => self.stderr.push(&bytes),
            ProgramEvent::Exit(status) => return Err(no_shell(self.last_line(status))),
        }

        if self.stdout.is_ready && self.stderr.is_ready {
            let stdout = self.stdout.take().map(ProgramEvent::Stdout);
            let stderr = self.stderr.take().map(ProgramEvent::Stderr);
            return Ok(Progress::Ready(stdout.into_iter().chain(stderr).collect()));
        }
        if self.stdout.bytes.len() + self.stderr.bytes.len() > MAX_BYTES {
            return Err(no_shell("the login printed more than 4 MiB"));
        }

        match &self.password {
            Some(password) if self.stdout.bytes.ends_with(PASSWORD_PROMPT.as_bytes()) => {
                if std::mem::replace(&mut self.has_sent_password, true) {
                    return Err(no_shell("sudo did not accept the password"));
                }
                self.stdout.bytes.clear();
                Ok(Progress::Prompted(password.clone()))
            }
            _ => Ok(Progress::Waiting),
        }
    }

    /// Returns the line that best explains an early exit, without any echo of the password.
    fn last_line(&self, status: u32) -> String {
        let output = Output {
            status,
            stdout: String::from_utf8_lossy(&self.stdout.bytes).into_owned(),
            stderr: String::from_utf8_lossy(&self.stderr.bytes).into_owned(),
        };
        match &self.password {
            Some(password) => output.last_line().replace(password.expose_secret(), "***"),
            None => output.last_line(),
        }
    }
}

fn no_shell(reason: impl Into<String>) -> Error {
    Error::NoShell {
        reason: reason.into(),
    }
}

/// One output stream.
#[derive(Default)]
struct Stream {
    /// All that has arrived, or once the stream is ready, what follows the marker.
    bytes: Vec<u8>,
    is_ready: bool,
}

impl Stream {
    fn push(&mut self, bytes: &[u8]) {
        let marker = READY_MARKER.as_bytes();
        let unsearched = self.bytes.len().saturating_sub(marker.len());
        self.bytes.extend_from_slice(bytes);
        if self.is_ready {
            return;
        }

        let mut windows = self.bytes[unsearched..].windows(marker.len());
        if let Some(offset) = windows.position(|window| window == marker) {
            self.bytes.drain(..unsearched + offset + marker.len());
            self.is_ready = true;
        }
    }

    fn take(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.bytes)).filter(|bytes| !bytes.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stdout(text: &str) -> ProgramEvent {
        ProgramEvent::Stdout(text.into())
    }

    fn prompted() -> Startup {
        let mut startup = Startup::new(true, Some("hunter2".into()));
        let progress = startup.advance(stdout(&format!("a lecture\r\n{PASSWORD_PROMPT}")));
        assert!(matches!(progress, Ok(Progress::Prompted(_))));
        startup
    }

    #[test]
    fn only_what_follows_the_markers_is_output_wherever_they_are_split() {
        let text = format!("Welcome\n{READY_MARKER}own");
        for split in 0..text.len() {
            let mut startup = Startup::new(false, None);
            for part in [&text[..split], &text[split..]] {
                assert!(matches!(
                    startup.advance(stdout(part)),
                    Ok(Progress::Waiting)
                ));
            }

            let stderr = ProgramEvent::Stderr(format!("a warning\n{READY_MARKER}").into());
            let Ok(Progress::Ready(output)) = startup.advance(stderr) else {
                panic!("not ready after a split at {split}");
            };
            assert_eq!(output, [stdout("own")]);
        }
    }

    #[test]
    fn the_password_is_sent_only_once() {
        let again = stdout(&format!("Sorry, try again.\r\n{PASSWORD_PROMPT}"));
        let error = prompted().advance(again).err().unwrap();

        assert!(error.to_string().ends_with("did not accept the password"));
    }

    #[test]
    fn an_echo_of_the_password_reaches_neither_the_output_nor_an_error() {
        let started = prompted().advance(stdout(&format!("hunter2\r\n{READY_MARKER}")));
        assert!(matches!(started, Ok(Progress::Ready(output)) if output.is_empty()));

        let mut failing = prompted();
        assert!(failing.advance(stdout("unknown: hunter2\r\n")).is_ok());
        let error = failing.advance(ProgramEvent::Exit(1)).err().unwrap();
        assert!(error.to_string().ends_with("unknown: ***"));
    }
}
