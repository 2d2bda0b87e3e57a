//! Reads what the scripts for a user's command write: lines that start with a colon, and base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// No script writes a longer line, so the rest of one is dropped.
const MAX_LINE_BYTES: usize = 500;

/// One of a command's two outputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Exit {
    pub(crate) status: u32,
    pub(crate) is_timed_out: bool,
}

/// News of a command.
#[derive(Debug, PartialEq)]
pub(crate) enum Update {
    /// It has written these bytes.
    Output(Stream, Vec<u8>),
    /// It is still running, and all that it has written so far has been sent.
    Running,
    /// It has not started, because another command has the host's lock. That one's process group
    /// is known if it is a user's command too.
    Busy(Option<u32>),
    /// The host has not kept all of this stream, because of the limit or for lack of room.
    Cut(Stream),
    /// It has ended.
    Exited(Exit),
    /// It was killed together with the process that would have stored its exit status.
    Killed,
    /// The host has no record of it.
    Gone,
    /// It has not started, because the host lacks this program.
    MissingTool(String),
    /// It has not started, because the host lacks the program in the script's `#!` line.
    MissingInterpreter,
    /// It has not started, because its files can't be written.
    Unwritable,
}

/// Turns the output of one run of the scripts into updates.
#[derive(Default)]
pub(super) struct Decoder {
    line: Vec<u8>,
    /// Whether the script has begun. Until then, the lines are the login shell's.
    pub(super) has_begun: bool,
    /// The last line that the login shell wrote.
    pub(super) login_message: String,
    stream: Option<Stream>,
}

impl Decoder {
    /// Returns the updates that end in these bytes.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<Update> {
        let mut updates = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_LINE_BYTES - self.line.len();
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if !piece.ends_with(b"\n") {
                continue;
            }

            let line = String::from_utf8_lossy(&self.line).into_owned();
            self.line.clear();
            match (self.read_line(line.trim()), updates.last_mut()) {
                (Some(Update::Output(stream, more)), Some(Update::Output(last, output)))
                    if stream == *last =>
                {
                    output.extend(more);
                }
                (update, _) => updates.extend(update),
            }
        }
        updates
    }

    fn read_line(&mut self, line: &str) -> Option<Update> {
        if !self.has_begun {
            self.has_begun = line == ":begin";
            if !line.is_empty() {
                line.clone_into(&mut self.login_message);
            }
            return None;
        }
        let Some(message) = line.strip_prefix(':') else {
            let bytes = BASE64_STANDARD.decode(line).ok()?;
            return Some(Update::Output(self.stream?, bytes));
        };

        let mut words = message.split(' ');
        match words.next()? {
            "stdout" => self.stream = Some(Stream::Stdout),
            "stderr" => self.stream = Some(Stream::Stderr),
            "running" => return Some(Update::Running),
            "busy" => return Some(Update::Busy(words.next().and_then(|id| id.parse().ok()))),
            "gone" => return Some(Update::Gone),
            "missing" => return Some(Update::MissingTool(words.next()?.to_owned())),
            "no-interpreter" => return Some(Update::MissingInterpreter),
            "cut" if words.next()? == "stdout" => return Some(Update::Cut(Stream::Stdout)),
            "cut" => return Some(Update::Cut(Stream::Stderr)),
            "unwritable" => return Some(Update::Unwritable),
            "ended" => return Some(read_ending(words)),
            _ => {}
        }
        None
    }
}

fn read_ending<'a>(mut words: impl Iterator<Item = &'a str>) -> Update {
    match words.next().and_then(|status| status.parse().ok()) {
        Some(status) => Update::Exited(Exit {
            status,
            is_timed_out: words.next() == Some("timeout"),
        }),
        None => Update::Killed,
    }
}
