//! Sending a file.

use std::io::SeekFrom;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use russh::ChannelMsg;
use russh_sftp::client::{Config, SftpSession};
use russh_sftp::protocol::OpenFlags;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::within;
use crate::exec::finish;
use crate::{Error, Output, Session};

const OPERATION: &str = "upload a file";
/// An upload may take any time, so long as it moves.
const STALL_LIMIT: Duration = Duration::from_secs(120);
const PING_LIMIT: Duration = Duration::from_secs(10);
/// The size of one SFTP write.
const CHUNK: usize = 32 * 1024 - 64;
/// How many writes every upload may have in flight.
const OWN_WRITES: usize = 4;
/// With so many more, it keeps the 2 MiB window that OpenSSH grants full.
const EXTRA_WRITES: usize = 124;

/// Writes in flight are held in memory, so all uploads share these.
static SPARE_WRITES: Semaphore = Semaphore::const_new(3 * EXTRA_WRITES);

impl Session {
    /// Sends `local`, from `offset` on, to the same position in `remote`, as the user who logged in.
    ///
    /// `progress` gets the position reached. The caller verifies the file and moves it into place.
    pub async fn upload(
        &self,
        local: &Path,
        remote: &str,
        offset: u64,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<(), Error> {
        let source = Source {
            path: local,
            offset,
            progress,
        };
        match self.upload_by_any_means(&source, remote).await {
            Err(Error::Upload { .. }) if !self.is_alive().await => Err(Error::Lost {
                operation: OPERATION,
            }),
            result => result,
        }
    }

    async fn upload_by_any_means(&self, source: &Source<'_>, remote: &str) -> Result<(), Error> {
        let failed = |reason: String| Error::Upload {
            path: remote.to_owned(),
            reason,
        };
        let share = SPARE_WRITES
            .try_acquire_many((SPARE_WRITES.available_permits() / 3) as u32)
            .ok();
        let writes = OWN_WRITES + share.as_ref().map_or(0, SemaphorePermit::num_permits);
        let Some(sftp) = within(STALL_LIMIT, OPERATION, self.sftp(writes)).await? else {
            return self.upload_by_command(source, remote, &failed).await;
        };
        // A server may confine SFTP to another part of its disk.
        let Ok(mut file) = sftp
            .open_with_flags(remote, OpenFlags::CREATE | OpenFlags::WRITE)
            .await
        else {
            drop(sftp);
            return self.upload_by_command(source, remote, &failed).await;
        };
        file.seek(SeekFrom::Start(source.offset))
            .await
            .map_err(|error| failed(error.to_string()))?;
        source.send(&mut file, &failed).await?;
        // Writes are pipelined, and only closing reports their errors.
        within(STALL_LIMIT, OPERATION, async {
            file.close()
                .await
                .map_err(|error| failed(error.to_string()))
        })
        .await
    }

    async fn upload_by_command(
        &self,
        source: &Source<'_>,
        remote: &str,
        failed: &Failed<'_>,
    ) -> Result<(), Error> {
        // The login shell parses this, whichever it is. Every shell reads single quotes alike.
        let command = format!(
            "dd 'of={}' bs=65536 seek={} oflag=seek_bytes conv=notrunc",
            remote.replace('\'', ""),
            source.offset
        );
        let (mut replies, requests) = within(STALL_LIMIT, OPERATION, self.start(&command))
            .await?
            .split();
        let mut exit = pin!(finish(&mut replies));
        let mut input = Box::pin(requests.make_writer());
        let output = tokio::select! {
            early = &mut exit => return Err(failed(complaint(&early?))),
            sent = source.send(&mut input, failed) => {
                sent?;
                within(STALL_LIMIT, OPERATION, async {
                    let _ = requests.eof().await;
                    exit.await
                }).await?
            }
        };
        if output.status == 0 {
            Ok(())
        } else {
            Err(failed(complaint(&output)))
        }
    }

    /// `None` if the server has no SFTP, or if a login script that prints something has garbled it.
    async fn sftp(&self, max_concurrent_writes: usize) -> Result<Option<SftpSession>, Error> {
        let lost = |_| Error::Lost {
            operation: OPERATION,
        };
        let mut channel = self.channel().await?;
        channel
            .request_subsystem(true, "sftp")
            .await
            .map_err(lost)?;
        loop {
            match channel.wait().await {
                Some(ChannelMsg::Success) => break,
                Some(ChannelMsg::Failure) | None => {
                    return channel.close().await.map(|()| None).map_err(lost);
                }
                Some(_) => {}
            }
        }
        let config = Config {
            max_concurrent_writes,
            ..Config::default()
        };
        let sftp = SftpSession::new_with_config(channel.into_stream(), config)
            .await
            .ok();
        Ok(sftp.inspect(|sftp| sftp.set_timeout(STALL_LIMIT.as_secs())))
    }

    /// SFTP's errors don't tell a full disk from a broken link.
    async fn is_alive(&self) -> bool {
        tokio::time::timeout(PING_LIMIT, self.handle.send_ping())
            .await
            .is_ok()
            && !self.handle.is_closed()
    }
}

/// dd prints its statistics after its error.
fn complaint(output: &Output) -> String {
    output
        .stderr
        .lines()
        .rfind(|line| line.starts_with("dd: "))
        .map_or_else(|| output.last_words(), str::to_owned)
}

type Failed<'a> = dyn Fn(String) -> Error + Sync + 'a;

struct Source<'a> {
    path: &'a Path,
    offset: u64,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl Source<'_> {
    async fn send(
        &self,
        sink: &mut (impl AsyncWrite + Unpin),
        failed: &Failed<'_>,
    ) -> Result<(), Error> {
        let unreadable = |source| Error::File {
            path: self.path.to_owned(),
            source,
        };
        let mut file = tokio::fs::File::open(self.path).await.map_err(unreadable)?;
        let mut position = file
            .seek(SeekFrom::Start(self.offset))
            .await
            .map_err(unreadable)?;
        let mut chunk = vec![0; CHUNK];
        loop {
            let length = file.read(&mut chunk).await.map_err(unreadable)?;
            if length == 0 {
                return Ok(());
            }
            let write = async {
                sink.write_all(&chunk[..length])
                    .await
                    .map_err(|error| failed(error.to_string()))
            };
            within(STALL_LIMIT, OPERATION, write).await?;
            position += length as u64;
            (self.progress)(position);
        }
    }
}
