//! Writes collected files to the task's output, and keeps count of what is missing.

use std::collections::BTreeSet;
use std::time::Duration;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::job::LogRecord;
use muster_messages::task::LogsOrder;
use muster_messages::wire::sha256_hex;
use tokio::io::AsyncReadExt;
use tokio::process::Child;

use super::demux::{self, LogDemuxer};
use crate::host::Script;
use crate::runtime::transfer::Output;
use crate::runtime::{Abort, Claim, KeyFilter, Outcome};

/// How long a command may print nothing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// How many lines of a file that is held in memory go into one record.
const LINES_PER_RECORD: usize = 1000;

/// The output of a running command.
pub(super) enum CommandOutput {
    Ssh(muster_ssh::Streaming),
    Docker(Box<Child>),
}

impl CommandOutput {
    /// Returns the next bytes, `None` at the end, or why the output has broken off.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, String> {
        match self {
            Self::Ssh(stream) => stream
                .next(IDLE_TIMEOUT)
                .await
                .map_err(|error| describe(&error)),
            Self::Docker(child) => read_docker(child).await,
        }
    }
}

async fn read_docker(child: &mut Child) -> Result<Option<Vec<u8>>, String> {
    let stdout = child.stdout.as_mut().ok_or("docker has no output")?;
    let mut bytes = Vec::with_capacity(32 * 1024);

    match tokio::time::timeout(IDLE_TIMEOUT, stdout.read_buf(&mut bytes)).await {
        Ok(Ok(0)) => Ok(None),
        Ok(Ok(_)) => Ok(Some(bytes)),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("timed out waiting for output from docker".to_owned()),
    }
}

/// The files that one task has collected so far.
pub(super) struct Collection<'a> {
    pub(super) claim: &'a Claim,
    pub(super) order: &'a LogsOrder,
    output: Output<'a>,
    /// The files that have some text.
    files: BTreeSet<String>,
    /// The files that are missing or truncated, each with the reason.
    gaps: Vec<String>,
}

impl<'a> Collection<'a> {
    /// Reports that collecting begins.
    pub(super) async fn start(claim: &'a Claim, order: &'a LogsOrder) -> Result<Self, Abort> {
        claim.step(Step::Collect, "collecting").await?;
        Ok(Self {
            claim,
            order,
            output: Output::new(claim),
            files: BTreeSet::new(),
            gaps: Vec::new(),
        })
    }

    /// Returns the script that prints a machine's log files, for [`Self::add_script_output`].
    pub(super) fn script(&self) -> Script {
        let settings = &self.order.settings;
        let minutes = match settings.since {
            Some(since) => since.duration().as_secs().div_ceil(60).to_string(),
            None => String::new(),
        };

        Script::new("collect logs", include_str!("collect.sh"))
            .with("boundary", &self.boundary())
            .with("max_bytes", &settings.most_of_a_file().0.to_string())
            .with("max_lines", &demux::max_lines(settings).to_string())
            .with("minutes", &minutes)
    }

    /// Adds each of the files that [`Self::script`] prints.
    pub(super) async fn add_script_output(&mut self, output: CommandOutput) -> Result<(), Abort> {
        let demuxer = self.demuxer();
        self.add_output(output, demuxer, |demuxer| {
            demuxer.interrupt("the shell ended early")
        })
        .await
    }

    /// Adds all that a command prints, as one file. The command must print at most `max_lines`.
    pub(super) async fn add_output_as(
        &mut self,
        file: &str,
        output: CommandOutput,
    ) -> Result<(), Abort> {
        let mut demuxer = self.demuxer();
        demuxer.start_tail(file);
        self.add_output(output, demuxer, LogDemuxer::finish_single_file)
            .await
    }

    /// Adds a file that is small enough to be held in memory.
    pub(super) async fn add_text(&mut self, file: &str, text: &str) -> Result<(), Abort> {
        let text = KeyFilter::default().apply(text);
        let lines: Vec<_> = text.split_inclusive('\n').collect();

        for chunk in lines.chunks(LINES_PER_RECORD) {
            let redacted = self.claim.redactor.log(&chunk.concat());
            self.add(demux::text_record(file, redacted)).await?;
        }
        Ok(())
    }

    /// Notes that a file could not be collected.
    pub(super) async fn add_missing(&mut self, file: &str, reason: &str) -> Result<(), Abort> {
        let redacted = self.claim.redactor.line(reason);
        self.add(demux::missing_record(file, redacted)).await
    }

    /// Delivers the output. The task fails if it holds no file.
    pub(super) async fn finish(self) -> Result<Outcome, Abort> {
        let collected = self.files.len();
        let message = format!(
            "files: {collected} collected, {} missing or truncated",
            self.gaps.len()
        );

        let mut failure = None;
        if collected == 0 {
            let nothing = Failure::new(
                Code::LOGS_NONE,
                "no logs could be collected",
                "fix the errors in the evidence, then run the job again",
            );
            failure = Some(nothing.with_evidence(self.gaps));
        }
        self.output.finish(message, failure).await
    }

    /// Returns the text that marks the script's own lines.
    ///
    /// No log can contain it, since it is derived from an attempt that has only just started.
    fn boundary(&self) -> String {
        sha256_hex(format!("boundary {}", self.claim.task.attempt).as_bytes())
    }

    fn demuxer(&self) -> LogDemuxer<'a> {
        LogDemuxer::new(&self.boundary(), &self.order.settings, &self.claim.redactor)
    }

    /// Passes a command's output through `demuxer`. If the output ends first, calls `at_end`.
    async fn add_output(
        &mut self,
        mut output: CommandOutput,
        mut demuxer: LogDemuxer<'a>,
        at_end: fn(&mut LogDemuxer<'a>),
    ) -> Result<(), Abort> {
        while !demuxer.is_done() {
            match output.next().await {
                Ok(Some(bytes)) => demuxer.feed(&bytes),
                Ok(None) => at_end(&mut demuxer),
                Err(cause) => demuxer.interrupt(&cause),
            }
            for record in demuxer.take_records() {
                self.add(record).await?;
            }
        }
        Ok(())
    }

    async fn add(&mut self, record: LogRecord) -> Result<(), Abort> {
        if record.text.is_some() {
            self.files.insert(record.file.clone());
        }
        if let Some(reason) = &record.missing {
            self.gaps.push(format!("{}: {reason}", record.file));
        }
        self.output.write(&record).await
    }
}
