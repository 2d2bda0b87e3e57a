//! The live display, redrawn in place: a line for each target if they fit, or else an overview.

use std::collections::{BTreeMap, HashMap};

use console::{Alignment, Term, style};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use muster_messages::api::{JobDetail, TaskStatus};
use muster_messages::event::{Action, Progress as Upload, Steer, Step, TaskState};

use super::fleet::{self, Cause, Priority};
use super::format::JobLayout;
use super::output::LIVE_AREA;
use super::text::{bar, count, elapsed, printable};
use super::waiting::{OfflineRoles, has_waiting_tasks, waiting_lines, window_lines};
use super::wording::{activity, describe_steer, running_time, tally};

const SPINNER: [&str; 8] = ["⠋", "⠙", "⠹", "⠸", "⠴", "⠦", "⠧", "⠇"];
const UPLOAD_BAR_WIDTH: usize = 16;
const WIDEST_TARGET_NAME: usize = 30;
/// The rows of the terminal that are left for the title and for what was printed before.
const RESERVED_ROWS: usize = 4;
/// An overview reads every task, so one frame is dropped for every so many of them.
const TASKS_PER_DROPPED_FRAME: usize = 2000;

/// The live display of one job. It clears itself when it is dropped.
pub(crate) struct Live {
    job: JobDetail,
    layout: JobLayout,
    name_width: usize,
    /// The latest progress of each task's upload, by the task's index.
    uploads: HashMap<usize, Upload>,
    /// Why the job is paused, while it is.
    pause: Option<String>,
    offline: OfflineRoles,
    frame: usize,
    area: ProgressBar,
}

impl Live {
    pub(super) fn new(job: JobDetail, layout: JobLayout, name_width: usize) -> Self {
        let only_text = ProgressStyle::with_template("{msg}").expect("the template is fixed");

        Self {
            job,
            layout,
            name_width: name_width.min(WIDEST_TARGET_NAME),
            uploads: HashMap::new(),
            pause: None,
            offline: OfflineRoles::default(),
            frame: 0,
            area: LIVE_AREA.add(ProgressBar::no_length().with_style(only_text)),
        }
    }

    pub(super) fn update_task(&mut self, task: TaskStatus) {
        // A task that can't be read has no row, so an index is not a position.
        let rows = &mut self.job.tasks;
        if let Ok(position) = rows.binary_search_by_key(&task.index, |row| row.index) {
            rows[position] = task;
        }
    }

    pub(super) fn update_pause(&mut self, steer: &Steer, is_verified: bool) {
        let is_unverified = !is_verified && self.job.summary.lane.is_none();
        match steer.action {
            Action::Pause => self.pause = Some(describe_steer(steer, is_unverified)),
            // A retry leaves a paused job paused.
            Action::Retry => {}
            _ => self.pause = None,
        }
    }

    pub(super) fn update_upload(&mut self, upload: Upload) {
        self.uploads.insert(upload.index, upload);
    }

    pub(super) fn update_offline(&mut self, offline: OfflineRoles) {
        self.offline = offline;
    }

    pub(super) fn has_waiting_tasks(&self) -> bool {
        has_waiting_tasks(&self.job.tasks)
    }

    pub(super) fn draw(&mut self) {
        self.frame += 1;
        let frames_per_draw = 1 + self.job.tasks.len() / TASKS_PER_DROPPED_FRAME;
        if !self.frame.is_multiple_of(frames_per_draw) {
            return;
        }

        let (height, width) = Term::stderr().size();
        let rows = usize::from(height).saturating_sub(RESERVED_ROWS).max(1);
        let columns = usize::from(width).saturating_sub(1);

        let lines = self.lines(rows, Timestamp::now());
        let truncated: Vec<_> = lines
            .iter()
            .map(|line| console::truncate_str(line, columns, "…"))
            .collect();
        self.area.set_message(truncated.join("\n"));
    }

    fn lines(&self, rows: usize, now: Timestamp) -> Vec<String> {
        let info = &self.job.summary;
        let tasks = &self.job.tasks;

        let title = style(format!("{} {}", info.kind, info.job)).for_stderr();
        let mut lines = vec![format!("{}  {}", title.bold(), elapsed(info.created, now))];
        lines.extend(self.pause.as_deref().map(yellow));

        if tasks.len() <= rows {
            lines[0] += &format!("  {}", self.tally());
            lines.extend(tasks.iter().map(|task| self.task_line(task, now)));
        } else {
            self.add_overview(&mut lines, rows, now);
        }
        lines
    }

    /// Adds totals, and then shares the remaining rows among causes, sites and working tasks.
    fn add_overview(&self, lines: &mut Vec<String>, rows: usize, now: Timestamp) {
        let tasks = &self.job.tasks;

        lines.push(fleet::progress_line(tasks, now));
        lines.extend(fleet::steps_line(tasks));
        lines.push(self.tally());
        lines.extend(
            waiting_lines(tasks, &self.offline)
                .iter()
                .map(|line| yellow(line)),
        );

        let windows = window_lines(tasks).iter().map(|it| yellow(it)).collect();
        lines.extend(fit(windows, rows / 4, "window"));

        let cross = style("✗").for_stderr().red();
        let causes = Cause::all(tasks)
            .iter()
            .map(|cause| format!("{cross} {}", cause.line()))
            .collect();
        lines.extend(fit(causes, rows / 4, "cause"));

        let free_rows = rows.saturating_sub(lines.len());
        lines.extend(fit(fleet::site_lines(tasks), free_rows / 2, "site"));

        let mut working: Vec<_> = tasks
            .iter()
            .filter(|task| Priority::of(task.state) == Priority::Working)
            .collect();
        working.sort_by_key(|task| task.started);
        let working = working.iter().map(|task| self.task_line(task, now));
        let free_rows = rows.saturating_sub(lines.len());
        lines.extend(fit(working.collect(), free_rows, "target"));
    }

    fn tally(&self) -> String {
        let mut counts = BTreeMap::new();
        for task in &self.job.tasks {
            *counts.entry(task.state).or_default() += 1;
        }
        tally(&counts)
    }

    fn task_line(&self, task: &TaskStatus, now: Timestamp) -> String {
        let mark = match Priority::of(task.state) {
            Priority::Working => style(SPINNER[self.frame % SPINNER.len()]).cyan(),
            Priority::Failed => style("✗").red(),
            Priority::NotStarted => style("·").dim(),
            Priority::Succeeded => style("✓").green(),
        };
        let name = console::pad_str(&task.target, self.name_width, Alignment::Left, Some("…"));
        let time = running_time(task, now).unwrap_or_default();

        let is_uploading = task.state == TaskState::Running && task.step == Some(Step::Upload);
        let detail = match self.uploads.get(&task.index) {
            Some(upload) if is_uploading => upload_bar(upload),
            _ => printable(&task.message),
        };

        format!(
            "{} {name}  {:width$} {time:>6}  {detail}",
            mark.for_stderr(),
            activity(task),
            width = self.layout.activity_width,
        )
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.area.finish_and_clear();
    }
}

/// Cuts `lines` to `rows`. The last row then says how many lines were left out.
fn fit(mut lines: Vec<String>, rows: usize, noun: &str) -> Vec<String> {
    if lines.len() > rows {
        let hidden = lines.split_off(rows.saturating_sub(1)).len();
        lines.push(format!("  and {}", count(hidden, &format!("more {noun}"))));
    }
    lines
}

fn yellow(line: &str) -> String {
    style(line).for_stderr().yellow().to_string()
}

fn upload_bar(upload: &Upload) -> String {
    format!(
        "{} {} of {}",
        bar(upload.sent, upload.total, UPLOAD_BAR_WIDTH),
        HumanBytes(upload.sent),
        HumanBytes(upload.total)
    )
}
