//! Uploads a file: over SFTP if the server has it, and otherwise through `dd`.

use std::io::SeekFrom;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use russh::ChannelMsg;
use russh_sftp::client::{Config, SftpSession};
use russh_sftp::protocol::OpenFlags;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::with_timeout;
use crate::{Error, Output, Session};

const OPERATION: &str = "upload a file";
const LOST: Error = Error::Lost {
    operation: OPERATION,
};
/// How long an upload may make no progress. As a whole it may take any time.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The size of one SFTP write.
const CHUNK_BYTES: usize = 32 * 1024 - 64;
/// How many writes every upload may have in flight.
const GUARANTEED_WRITES: usize = 4;
/// How many more writes it takes to fill the 2 MiB window that OpenSSH grants.
const MAX_EXTRA_WRITES: usize = 124;
/// An upload takes one in this many of the extra writes that are still free.
const SHARE_DIVISOR: usize = 3;

/// The extra writes that all uploads share, since writes in flight are held in memory.
static EXTRA_WRITES: Semaphore = Semaphore::const_new(SHARE_DIVISOR * MAX_EXTRA_WRITES);

impl Session {
    /// Sends `local`, from `offset` on, to the same position in `remote`, as the user who logged
    /// in.
    ///
    /// `progress` is called with each position reached. The caller verifies the file and moves it
    /// into place.
    pub async fn upload(
        &self,
        local: &Path,
        remote: &str,
        offset: u64,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<(), Error> {
        let upload = Upload {
            session: self,
            local,
            remote,
            offset,
            progress,
        };
        match upload.run().await {
            // SFTP's errors do not tell a full disk from a broken link.
            Err(Error::Upload { .. }) if !self.is_alive().await => Err(LOST),
            result => result,
        }
    }
}

/// One call of [`Session::upload`].
struct Upload<'a> {
    session: &'a Session,
    local: &'a Path,
    remote: &'a str,
    offset: u64,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl Upload<'_> {
    async fn run(&self) -> Result<(), Error> {
        let share = EXTRA_WRITES.available_permits() / SHARE_DIVISOR;
        let permit = EXTRA_WRITES.try_acquire_many(share as u32).ok();
        let extra_writes = permit.as_ref().map_or(0, SemaphorePermit::num_permits);

        let sftp = start_sftp(self.session, GUARANTEED_WRITES + extra_writes);
        if let Some(sftp) = unless_stalled(sftp).await? {
            let flags = OpenFlags::CREATE | OpenFlags::WRITE;
            // Opening fails if the server confines SFTP to another part of its disk.
            if let Ok(file) = sftp.open_with_flags(self.remote, flags).await {
                return self.send_by_sftp(file).await;
            }
        }
        self.send_by_dd().await
    }

    async fn send_by_sftp(&self, mut file: russh_sftp::client::fs::File) -> Result<(), Error> {
        file.seek(SeekFrom::Start(self.offset))
            .await
            .map_err(|error| self.error(error))?;
        self.copy_to(&mut file).await?;

        // Writes are pipelined, and only closing reports their errors.
        unless_stalled(async { file.close().await.map_err(|error| self.error(error)) }).await
    }

    async fn send_by_dd(&self) -> Result<(), Error> {
        // The login shell parses this, whichever it is. Every shell reads single quotes alike.
        let command = format!(
            "dd 'of={}' bs=65536 seek={} oflag=seek_bytes conv=notrunc",
            self.remote.replace('\'', ""),
            self.offset
        );
        let channel = unless_stalled(self.session.start(&command)).await?;
        let (mut reader, writer) = channel.split();
        let mut exit = pin!(Output::collect(&mut reader));
        let mut stdin = Box::pin(writer.make_writer());

        tokio::select! {
            early_exit = &mut exit => return Err(self.error(dd_error(&early_exit?))),
            copied = self.copy_to(&mut stdin) => copied?,
        }

        let output = unless_stalled(async {
            let _ = writer.eof().await;
            exit.await
        })
        .await?;
        if output.status != 0 {
            return Err(self.error(dd_error(&output)));
        }
        Ok(())
    }

    /// Writes the local file to `sink`, from the offset on.
    async fn copy_to(&self, sink: &mut (impl AsyncWrite + Unpin)) -> Result<(), Error> {
        let unreadable = |error| Error::file(self.local, error);
        let mut file = tokio::fs::File::open(self.local)
            .await
            .map_err(unreadable)?;
        let mut position = file
            .seek(SeekFrom::Start(self.offset))
            .await
            .map_err(unreadable)?;

        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let length = file.read(&mut chunk).await.map_err(unreadable)?;
            if length == 0 {
                return Ok(());
            }

            let write = sink.write_all(&chunk[..length]);
            unless_stalled(async { write.await.map_err(|error| self.error(error)) }).await?;
            position += length as u64;
            (self.progress)(position);
        }
    }

    fn error(&self, reason: impl ToString) -> Error {
        Error::Upload {
            path: self.remote.to_owned(),
            reason: reason.to_string(),
        }
    }
}

/// Starts SFTP. Returns `None` if the server has none, or if the output of a login script has
/// garbled it.
async fn start_sftp(
    session: &Session,
    max_concurrent_writes: usize,
) -> Result<Option<SftpSession>, Error> {
    let mut channel = session.open_channel().await?;
    let requested = channel.request_subsystem(true, "sftp").await;
    requested.map_err(|_| LOST)?;
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => break,
            Some(ChannelMsg::Failure) | None => {
                channel.close().await.map_err(|_| LOST)?;
                return Ok(None);
            }
            Some(_) => {}
        }
    }

    let config = Config {
        max_concurrent_writes,
        ..Config::default()
    };
    let Ok(sftp) = SftpSession::new_with_config(channel.into_stream(), config).await else {
        return Ok(None);
    };
    sftp.set_timeout(STALL_TIMEOUT.as_secs());
    Ok(Some(sftp))
}

async fn unless_stalled<T>(step: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    with_timeout(STALL_TIMEOUT, OPERATION, step).await
}

/// Returns dd's error message. It is not the last line, because dd prints its statistics after it.
fn dd_error(output: &Output) -> String {
    match output.stderr.lines().rfind(|line| line.starts_with("dd: ")) {
        Some(line) => line.to_owned(),
        None => output.last_line(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_of_dd_is_found_above_its_statistics() {
        let output = Output {
            status: 1,
            stdout: String::new(),
            stderr: "dd: error writing '/dev/full': No space left on device\n\
                     0+1 records in\n\
                     0+0 records out\n\
                     0 bytes copied, 5.1e-05 s, 0.0 kB/s\n"
                .to_owned(),
        };
        assert!(dd_error(&output).ends_with("No space left on device"));
    }
}
