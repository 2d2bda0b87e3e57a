//! Sending a file.

use std::io::SeekFrom;
use std::path::Path;
use std::time::Duration;

use russh::ChannelMsg;
use russh_sftp::client::{Config, SftpSession};
use russh_sftp::protocol::OpenFlags;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWrite, AsyncWriteExt};

use crate::error::within;
use crate::{Error, Session};

const OPERATION: &str = "upload a file";
/// An upload may take any time, so long as it moves.
const STALL_LIMIT: Duration = Duration::from_secs(120);
const CHUNK: usize = 128 * 1024;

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
        let source = Source { path: local, offset, progress };
        let failed = |reason: String| self.upload_error(remote, reason);
        let sftp =
            within(STALL_LIMIT, OPERATION, self.sftp()).await?.ok_or_else(|| failed("it has no SFTP".to_owned()))?;
        let opened = sftp.open_with_flags(remote, OpenFlags::CREATE | OpenFlags::WRITE).await;
        let mut file = opened.map_err(|error| failed(error.to_string()))?;
        file.seek(SeekFrom::Start(offset)).await.map_err(|error| failed(error.to_string()))?;
        source.send(&mut file, &failed).await?;
        // Writes are pipelined, and only closing reports their errors.
        within(STALL_LIMIT, OPERATION, async { file.close().await.map_err(|error| failed(error.to_string())) }).await
    }

    async fn sftp(&self) -> Result<Option<SftpSession>, Error> {
        let lost = |_| Error::Lost { operation: OPERATION };
        let mut channel = self.handle.channel_open_session().await.map_err(lost)?;
        channel.request_subsystem(true, "sftp").await.map_err(lost)?;
        loop {
            match channel.wait().await {
                Some(ChannelMsg::Success) => break,
                Some(ChannelMsg::Failure) | None => return Ok(None),
                Some(_) => {}
            }
        }
        // 64 writes of 32 KiB fill the 2 MiB window that OpenSSH grants.
        let config = Config { max_concurrent_writes: 64, ..Config::default() };
        let sftp = SftpSession::new_with_config(channel.into_stream(), config).await.ok();
        Ok(sftp.inspect(|sftp| sftp.set_timeout(STALL_LIMIT.as_secs())))
    }

    fn upload_error(&self, path: &str, reason: String) -> Error {
        if self.handle.is_closed() {
            Error::Lost { operation: OPERATION }
        } else {
            Error::Upload { path: path.to_owned(), reason }
        }
    }
}

struct Source<'a> {
    path: &'a Path,
    offset: u64,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl Source<'_> {
    async fn send(
        &self,
        sink: &mut (impl AsyncWrite + Unpin),
        failed: &(dyn Fn(String) -> Error + Sync),
    ) -> Result<(), Error> {
        let unreadable = |source| Error::File { path: self.path.to_owned(), source };
        let mut file = tokio::fs::File::open(self.path).await.map_err(unreadable)?;
        let mut position = file.seek(SeekFrom::Start(self.offset)).await.map_err(unreadable)?;
        let mut chunk = vec![0; CHUNK];
        loop {
            let length = file.read(&mut chunk).await.map_err(unreadable)?;
            if length == 0 {
                return Ok(());
            }
            let write = async { sink.write_all(&chunk[..length]).await.map_err(|error| failed(error.to_string())) };
            within(STALL_LIMIT, OPERATION, write).await?;
            position += length as u64;
            (self.progress)(position);
        }
    }
}
