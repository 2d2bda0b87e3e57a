//! Encrypts a command's output, and has the coordinator store it while the command runs.

use std::time::Duration;

use muster_messages::exec::{ExecAccess, OutputPart, OutputProgress};
use muster_messages::failure::{Code, Failure};
use muster_messages::wire;
use tokio::time::Instant;

use super::filter::Filter;
use crate::host::{Exit, Stream};
use crate::runtime::transfer::store_part;
use crate::runtime::{Abort, Claim};

/// Each part makes the next one wait this much longer, so a command that writes a line every second
/// for hours does not use up the parts.
const DELAY_PER_PART: Duration = Duration::from_millis(5);
/// The parts that are kept for full ones and the last. The largest output needs about 260.
const RESERVED_PARTS: u64 = 300;

/// The output of one command.
pub(super) struct Output<'a> {
    claim: &'a Claim,
    key: &'a str,
    stdout: Buffer<'a>,
    stderr: Buffer<'a>,
    progress: OutputProgress,
    last_stored: Instant,
    /// Why the output can't be stored. The command is still followed to its end.
    refusal: Option<Failure>,
}

/// The text of one stream that is not stored yet.
struct Buffer<'a> {
    filter: Filter<'a>,
    /// How many more bytes an earlier attempt has stored.
    to_skip: usize,
    text: String,
}

impl Buffer<'_> {
    fn append(&mut self, text: &str) {
        self.text += &text[text.ceil_char_boundary(self.to_skip)..];
        self.to_skip = self.to_skip.saturating_sub(text.len());
    }

    fn take(&mut self, max_bytes: usize) -> String {
        let end = self.text.floor_char_boundary(max_bytes);
        self.text.drain(..end).collect()
    }
}

impl<'a> Output<'a> {
    /// Continues the output of earlier attempts. `limit` is for each of the two streams.
    pub(super) fn new(claim: &'a Claim, access: &'a ExecAccess, limit: usize) -> Self {
        let progress = access.earlier.unwrap_or_default();
        let buffer = |to_skip| Buffer {
            filter: Filter::new(&claim.redactor, limit),
            to_skip,
            text: String::new(),
        };

        Self {
            claim,
            key: &access.output_key,
            stdout: buffer(progress.stdout_bytes),
            stderr: buffer(progress.stderr_bytes),
            progress,
            last_stored: Instant::now(),
            refusal: None,
        }
    }

    /// Adds what the command has written, and stores each part that it fills.
    pub(super) async fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Abort> {
        let buffer = self.buffer(stream);
        let text = buffer.filter.push(bytes);
        buffer.append(&text);
        self.store_full_parts().await
    }

    /// Notes that the host has not kept all of a stream.
    pub(super) fn mark_truncated(&mut self, stream: Stream) {
        self.buffer(stream).filter.mark_truncated();
    }

    /// Stores the lines so far, unless the last ones were stored only just now.
    pub(super) async fn flush(&mut self) -> Result<(), Abort> {
        let parts = self.progress.parts;
        let is_due = parts + RESERVED_PARTS < OutputPart::MAX_COUNT
            && self.last_stored.elapsed() >= DELAY_PER_PART * parts as u32;

        if is_due && self.unstored_bytes() > 0 {
            self.store_part().await?;
        }
        Ok(())
    }

    /// Stores the rest, with the exit status if it is known. Returns why some output was not stored.
    pub(super) async fn finish(mut self, exit: Option<Exit>) -> Result<Option<Failure>, Abort> {
        for buffer in [&mut self.stdout, &mut self.stderr] {
            let rest = buffer.filter.finish(exit.is_some());
            buffer.append(&rest);
        }
        self.store_full_parts().await?;

        if let Some(exit) = exit {
            self.progress.exit_status = Some(exit.status);
            self.progress.is_timed_out = exit.is_timed_out;
        }
        if exit.is_some() || self.unstored_bytes() > 0 {
            self.store_part().await?;
        }
        Ok(self.refusal)
    }

    fn buffer(&mut self, stream: Stream) -> &mut Buffer<'a> {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }

    fn unstored_bytes(&self) -> usize {
        self.stdout.text.len() + self.stderr.text.len()
    }

    async fn store_full_parts(&mut self) -> Result<(), Abort> {
        while self.unstored_bytes() > OutputPart::MAX_BYTES {
            self.store_part().await?;
        }
        Ok(())
    }

    async fn store_part(&mut self) -> Result<(), Abort> {
        let position = self.progress.parts;
        let part = self.next_part();
        if self.refusal.is_some() {
            return Ok(());
        }

        let sealed = muster_bus::seal_bytes(self.key, &wire::encode(&part)).map_err(|error| {
            let fix = "run `muster doctor` to check the coordinator";
            Failure::new(Code::TRANSFER_LOST, error.to_string(), fix)
        })?;
        match store_part(self.claim, position, sealed).await {
            Err(Abort::Failed(refusal)) => self.refusal = Some(refusal),
            result => result?,
        }
        self.last_stored = Instant::now();
        Ok(())
    }

    fn next_part(&mut self) -> OutputPart {
        let mut part = OutputPart::default();
        part.stdout = self.stdout.take(OutputPart::MAX_BYTES);
        part.stderr = self.stderr.take(OutputPart::MAX_BYTES - part.stdout.len());

        let progress = &mut self.progress;
        progress.parts += 1;
        progress.stdout_bytes += part.stdout.len();
        progress.stderr_bytes += part.stderr.len();
        progress.is_truncated |= self.stdout.filter.is_truncated();
        progress.is_truncated |= self.stderr.filter.is_truncated();
        part.progress = *progress;
        part
    }
}
