//! Copies between a session and this process's standard streams.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use muster_bus::relay::{Ending, Link, MAX_DATA_BYTES};
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::{Item, Start};
use rustix::io::Errno;

use super::open::End;
use super::stdio::{Stream, close_stdout};
use crate::error::{Error, Result, Status};

/// The status with which a shell reports a program whose reader has gone.
const BROKEN_PIPE: Status = Status::Remote(141);

/// Has the agent connect to the host. Returns how the session has ended, if that fails.
pub(super) async fn start(link: &Link, start: Start) -> Option<End> {
    link.send(Item::Start(Box::new(start))).await;
    link.receive().await.err().map(end_of)
}

fn open(stream: impl AsFd) -> Result<Stream> {
    Stream::open(stream)
        .map_err(|error| Error::bad_input(format!("could not use a standard stream: {error}")))
}

/// Standard input.
pub(super) struct Input(Stream);

impl Input {
    pub(super) fn open() -> Result<Self> {
        open(io::stdin()).map(Self)
    }

    /// Returns the next bytes, or `None` at the end.
    pub(super) async fn read(&self) -> Result<Option<Vec<u8>>> {
        match self.0.read(MAX_DATA_BYTES).await {
            Ok(bytes) => Ok(Some(bytes).filter(|bytes| !bytes.is_empty())),
            // This is how nohup says that there is no input.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::BADF) => Ok(None),
            Err(error) => Err(Error::bad_input(format!(
                "could not read standard input: {error}"
            ))),
        }
    }
}

/// Writes what the host sends to standard output and standard error, until the session ends.
pub(super) async fn copy_output(link: &Link) -> Result<End> {
    // After an orderly end the rest is still written, but a blocked reader must not hide a break.
    let broken = async {
        match link.ended().await {
            Ending::Broken(failure) => failure,
            _ => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        end = write_items(link) => end,
        failure = broken => Ok(End::Failed(failure)),
    }
}

async fn write_items(link: &Link) -> Result<End> {
    let mut stdout = open(io::stdout())?;
    let stderr = open(io::stderr())?;

    loop {
        let written = match link.receive().await {
            Ok(Item::Data(bytes)) => stdout.write(bytes).await,
            Ok(Item::Stderr(bytes)) => stderr.write(bytes).await,
            // A person at a terminal would not see that the host is done.
            Ok(Item::EndOfOutput) if io::stdin().is_terminal() && io::stdout().is_terminal() => {
                return Ok(End::Exit(Status::Success));
            }
            Ok(Item::EndOfOutput) => {
                let closed = close_stdout();
                // This drops the last descriptor that kept the old one open.
                stdout = open(io::stdout())?;
                closed
            }
            Ok(Item::Exit(status)) => {
                let status = u8::try_from(status).unwrap_or(u8::MAX);
                return Ok(End::Exit(Status::Remote(status)));
            }
            Ok(_) => Ok(()),
            Err(ending) => return Ok(end_of(ending)),
        };

        match written {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Ok(End::Canceled(BROKEN_PIPE));
            }
            Err(error) => {
                return Ok(End::Failed(Failure::new(
                    Code::SESSION_LOST,
                    format!("could not write the host's output: {error}"),
                    "check the file or the program that it goes to",
                )));
            }
        }
    }
}

fn end_of(ending: Ending) -> End {
    match ending.into_failure() {
        Some(failure) => End::Failed(failure),
        None => End::Exit(Status::Success),
    }
}
