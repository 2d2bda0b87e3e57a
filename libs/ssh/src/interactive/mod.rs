//! Runs a shell or a command as root for a person, with its input, output and terminal relayed.

mod launch;
mod startup;

use std::collections::VecDeque;
use std::time::Duration;

use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Pty, Sig, client};
use secrecy::ExposeSecret;

use self::launch::Launch;
use self::startup::{Progress, Startup};
use crate::error::with_timeout;
use crate::session::LOST_AT_START;
use crate::{Error, Session};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const LOST: Error = Error::Lost {
    operation: "run a command",
};

/// The exit status after a signal whose number is not known, as in OpenSSH.
const UNKNOWN_SIGNAL_STATUS: u32 = 255;
const UNKNOWN_SIGNAL_NOTE: &str =
    "muster: the command was ended by a signal that SSH has no name for, such as SIGBUS";

/// The terminal that a program is to run in.
#[derive(Clone, Debug)]
pub struct Terminal {
    name: String,
    columns: u16,
    rows: u16,
    erase_key: Option<u8>,
}

impl Terminal {
    /// Describes a terminal. `name` is the value of `TERM`, and `erase_key` what backspace sends.
    pub fn new(name: String, columns: u16, rows: u16, erase_key: Option<u8>) -> Self {
        Self {
            name,
            columns,
            rows,
            erase_key,
        }
    }
}

/// What a running program has done.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub enum ProgramEvent {
    /// It has written to its standard output, or to its terminal.
    Stdout(Vec<u8>),
    /// It has written to its standard error.
    Stderr(Vec<u8>),
    /// It has exited with this status, after all of its output. A signal gives 128 plus its number.
    Exit(u32),
}

impl Session {
    /// Starts root's login shell, or `command` if that is not empty.
    ///
    /// A single word is a command line for root's shell. Several are a program and its exact
    /// arguments. Nothing that the login or sudo prints is part of the output.
    pub async fn start_program(
        &self,
        command: &[String],
        terminal: Option<&Terminal>,
    ) -> Result<(ProgramInput, ProgramOutput), Error> {
        let launch = match terminal {
            Some(_) => Launch::in_terminal(command, self.sudo()),
            None => Launch::with_pipes(command, self.root_shell()),
        };

        with_timeout(START_TIMEOUT, "start a command", async {
            let mut channel = self.open_channel().await?;
            if let Some(terminal) = terminal {
                request_terminal(&mut channel, terminal).await?;
            }
            let sent = channel.exec(true, launch.command_line.as_str()).await;
            sent.map_err(|_| LOST_AT_START)?;

            let (reader, writer) = channel.split();
            let input = ProgramInput(writer);
            let mut output = ProgramOutput::new(reader, terminal.is_some());
            input.write(launch.input.into_bytes()).await?;

            let startup = Startup::new(terminal.is_some(), launch.password);
            output.pending = wait_until_ready(startup, &input, &mut output).await?;
            Ok((input, output))
        })
        .await
    }
}

async fn request_terminal(
    channel: &mut Channel<client::Msg>,
    terminal: &Terminal,
) -> Result<(), Error> {
    let columns = terminal.columns.into();
    let rows = terminal.rows.into();
    // With this mode, backspace erases a whole character.
    let mut modes = vec![(Pty::IUTF8, 1)];
    modes.extend(terminal.erase_key.map(|key| (Pty::VERASE, key.into())));
    let sent = channel.request_pty(true, &terminal.name, columns, rows, 0, 0, &modes);
    sent.await.map_err(|_| LOST_AT_START)?;

    loop {
        match channel.wait().await.ok_or(LOST_AT_START)? {
            ChannelMsg::Success => return Ok(()),
            ChannelMsg::Failure => return Err(Error::NoTerminal),
            _ => {}
        }
    }
}

/// Answers sudo's prompt and waits until the program starts. Returns its first output.
async fn wait_until_ready(
    mut startup: Startup,
    input: &ProgramInput,
    output: &mut ProgramOutput,
) -> Result<VecDeque<ProgramEvent>, Error> {
    loop {
        match startup.advance(output.next().await?)? {
            Progress::Waiting => {}
            Progress::Prompted(password) => {
                let line = format!("{}\n", password.expose_secret());
                input.write(line.into_bytes()).await?;
            }
            Progress::Ready(first_output) => return Ok(first_output),
        }
    }
}

/// The input of a running program.
///
/// A blocked write never learns that the program has exited, so read the output at the same time.
pub struct ProgramInput(ChannelWriteHalf<client::Msg>);

impl ProgramInput {
    /// Writes to the program's standard input, and waits while the host has no room for it.
    pub async fn write(&self, bytes: Vec<u8>) -> Result<(), Error> {
        self.0.data_bytes(bytes).await.map_err(|_| LOST)
    }

    /// Closes the program's standard input.
    pub async fn close(&self) -> Result<(), Error> {
        self.0.eof().await.map_err(|_| LOST)
    }

    /// Changes the size of the program's terminal.
    pub async fn resize(&self, columns: u16, rows: u16) -> Result<(), Error> {
        let sent = self.0.window_change(columns.into(), rows.into(), 0, 0);
        sent.await.map_err(|_| LOST)
    }
}

/// The output of a running program. The program blocks while it is not read.
pub struct ProgramOutput {
    channel: ChannelReadHalf,
    pending: VecDeque<ProgramEvent>,
    status: Option<u32>,
    is_at_eof: bool,
    has_terminal: bool,
}

impl ProgramOutput {
    fn new(channel: ChannelReadHalf, has_terminal: bool) -> Self {
        Self {
            channel,
            pending: VecDeque::new(),
            status: None,
            is_at_eof: false,
            has_terminal,
        }
    }

    /// Waits for the program's next event.
    pub async fn next(&mut self) -> Result<ProgramEvent, Error> {
        if let Some(event) = self.pending.pop_front() {
            return Ok(event);
        }

        // The exit status may arrive before the last of the output.
        while !self.is_at_eof || self.status.is_none() {
            match self.channel.wait().await {
                Some(ChannelMsg::Data { data }) => return Ok(ProgramEvent::Stdout(data.into())),
                Some(ChannelMsg::ExtendedData { data, .. }) => {
                    return Ok(ProgramEvent::Stderr(data.into()));
                }
                Some(ChannelMsg::ExitStatus { exit_status }) => self.status = Some(exit_status),
                Some(ChannelMsg::ExitSignal { signal_name, .. }) => {
                    self.status = status_after(&signal_name);
                    if self.status.is_none() {
                        self.status = Some(UNKNOWN_SIGNAL_STATUS);
                        let newline = if self.has_terminal { "\r\n" } else { "\n" };
                        let note = format!("{UNKNOWN_SIGNAL_NOTE}{newline}");
                        return Ok(ProgramEvent::Stderr(note.into()));
                    }
                }
                Some(ChannelMsg::Eof) => self.is_at_eof = true,
                Some(ChannelMsg::Failure) => {
                    let reason = "the server refused the command".to_owned();
                    return Err(Error::NoShell { reason });
                }
                Some(ChannelMsg::Close) | None => break,
                Some(_) => {}
            }
        }
        self.status.map(ProgramEvent::Exit).ok_or(LOST)
    }
}

/// Returns the exit status that a shell on Linux reports for a program that `signal` has ended.
///
/// SSH names only these signals. OpenSSH reports every other as `SIG@openssh.com`.
fn status_after(signal: &Sig) -> Option<u32> {
    let number = match signal {
        Sig::HUP => 1,
        Sig::INT => 2,
        Sig::QUIT => 3,
        Sig::ILL => 4,
        Sig::ABRT => 6,
        Sig::FPE => 8,
        Sig::KILL => 9,
        Sig::USR1 => 10,
        Sig::SEGV => 11,
        Sig::Custom(name) if name == "USR2" => 12,
        Sig::PIPE => 13,
        Sig::ALRM => 14,
        Sig::TERM => 15,
        _ => return None,
    };
    Some(128 + number)
}
