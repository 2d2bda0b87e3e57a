//! Writes to standard output and standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use indicatif::MultiProgress;
use serde::Serialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::format::{Format, LogFormat};

/// The part of the terminal that the live display redraws.
pub(super) static LIVE_AREA: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The first error in writing results.
static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Standard error, written so that the text ends up above the live display.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LIVE_AREA.suspend(|| io::stderr().write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends Muster's log to standard error, at the level in `MUSTER_LOG`.
pub(crate) fn start_logging(is_service: bool, format: LogFormat) {
    let default_level = if is_service {
        LevelFilter::INFO
    } else {
        LevelFilter::WARN
    };
    let level = std::env::var("MUSTER_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(default_level);

    // Other crates stay silent at any level, since their debug logs hold what crosses the wire.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("muster", level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false);

    match format {
        LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
        LogFormat::Text if is_service => registry.with(lines).init(),
        LogFormat::Text => registry.with(lines.without_time()).init(),
    }
}

/// Prints a line on standard error.
pub(crate) fn note(line: &str) {
    let _ = Stderr.write_all(format!("{line}\n").as_bytes());
}

/// Prints text on standard output. A reader that has gone, as `head` does, does not stop the job.
pub(crate) fn result(text: &str) {
    if let Err(error) = writeln!(io::stdout(), "{text}") {
        let _ = WRITE_ERROR.set(error);
    }
}

/// Writes what a command on a host wrote, above the live display.
///
/// On a terminal it also ends the last line, which the live display would otherwise draw over.
pub(crate) fn relay(stdout: &str, stderr: &str) {
    fn write_to(mut stream: impl Write + IsTerminal, text: &str) -> io::Result<()> {
        stream.write_all(text.as_bytes())?;
        if stream.is_terminal() && !text.is_empty() && !text.ends_with('\n') {
            stream.write_all(b"\n")?;
        }
        stream.flush()
    }

    LIVE_AREA.suspend(|| {
        let written = [
            write_to(io::stdout(), stdout),
            write_to(io::stderr(), stderr),
        ];
        if let Some(error) = written.into_iter().find_map(Result::err) {
            let _ = WRITE_ERROR.set(error);
        }
    });
}

/// Whether a write to standard output has failed, or one of [`relay`] to standard error.
pub(crate) fn is_stdout_closed() -> bool {
    WRITE_ERROR.get().is_some()
}

/// Returns why results were lost, unless it is only that their reader has gone.
pub(crate) fn write_error() -> Option<&'static io::Error> {
    WRITE_ERROR
        .get()
        .filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
}

/// Prints JSON on standard output: on one line for `-o jsonl`, and otherwise indented.
pub(crate) fn document(format: Format, value: &impl Serialize) {
    let json = if format == Format::Jsonl {
        serde_json::to_string(value)
    } else {
        serde_json::to_string_pretty(value)
    };
    result(&json.expect("Muster's messages are plain data"));
}
