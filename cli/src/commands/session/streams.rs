//! Copies between a session and this process's standard streams.

use std::io;
use std::os::fd::AsFd;

use muster_bus::relay::{Ending, Link, MAX_DATA_BYTES};
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::{Item, Start};
use rustix::io::Errno;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::open::End;
use crate::error::{Error, Result, Status};

/// The status with which a shell reports a program whose reader has gone.
const BROKEN_PIPE: Status = Status::Remote(141);

/// Has the agent connect to the host. Returns how the session has ended, if that fails.
pub(super) async fn start(link: &Link, start: Start) -> Option<End> {
    link.send(Item::Start(Box::new(start))).await;
    link.receive().await.err().map(end_of)
}

/// Opens a standard stream without the standard library's buffer, which would hold bytes back.
fn unbuffered(stream: impl AsFd) -> Result<File> {
    match stream.as_fd().try_clone_to_owned() {
        Ok(descriptor) => Ok(std::fs::File::from(descriptor).into()),
        Err(error) => Err(Error::bad_input(format!(
            "could not use a standard stream: {error}"
        ))),
    }
}

/// Standard input.
pub(super) struct Input {
    file: File,
    buffer: Vec<u8>,
}

impl Input {
    pub(super) fn open() -> Result<Self> {
        Ok(Self {
            file: unbuffered(io::stdin())?,
            buffer: vec![0; MAX_DATA_BYTES],
        })
    }

    /// Returns the next bytes, or `None` at the end.
    pub(super) async fn read(&mut self) -> Result<Option<Vec<u8>>> {
        match self.file.read(&mut self.buffer).await {
            Ok(0) => Ok(None),
            // This is how nohup says that there is no input.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::BADF) => Ok(None),
            Ok(length) => Ok(Some(self.buffer[..length].to_vec())),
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
    let mut stdout = unbuffered(io::stdout())?;
    let mut stderr = unbuffered(io::stderr())?;

    loop {
        let written = match link.receive().await {
            Ok(Item::Data(bytes)) => write(&mut stdout, &bytes).await,
            Ok(Item::Stderr(bytes)) => write(&mut stderr, &bytes).await,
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
                return Ok(End::Exit(BROKEN_PIPE));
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

async fn write(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes).await?;
    file.flush().await
}

fn end_of(ending: Ending) -> End {
    match ending.into_failure() {
        Some(failure) => End::Failed(failure),
        None => End::Exit(Status::Success),
    }
}
