//! Reads and writes a standard stream, whether or not it blocks.
//!
//! Another process may share the stream and set `O_NONBLOCK` on it, so its mode is left alone.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::io::Interest;
use tokio::net::unix::pipe;

/// A standard stream, without the standard library's buffer, which would hold bytes back.
pub(super) struct Stream(Arc<File>);

impl Stream {
    pub(super) fn open(stream: impl AsFd) -> io::Result<Self> {
        Ok(Self(Arc::new(stream.as_fd().try_clone_to_owned()?.into())))
    }

    /// Returns at most `limit` bytes, and none at the end.
    pub(super) async fn read(&self, limit: usize) -> io::Result<Vec<u8>> {
        let read = move |mut file: &File| {
            let mut bytes = vec![0; limit];
            let length = file.read(&mut bytes)?;
            bytes.truncate(length);
            Ok(bytes)
        };
        self.when_ready(Interest::READABLE, read).await
    }

    pub(super) async fn write(&self, bytes: Vec<u8>) -> io::Result<()> {
        let bytes = Arc::new(bytes);
        let mut written = 0;
        while written < bytes.len() {
            let bytes = bytes.clone();
            let write = move |mut file: &File| file.write(&bytes[written..]);
            written += match self.when_ready(Interest::WRITABLE, write).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                length => length,
            };
        }
        Ok(())
    }

    /// Runs `operation` on a thread that may block, and again once the stream is ready for it.
    async fn when_ready<T: Send + 'static>(
        &self,
        interest: Interest,
        operation: impl Fn(&File) -> io::Result<T> + Clone + Send + 'static,
    ) -> io::Result<T> {
        loop {
            let file = self.0.clone();
            let operation = operation.clone();
            match tokio::task::spawn_blocking(move || operation(&file)).await? {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.ready(interest).await?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    /// Waits until the stream is ready. Tokio's pipes can watch a socket or a terminal too.
    async fn ready(&self, interest: Interest) -> io::Result<()> {
        let file = self.0.try_clone()?;
        if interest.is_readable() {
            pipe::Receiver::from_file_unchecked(file)?.readable().await
        } else {
            pipe::Sender::from_file_unchecked(file)?.writable().await
        }
    }
}

/// Closes standard output. Its reader gets end-of-file once every [`Stream`] for it is dropped.
pub(super) fn close_stdout() -> io::Result<()> {
    // A socket may be standard input too, and so stay open. On anything else this fails.
    let socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let _ = socket.shutdown(Shutdown::Write);

    let null = File::options().write(true).open("/dev/null")?;
    Ok(rustix::stdio::dup2_stdout(null)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn streams_that_do_not_block_carry_every_byte() {
        let (near, far) = UnixStream::pair().unwrap();
        let [writer, reader] = [near, far].map(|socket| {
            socket.set_nonblocking(true).unwrap();
            Stream::open(socket).unwrap()
        });
        let sent: Vec<u8> = (0..=250).cycle().take(2_000_000).collect();

        let write = async {
            writer.write(sent.clone()).await.unwrap();
            drop(writer);
        };
        let read = async {
            let mut received = Vec::new();
            loop {
                match reader.read(4096).await.unwrap() {
                    bytes if bytes.is_empty() => return received,
                    bytes => received.extend(bytes),
                }
            }
        };
        let (received, ()) = tokio::join!(read, write);
        assert!(received == sent);
    }
}
