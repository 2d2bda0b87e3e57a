//! Shows the output of an `Exec` job while it runs, and its results afterward.

use std::io::IsTerminal;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use muster_client::Client;
use muster_messages::api::output::{OutputChunk, OutputPage};
use muster_messages::api::{JobInfo, TaskStatus};
use muster_messages::event::TaskState;
use muster_messages::failure::Code;
use muster_messages::job::ExecCommand;
use muster_messages::value::{JobId, Period};
use serde_json::json;

use super::lines::Lines;
use super::results::{HostResult, Results};
use crate::display::{self, Format, JobView, printable};
use crate::error::{Error, Result};
use crate::run::{HookFuture, OutputDisplay, print_followed_job};

/// After this long with no output, the hosts that have finished are shown without the others.
const QUIET_PERIOD: Period = Period::seconds(2);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How many hosts a heading names on a terminal.
const NAMES_ON_TERMINAL: usize = 20;
/// How long a job is still followed once its output can't be written, so that a short one ends.
const CLOSED_OUTPUT_GRACE: Duration = Duration::from_secs(2);

/// How output is shown.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Unchanged, on standard output and standard error. This is for a job with one host.
    Direct,
    /// Line by line, after the host's name.
    Prefixed,
    /// Once for all hosts that have the same result.
    Grouped,
    /// As fields of each task in the job's JSON.
    Document,
    /// As one JSON document for each chunk, among the events.
    JsonLines,
}

/// Shows the output of one job.
pub(super) struct ExecDisplay {
    job: JobId,
    style: Style,
    /// Whether the job had ended before it was followed.
    is_replay: bool,
    results: Results,
    lines: Lines,
    /// The position of the next output.
    next: u64,
    is_complete: bool,
}

impl ExecDisplay {
    pub(super) fn new(job: &JobInfo, format: Format, groups_hosts: bool) -> Self {
        let style = match format {
            Format::Json | Format::Kurl => Style::Document,
            Format::Jsonl => Style::JsonLines,
            Format::Table if !groups_hosts => Style::Prefixed,
            Format::Table if job.targets == 1 => Style::Direct,
            Format::Table => Style::Grouped,
        };
        Self {
            job: job.job.clone(),
            style,
            is_replay: job.ended.is_some(),
            results: Results::default(),
            lines: Lines::default(),
            next: 0,
            is_complete: false,
        }
    }

    fn show_page(&mut self, page: OutputPage) {
        self.next = page.next;
        self.is_complete = page.ended;

        for mut chunk in page.items {
            // An agent has done this already, but the terminal must not depend on every site.
            for text in [&mut chunk.stdout, &mut chunk.stderr] {
                text.retain(|c| !c.is_control() || matches!(c, '\n' | '\t'));
            }
            self.show_chunk(&chunk);

            if !matches!(self.style, Style::Grouped | Style::Document) {
                chunk.stdout.clear();
                chunk.stderr.clear();
            }
            self.results.add(&chunk);
        }
    }

    fn show_chunk(&mut self, chunk: &OutputChunk) {
        match self.style {
            Style::Direct => display::relay(&chunk.stdout, &chunk.stderr),
            Style::Prefixed => {
                let [stdout, stderr] = self.lines.add(chunk);
                display::relay(&stdout, &stderr);
            }
            // The lines of a command that is still running are progress. Its result comes later.
            Style::Grouped if chunk.exit_status.is_none() && !self.is_replay => {
                display::relay("", &self.lines.add(chunk).concat());
            }
            Style::JsonLines => {
                let line = json!({"type": "muster.v1.exec.output", "data": chunk});
                display::document(Format::Jsonl, &line);
            }
            Style::Grouped | Style::Document => {}
        }
    }

    /// Shows the lines that have no end, when no more output is read.
    fn show_last_lines(&mut self) {
        if self.style == Style::Prefixed {
            let [stdout, stderr] = self.lines.finish();
            display::relay(&stdout, &stderr);
        }
    }

    fn show_groups(&mut self, is_final: bool) {
        if self.style != Style::Grouped {
            return;
        }
        let is_terminal = std::io::stdout().is_terminal();
        let max_names = if is_terminal {
            NAMES_ON_TERMINAL
        } else {
            usize::MAX
        };

        for group in self.results.new_groups(is_final) {
            display::relay(&(group.render(max_names) + "\n"), "");
        }
    }

    /// Reads and shows all the output that is stored.
    async fn catch_up(&mut self, client: &Client) -> Result<()> {
        while !self.is_complete {
            let page = client.output(&self.job, self.next, None).await?;
            let is_empty = page.items.is_empty();
            self.show_page(page);
            if is_empty {
                break;
            }
        }
        Ok(())
    }

    fn print_document(&self, view: &JobView) {
        let nothing = HostResult::default();
        let mut job = json!(view.detail);

        for (position, task) in view.detail.tasks.iter().enumerate() {
            let result = json!(self.results.get(task.index).unwrap_or(&nothing));
            for (key, value) in result.as_object().into_iter().flatten() {
                job["tasks"][position][key] = value.clone();
            }
        }
        display::document(Format::Json, &job);
    }

    /// Prints the job with only the tasks that their groups do not explain.
    fn print_summary(&self, view: &JobView) {
        let mut view = view.clone();
        view.detail.tasks.retain(|task| !self.is_explained(task));

        if view.detail.tasks.is_empty() {
            display::result(&display::headline(&view.detail.summary));
        } else {
            display::job(Format::Table, &view);
        }
    }

    /// Prints what went wrong on standard error, which leaves standard output to the command.
    fn note_summary(&self, view: &JobView) {
        let info = &view.detail.summary;
        for task in &view.detail.tasks {
            let result = self.results.get(task.index);
            if !self.is_explained(task) {
                display::note(&printable(&format!("{}: {}", task.target, task.state)));
                for line in display::findings(task, info) {
                    display::note(&printable(&line));
                }
            } else if let Some(result) = result
                && (result.exit_status != Some(0) || result.truncated)
            {
                display::note(&format!("{}: {}", task.target, result.summary()));
            }
        }
        display::note(&display::headline(info));
    }

    /// Returns whether a task's exit status and output say all that there is to say about it.
    fn is_explained(&self, task: &TaskStatus) -> bool {
        let status = self.results.get(task.index).and_then(|it| it.exit_status);
        let failure = task.failure.as_ref();

        // The failure of a program that could not be started has a useful fix.
        status.is_some_and(|status| !ExecCommand::NOT_STARTED.contains(&status))
            && failure.is_none_or(|failure| failure.code == Code::EXEC_FAILED)
            && task.state.has_ended()
            && task.checks.is_empty()
    }

    fn warn_of_expired_output(&self, view: &JobView) {
        let has_expired = |task: &&TaskStatus| {
            task.state == TaskState::Succeeded && self.results.get(task.index).is_none()
        };
        let expired = view.detail.tasks.iter().filter(has_expired).count();
        if expired > 0 {
            let hosts = display::count(expired, "host");
            display::note(&format!(
                "warning: the output of {hosts} is no longer stored"
            ));
        }
    }
}

impl OutputDisplay for ExecDisplay {
    fn follow<'a>(&'a mut self, client: &'a Client) -> LocalBoxFuture<'a, ()> {
        async move {
            while !self.is_complete {
                if display::is_stdout_closed() {
                    return tokio::time::sleep(CLOSED_OUTPUT_GRACE).await;
                }
                match client
                    .output(&self.job, self.next, Some(QUIET_PERIOD))
                    .await
                {
                    Ok(page) => {
                        let is_quiet = page.items.is_empty() && !page.ended;
                        self.show_page(page);
                        if is_quiet {
                            self.show_groups(false);
                        }
                    }
                    Err(error) => {
                        // `finish` meets the same refusal, and reports it.
                        if is_refusal(&error.into()) {
                            break;
                        }
                        tokio::time::sleep(RETRY_DELAY).await;
                    }
                }
            }
            std::future::pending().await
        }
        .boxed_local()
    }

    fn finish<'a>(&'a mut self, client: &'a Client, view: &'a JobView) -> HookFuture<'a> {
        async move {
            match self.catch_up(client).await {
                Ok(()) => self.warn_of_expired_output(view),
                Err(error) if is_refusal(&error) => {
                    display::advice(&format!("note: no output is shown: {}", error.message()));
                    print_followed_job(self.style.format(), view);
                    return Ok(());
                }
                Err(error) => {
                    let hint = format!("to read the output, run `muster watch {}`", self.job);
                    return Err(error.with_hint(&hint));
                }
            }

            self.show_last_lines();
            self.show_groups(true);
            match self.style {
                Style::Direct | Style::Prefixed => self.note_summary(view),
                Style::Grouped => self.print_summary(view),
                Style::Document => self.print_document(view),
                Style::JsonLines => {}
            }
            Ok(())
        }
        .boxed_local()
    }

    fn stop(&mut self) {
        self.show_last_lines();
        self.show_groups(false);
    }
}

impl Style {
    fn format(self) -> Format {
        match self {
            Self::Direct | Self::Prefixed | Self::Grouped => Format::Table,
            Self::Document => Format::Json,
            Self::JsonLines => Format::Jsonl,
        }
    }
}

/// Returns whether the user may follow the job, but may not read its output.
fn is_refusal(error: &Error) -> bool {
    // A subscriber's client refuses the request itself, as invalid.
    error.has_code(&Code::REQUEST_FORBIDDEN) || error.has_code(&Code::REQUEST_INVALID)
}
