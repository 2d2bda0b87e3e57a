//! The overview of a job with too many targets for a line each.
//!
//! It has totals by step and by site, and failures by cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use muster_messages::event::TaskState;
use muster_messages::failure::Code;

use super::text::{bar, elapsed, first_few, printable};
use super::waiting::next_opening;
use super::wording::{activity, tally};

const JOB_BAR_WIDTH: usize = 24;
const SITE_BAR_WIDTH: usize = 10;
const WIDEST_SITE_NAME: usize = 24;
/// How many targets a line names before it says "and N more".
pub(super) const TARGETS_NAMED: usize = 3;

/// How many of the latest tasks the estimate of the time left is based on, at most and at least.
const LARGEST_SAMPLE: usize = 200;
const SMALLEST_SAMPLE: usize = 3;

/// Decides which lines are shown when not all of them fit. The first variant comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Working,
    Failed,
    NotStarted,
    Succeeded,
}

impl Priority {
    pub(super) fn of(state: TaskState) -> Self {
        if matches!(state, TaskState::Running | TaskState::Verifying) {
            Self::Working
        } else if state.went_well() {
            Self::Succeeded
        } else if state.has_ended() {
            Self::Failed
        } else {
            Self::NotStarted
        }
    }
}

/// Returns the job's bar, followed by its wave and the time left where they are known.
pub(super) fn progress_line(tasks: &[TaskStatus], now: Timestamp) -> String {
    let ended = tasks.iter().filter(|task| task.state.has_ended()).count();
    let mut parts = vec![
        bar(ended as u64, tasks.len() as u64, JOB_BAR_WIDTH),
        format!("{ended} of {}", tasks.len()),
    ];

    match tasks.iter().filter_map(|task| task.wave).max() {
        Some(0) => parts.push("canary".to_owned()),
        Some(wave) => parts.push(format!("wave {wave}")),
        None => {}
    }
    if let Some(end) = estimate_end(tasks, now) {
        parts.push(format!("about {} left", elapsed(now, end)));
    }

    parts.join("  ")
}

/// Estimates when the tasks that are not waiting will have ended, at the recent pace.
fn estimate_end(tasks: &[TaskStatus], now: Timestamp) -> Option<Timestamp> {
    if !tasks.iter().any(|task| task.state.is_under_way()) {
        return None;
    }

    // A task without a step needed no work, and says nothing about the pace.
    let mut sample: Vec<_> = tasks
        .iter()
        .filter(|task| task.step.is_some() && task.started.is_some() && task.ended.is_some())
        .collect();
    if sample.len() < SMALLEST_SAMPLE {
        return None;
    }
    sample.sort_unstable_by_key(|task| Reverse((task.ended, task.started)));
    sample.truncate(LARGEST_SAMPLE);

    let remaining = tasks
        .iter()
        .filter(|task| !task.state.has_ended() && task.state != TaskState::Waiting)
        .count();
    let sample_start = sample.iter().filter_map(|task| task.started).min()?;
    let time_left = now
        .duration_since(sample_start)
        .checked_mul(remaining.try_into().ok()?)?
        .checked_div(sample.len().try_into().ok()?)?;
    now.checked_add(time_left).ok()
}

/// Returns the number of tasks at each step, in the order of the steps, if any is under way.
pub(super) fn steps_line(tasks: &[TaskStatus]) -> Option<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for task in tasks.iter().filter(|task| task.state.is_under_way()) {
        let position = task.step.map(|step| step as u8);
        *counts.entry((position, activity(task))).or_default() += 1;
    }
    if counts.is_empty() {
        return None;
    }

    let parts: Vec<_> = counts
        .iter()
        .map(|((_, activity), number)| format!("{number} {activity}"))
        .collect();
    Some(format!("in progress: {}", parts.join(", ")))
}

/// The tasks that failed with one code.
pub(super) struct Cause<'a> {
    code: &'a Code,
    tasks: Vec<&'a TaskStatus>,
}

impl<'a> Cause<'a> {
    /// Groups the failed tasks. The most common cause comes first.
    pub(super) fn all(tasks: &'a [TaskStatus]) -> Vec<Self> {
        let mut by_code = BTreeMap::<_, Vec<_>>::new();
        for task in tasks {
            if let Some(failure) = &task.failure {
                by_code.entry(&failure.code).or_default().push(task);
            }
        }

        let mut causes: Vec<_> = by_code
            .into_iter()
            .map(|(code, tasks)| Self { code, tasks })
            .collect();
        causes.sort_by_key(|cause| Reverse(cause.tasks.len()));
        causes
    }

    pub(super) fn first_task(&self) -> &TaskStatus {
        self.tasks[0]
    }

    /// Returns the number of tasks, the code, and the first few targets.
    pub(super) fn line(&self) -> String {
        let remark = if *self.code == Code::SSH_UNREACHABLE {
            " (the site is online, but the hosts are down)"
        } else {
            ""
        };
        let targets = first_few(self.tasks.iter().map(|task| &task.target), TARGETS_NAMED);

        let number = self.tasks.len();
        printable(&format!("{number} {}{remark}: {targets}", self.code))
    }
}

/// Returns a line for each site, by [`Priority`]. A job with one site needs none.
pub(super) fn site_lines(tasks: &[TaskStatus]) -> Vec<String> {
    let mut by_site = HashMap::<&str, BTreeMap<TaskState, usize>>::new();
    let mut openings = HashMap::<&str, _>::new();
    for task in tasks {
        let counts = by_site.entry(&task.site).or_default();
        *counts.entry(task.state).or_default() += 1;
        if let Some(opening) = next_opening(task) {
            openings.insert(&task.site, opening);
        }
    }
    if by_site.len() <= 1 {
        return Vec::new();
    }

    let longest_name = by_site.keys().map(|name| name.len()).max();
    let width = longest_name.unwrap_or_default().min(WIDEST_SITE_NAME);
    let mut sites = Vec::from_iter(by_site);
    sites.sort_by_key(|(name, counts)| (counts.keys().copied().map(Priority::of).min(), *name));

    let line = |(name, counts)| {
        let mut line = format!("  {name:width$}  {}  {}", site_bar(&counts), tally(&counts));
        if let Some(opening) = openings.get(name) {
            line += &format!("; opens {}", printable(opening));
        }
        line
    };
    sites.into_iter().map(line).collect()
}

fn site_bar(counts: &BTreeMap<TaskState, usize>) -> String {
    let total: usize = counts.values().sum();
    let ended: usize = counts
        .iter()
        .filter(|(state, _)| state.has_ended())
        .map(|(_, number)| number)
        .sum();

    bar(ended as u64, total as u64, SITE_BAR_WIDTH)
}
