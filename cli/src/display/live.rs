//! The live display, redrawn in place: a line for each target if they fit, and else an overview.

use std::collections::{BTreeMap, HashMap};

use console::{Term, style};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use muster_messages::api::{JobStatus, TaskStatus};
use muster_messages::event::{Action, Progress, Steer, Step, TaskState};
use muster_messages::job::Kind;

use super::{STAGE_WIDTH, TERMINAL, count, elapsed, fleet, printable, stage, tally};

const SPINNER: [&str; 8] = ["⠋", "⠙", "⠹", "⠸", "⠴", "⠦", "⠧", "⠇"];
const BAR_WIDTH: usize = 16;

pub(crate) struct Live {
    status: JobStatus,
    uploads: HashMap<usize, Progress>,
    name_width: usize,
    frame: usize,
    pause: Option<String>,
    area: ProgressBar,
}

impl Live {
    pub(super) fn new(status: JobStatus, name_width: usize) -> Self {
        let whole_message = ProgressStyle::with_template("{msg}").expect("the template is fixed");
        let area = TERMINAL.add(ProgressBar::no_length().with_style(whole_message));
        Self {
            status,
            uploads: HashMap::new(),
            name_width: name_width.min(30),
            frame: 0,
            pause: None,
            area,
        }
    }

    pub(super) fn update(&mut self, task: TaskStatus) {
        if let Some(row) = self.status.tasks.get_mut(task.index) {
            *row = task;
        }
    }

    pub(super) fn steer(&mut self, steer: &Steer) {
        if steer.action != Action::Retry {
            self.pause = (steer.action == Action::Pause).then(|| super::steer(steer));
        }
    }

    pub(super) fn upload(&mut self, upload: Progress) {
        self.uploads.insert(upload.index, upload);
    }

    pub(super) fn draw(&mut self) {
        self.frame += 1;
        // An overview reads every target, so a large job's is drawn less often.
        if !self
            .frame
            .is_multiple_of(1 + self.status.tasks.len() / 2000)
        {
            return;
        }
        let (height, width) = Term::stderr().size();
        let lines = self.lines(
            usize::from(height).saturating_sub(4).max(1),
            Timestamp::now(),
        );
        let cut: Vec<_> = lines
            .iter()
            .map(|line| console::truncate_str(line, usize::from(width).saturating_sub(1), "…"))
            .collect();
        self.area.set_message(cut.join("\n"));
    }

    fn lines(&self, room: usize, now: Timestamp) -> Vec<String> {
        let (JobStatus { summary, tasks, .. }, mut counts) = (&self.status, BTreeMap::new());
        tasks
            .iter()
            .for_each(|task| *counts.entry(task.state).or_default() += 1);
        let title = style(format!("{} {}", summary.kind, summary.job))
            .for_stderr()
            .bold();
        let mut lines = vec![format!("{title}  {}", elapsed(summary.created, now))];
        lines.extend(
            self.pause
                .iter()
                .map(|pause| style(pause).for_stderr().yellow().to_string()),
        );
        if tasks.len() <= room {
            lines[0] += &format!("  {}", tally(&counts));
            lines.extend(tasks.iter().map(|task| self.line(task, now)));
            return lines;
        }
        lines.extend(
            fleet::progress(tasks, now)
                .into_iter()
                .chain([tally(&counts)]),
        );
        lines.extend(
            fleet::offline(tasks).map(|line| style(line).for_stderr().yellow().to_string()),
        );
        let causes = fleet::causes(tasks).into_iter().map(|cause| {
            format!(
                "{} {}",
                style("✗").for_stderr().red(),
                fleet::cause_line(&cause)
            )
        });
        lines.extend(fitted(causes.collect(), room / 4, "cause"));
        lines.extend(fitted(
            fleet::sites(tasks),
            room.saturating_sub(lines.len()) / 2,
            "site",
        ));
        let mut at_work: Vec<_> = tasks
            .iter()
            .filter(|task| interest(task.state) == 0)
            .collect();
        at_work.sort_by_key(|task| task.started);
        lines.extend(fitted(
            at_work
                .into_iter()
                .map(|task| self.line(task, now))
                .collect(),
            room.saturating_sub(lines.len()),
            "target",
        ));
        lines
    }

    fn line(&self, task: &TaskStatus, now: Timestamp) -> String {
        let mark = match task.state {
            state if state.went_well() => style("✓").green(),
            state if state.has_ended() => style("✗").red(),
            TaskState::Running | TaskState::Verifying => {
                style(SPINNER[self.frame % SPINNER.len()]).cyan()
            }
            _ => style("·").dim(),
        };
        let time = task
            .started
            .map(|started| elapsed(started, task.ended.unwrap_or(now)))
            .unwrap_or_default();
        let is_uploading = (task.state, task.step) == (TaskState::Running, Some(Step::Upload));
        let detail = self
            .uploads
            .get(&task.index)
            .filter(|_| is_uploading)
            .map_or_else(|| printable(&task.message), bar);
        let stage_width = if self.status.summary.kind == Kind::Monitor {
            STAGE_WIDTH
        } else {
            9
        };
        let name = console::pad_str(
            &task.target,
            self.name_width,
            console::Alignment::Left,
            Some("…"),
        );
        format!(
            "{} {name}  {:stage_width$} {time:>6}  {detail}",
            mark.for_stderr(),
            stage(task)
        )
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.area.finish_and_clear();
    }
}

/// Which lines get the room when not all fit; the lowest first.
pub(super) fn interest(state: TaskState) -> u8 {
    match state {
        TaskState::Running | TaskState::Verifying => 0,
        state if state.went_well() => 3,
        state if state.has_ended() => 1,
        _ => 2,
    }
}

fn fitted(mut lines: Vec<String>, room: usize, noun: &str) -> Vec<String> {
    if lines.len() > room {
        let hidden = lines.split_off(room.saturating_sub(1)).len();
        lines.push(format!("  and {}", count(hidden, &format!("more {noun}"))));
    }
    lines
}

fn bar(&Progress { sent, total, .. }: &Progress) -> String {
    format!(
        "{} {} of {}",
        fleet::bar(sent, total, BAR_WIDTH),
        HumanBytes(sent),
        HumanBytes(total)
    )
}
