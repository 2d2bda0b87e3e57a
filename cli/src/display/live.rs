//! The live display: a line for each host, redrawn in place.

use std::collections::{BTreeMap, HashMap};

use console::{Term, style};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use muster_messages::api::{JobStatus, TaskStatus};
use muster_messages::event::{Progress, Step, TaskState};
use muster_messages::job::Kind;

use super::{STAGE_WIDTH, TERMINAL, elapsed, printable, stage, tally};

const SPINNER: [&str; 8] = ["⠋", "⠙", "⠹", "⠸", "⠴", "⠦", "⠧", "⠇"];
const BAR_WIDTH: u64 = 16;

pub(crate) struct Live {
    status: JobStatus,
    uploads: HashMap<usize, Progress>,
    name_width: usize,
    frame: usize,
    area: ProgressBar,
}

impl Live {
    pub(super) fn new(status: JobStatus, name_width: usize) -> Self {
        let whole_message = ProgressStyle::with_template("{msg}").expect("the template is fixed");
        let area = TERMINAL.add(ProgressBar::no_length().with_style(whole_message));
        Self { status, uploads: HashMap::new(), name_width: name_width.min(30), frame: 0, area }
    }

    pub(super) fn update(&mut self, task: TaskStatus) {
        if let Some(row) = self.status.tasks.get_mut(task.index) {
            *row = task;
        }
    }

    pub(super) fn upload(&mut self, upload: Progress) {
        self.uploads.insert(upload.index, upload);
    }

    pub(super) fn draw(&mut self) {
        self.frame += 1;
        let (height, width) = Term::stderr().size();
        let lines = self.lines(usize::from(height).saturating_sub(4).max(1), Timestamp::now());
        let fitted: Vec<_> =
            lines.iter().map(|line| console::truncate_str(line, usize::from(width).saturating_sub(1), "…")).collect();
        self.area.set_message(fitted.join("\n"));
    }

    fn lines(&self, room: usize, now: Timestamp) -> Vec<String> {
        let (summary, mut counts) = (&self.status.summary, BTreeMap::new());
        let mut shown: Vec<&TaskStatus> = self.status.tasks.iter().collect();
        shown.iter().for_each(|task| *counts.entry(task.state).or_default() += 1);
        let hidden = shown.len().saturating_sub(room);
        shown.sort_by_key(|task| interest(task.state));
        shown.truncate(room);
        shown.sort_by_key(|task| task.index);

        let title = style(format!("{} {}", summary.kind, summary.job)).for_stderr().bold();
        let header = format!("{title}  {}  {}", elapsed(summary.created, now), tally(&counts));
        let rest = (hidden > 0).then(|| format!("  and {hidden} more"));
        [header].into_iter().chain(shown.into_iter().map(|task| self.line(task, now))).chain(rest).collect()
    }

    fn line(&self, task: &TaskStatus, now: Timestamp) -> String {
        let mark = match task.state {
            state if state.went_well() => style("✓").green(),
            state if state.has_ended() => style("✗").red(),
            TaskState::Running | TaskState::Verifying => style(SPINNER[self.frame % SPINNER.len()]).cyan(),
            _ => style("·").dim(),
        };
        let time = task.started.map(|started| elapsed(started, task.ended.unwrap_or(now))).unwrap_or_default();
        let is_uploading = (task.state, task.step) == (TaskState::Running, Some(Step::Upload));
        let detail =
            self.uploads.get(&task.index).filter(|_| is_uploading).map_or_else(|| printable(&task.message), bar);
        let stage_width = if self.status.summary.kind == Kind::Monitor { STAGE_WIDTH } else { 9 };
        let name = console::pad_str(&task.target, self.name_width, console::Alignment::Left, Some("…"));
        format!("{} {name}  {:stage_width$} {time:>6}  {detail}", mark.for_stderr(), stage(task))
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.area.finish_and_clear();
    }
}

/// Which lines get the room when not all fit; the lowest first.
fn interest(state: TaskState) -> u8 {
    match state {
        TaskState::Running | TaskState::Verifying => 0,
        state if state.went_well() => 3,
        state if state.has_ended() => 1,
        _ => 2,
    }
}

fn bar(&Progress { sent, total, .. }: &Progress) -> String {
    let filled = (sent.min(total).saturating_mul(BAR_WIDTH) / total.max(1)) as usize;
    format!(
        "{}{} {} of {}",
        "█".repeat(filled),
        "░".repeat(BAR_WIDTH as usize - filled),
        HumanBytes(sent),
        HumanBytes(total)
    )
}
