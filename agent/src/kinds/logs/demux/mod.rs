//! Splits the collecting script's output into files, and redacts and limits them on the way.
//!
//! Nothing here does I/O. The script marks its own lines with a boundary:
//!
//! ```text
//! BOUNDARY file NAME
//! the file's content, and one extra line break
//! BOUNDARY end ERRORS
//! BOUNDARY done
//! ```
//!
//! A file starts with `tail` in place of `file` if its command prints at most [`max_lines`].

use std::mem;

use muster_messages::job::{LogRecord, LogsSettings};

use crate::runtime::{KeyFilter, Redactor};

/// The rough size of a record's text. A longer line is split.
const CHUNK_BYTES: usize = 64 * 1024;

const MAX_FILES: usize = 20_000;

/// The typical length of a line in a journal.
const TYPICAL_LINE_BYTES: u64 = 160;

/// Returns the limit for a journal, in lines.
///
/// journalctl can keep the newest lines, but not the newest bytes.
pub(super) fn max_lines(settings: &LogsSettings) -> u64 {
    settings.most_of_a_file().0 / TYPICAL_LINE_BYTES
}

/// Returns a record that appends `text` to a file.
pub(super) fn text_record(file: &str, text: String) -> LogRecord {
    LogRecord {
        file: file.to_owned(),
        text: Some(text),
        missing: None,
    }
}

/// Returns a record that says why a file, or a part of it, is missing.
pub(super) fn missing_record(file: &str, reason: String) -> LogRecord {
    LogRecord {
        file: file.to_owned(),
        text: None,
        missing: Some(reason),
    }
}

/// Turns one machine's stream of bytes into records.
pub(super) struct LogDemuxer<'a> {
    /// The boundary, and the space after it.
    prefix: String,
    settings: &'a LogsSettings,
    redactor: &'a Redactor,
    partial_line: Vec<u8>,
    current: Option<OpenFile>,
    records: Vec<LogRecord>,
    total_files: usize,
    total_bytes: u64,
    is_done: bool,
}

/// The file whose content is arriving.
#[derive(Default)]
struct OpenFile {
    name: String,
    /// Whole lines that have yet to be redacted.
    buffer: Vec<u8>,
    bytes: u64,
    lines: u64,
    /// Whether its command prints at most [`max_lines`].
    is_tail: bool,
    key_filter: KeyFilter,
}

impl OpenFile {
    /// Empties the buffer into a redacted record.
    fn flush(&mut self, redactor: &Redactor) -> LogRecord {
        let buffer = mem::take(&mut self.buffer);
        // A log may hold any bytes, and the rest of it is still worth having.
        let text = self.key_filter.apply(&String::from_utf8_lossy(&buffer));
        text_record(&self.name, redactor.log(&text))
    }

    /// Returns whether the script has cut the file short, going by its size.
    fn is_capped(&self, settings: &LogsSettings) -> bool {
        self.bytes > settings.most_of_a_file().0
            || (self.is_tail && self.lines > max_lines(settings))
    }
}

impl<'a> LogDemuxer<'a> {
    pub(super) fn new(boundary: &str, settings: &'a LogsSettings, redactor: &'a Redactor) -> Self {
        Self {
            prefix: format!("{boundary} "),
            settings,
            redactor,
            partial_line: Vec::new(),
            current: None,
            records: Vec::new(),
            total_files: 0,
            total_bytes: 0,
            is_done: false,
        }
    }

    /// Returns whether the script has ended, or the machine has sent all that is allowed.
    pub(super) fn is_done(&self) -> bool {
        self.is_done
    }

    /// Returns the records that have been completed since the last call.
    pub(super) fn take_records(&mut self) -> Vec<LogRecord> {
        mem::take(&mut self.records)
    }

    /// Takes in the next bytes of the stream.
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        let mut unread = mem::take(&mut self.partial_line);
        unread.extend_from_slice(bytes);

        let mut rest = unread.as_slice();
        while !self.is_done
            && let Some((line, after)) = split_line(rest)
        {
            match line.strip_prefix(self.prefix.as_bytes()) {
                Some(directive) => self.on_directive(&String::from_utf8_lossy(directive)),
                None => self.on_content(line),
            }
            rest = after;
        }
        self.partial_line = rest.to_vec();

        self.total_bytes += bytes.len() as u64;
        self.enforce_limits();
    }

    /// Begins a file whose command prints at most [`max_lines`], as a `tail` line does.
    pub(super) fn start_tail(&mut self, name: &str) {
        self.start_file(name).is_tail = true;
    }

    /// Ends a stream that was the content of one file, with no boundary lines.
    pub(super) fn finish_single_file(&mut self) {
        let prefix = &self.prefix;
        let ending = format!("\n{prefix}end\n{prefix}done\n");
        self.feed(ending.as_bytes());
    }

    /// Ends the stream early, and notes why the rest is missing.
    pub(super) fn interrupt(&mut self, cause: &str) {
        let mut name = "*";
        if let Some(file) = &mut self.current {
            self.records.push(file.flush(self.redactor));
            name = &file.name;
        }

        let reason = format!("truncated, and later files were skipped: {cause}");
        self.records.push(missing_record(name, reason));
        self.is_done = true;
    }

    fn enforce_limits(&mut self) {
        let limit = self.settings.most_of_a_target();
        let has_too_many_bytes = self.total_bytes > limit.0.max(CHUNK_BYTES as u64);

        if !self.is_done && (has_too_many_bytes || self.total_files > MAX_FILES) {
            self.interrupt(&format!(
                "the machine reached its limit of {limit}, or has too many files"
            ));
        }
    }

    fn on_directive(&mut self, directive: &str) {
        let directive = directive.trim_end();
        match directive.split_once(' ').unwrap_or((directive, "")) {
            ("file", name) => _ = self.start_file(name),
            ("tail", name) => self.start_tail(name),
            ("end", errors) => self.end_file(errors),
            _ => self.is_done = true,
        }
    }

    fn start_file(&mut self, name: &str) -> &mut OpenFile {
        self.total_files += 1;
        self.current.insert(OpenFile {
            name: self.redactor.line(name),
            ..OpenFile::default()
        })
    }

    fn on_content(&mut self, line: &[u8]) {
        let Some(file) = &mut self.current else {
            return;
        };

        // Flushing first keeps the last line in the buffer, where its extra line break is removed.
        if file.buffer.len() >= CHUNK_BYTES {
            self.records.push(file.flush(self.redactor));
        }
        file.buffer.extend_from_slice(line);
        file.bytes += line.len() as u64;
        file.lines += 1;
    }

    /// Ends the current file. `errors` is the end of what its command wrote to standard error.
    fn end_file(&mut self, errors: &str) {
        let Some(mut file) = self.current.take() else {
            return;
        };
        // The script adds a line break before each boundary.
        file.buffer.pop();
        let has_content = file.bytes > 1;

        let missing = if file.is_capped(self.settings) {
            let limit = self.settings.most_of_a_file();
            Some(format!("truncated to about {limit}"))
        } else if ends_with_exit_status(errors) {
            Some(self.redactor.line(errors))
        } else {
            None
        };

        if has_content || missing.is_none() {
            self.records.push(file.flush(self.redactor));
        }
        if let Some(reason) = missing {
            self.records.push(missing_record(&file.name, reason));
        }
    }
}

/// Returns whether `errors` ends with the `(exit status N)` that the script adds on a failure.
fn ends_with_exit_status(errors: &str) -> bool {
    errors.ends_with(')') && errors.contains("(exit status")
}

/// Splits off the first line, or the first chunk of a very long one, if either is complete.
///
/// A long line is split between words if possible, so that no secret is cut in two.
fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    if let Some(line_break) = memchr::memchr(b'\n', bytes) {
        return Some(bytes.split_at(line_break + 1));
    }

    let chunk = bytes.get(..CHUNK_BYTES)?;
    let length = match memchr::memrchr(b' ', chunk) {
        Some(space) if space > CHUNK_BYTES / 2 => space + 1,
        _ => CHUNK_BYTES,
    };
    Some(bytes.split_at(length))
}

#[cfg(test)]
mod tests;
