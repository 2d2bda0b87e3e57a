//! Sends a file to `dd` on the host, so that an upload needs no SFTP and can resume at any byte.

use std::io::SeekFrom;
use std::path::Path;
use std::time::Duration;

use russh::{ChannelWriteHalf, client};
use tokio::io::{AsyncReadExt, AsyncSeekExt, BufReader};
use tokio::sync::oneshot;

use crate::error::with_timeout;
use crate::{Error, quote};

const OPERATION: &str = "upload a file";
/// How long an upload may make no progress. As a whole it may take any time.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// How much of the file is read at once.
const READ_BYTES: usize = 4 * CHUNK_BYTES;
/// How much is sent at once. russh copies ten or more chunks into a buffer that never shrinks, and
/// an agent has one such buffer for each of hundreds of hosts.
const CHUNK_BYTES: usize = 12 * 1024;

/// A file for [`Session::upload_and_run`](crate::Session::upload_and_run).
pub struct Upload<'a> {
    local: &'a Path,
    remote: &'a str,
    size: u64,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl<'a> Upload<'a> {
    /// Describes the upload of `local` to the path `remote`, whose directory is created or given to root.
    ///
    /// A shorter file at that path is continued. `progress` is called with each position reached.
    pub async fn new(
        local: &'a Path,
        remote: &'a str,
        progress: &'a (dyn Fn(u64) + Sync),
    ) -> Result<Self, Error> {
        let metadata = tokio::fs::metadata(local).await;
        Ok(Self {
            local,
            remote,
            size: metadata.map_err(|error| Error::file(local, error))?.len(),
            progress,
        })
    }

    /// Returns the commands that receive the file on the shell's own input.
    pub(crate) fn receive_script(&self, offset_marker: &str) -> String {
        let path = quote(self.remote);
        let size = self.size;
        let receive = include_str!("receive.sh");
        format!("(path={path} size={size} marker={offset_marker}\n{receive}) || exit")
    }

    /// Waits for the host to say how much it has, and then sends the rest.
    pub(crate) async fn send_from(
        &self,
        offset: oneshot::Receiver<u64>,
        writer: &ChannelWriteHalf<client::Msg>,
    ) -> Result<(), Error> {
        match unless_stalled(offset).await? {
            Ok(offset) => self.send(offset, writer).await,
            Err(_) => Ok(()),
        }
    }

    /// Sends the file from `offset` on. If the channel closes, it stops, and the reader learns why.
    pub(crate) async fn send(
        &self,
        offset: u64,
        writer: &ChannelWriteHalf<client::Msg>,
    ) -> Result<(), Error> {
        let unreadable = |error| Error::file(self.local, error);
        let opened = tokio::fs::File::open(self.local).await;
        let mut file = BufReader::with_capacity(READ_BYTES, opened.map_err(unreadable)?);
        let moved = file.seek(SeekFrom::Start(offset)).await;
        let mut position = moved.map_err(unreadable)?;

        // Never more than `size`, even if the file has grown: the shell would run the rest.
        while position < self.size {
            let length = (self.size - position).min(CHUNK_BYTES as u64);
            let mut chunk = vec![0; length as usize];
            file.read_exact(&mut chunk).await.map_err(unreadable)?;

            if unless_stalled(writer.data_bytes(chunk)).await?.is_err() {
                break;
            }
            position += length;
            (self.progress)(position);
        }
        Ok(())
    }

    pub(crate) fn error(&self, reason: String) -> Error {
        let path = self.remote.to_owned();
        Error::Upload { path, reason }
    }
}

pub(crate) async fn unless_stalled<T>(step: impl Future<Output = T>) -> Result<T, Error> {
    with_timeout(STALL_TIMEOUT, OPERATION, async { Ok(step.await) }).await
}
