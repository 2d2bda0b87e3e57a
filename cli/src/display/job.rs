//! Prints a job with its tasks, as a table or as JSON.

use std::collections::{BTreeMap, HashMap};
use std::io::IsTerminal;

use jiff::Timestamp;
use muster_messages::api::{JobDetail, JobInfo, TaskStatus};
use muster_messages::check::{Check, Outcome};
use muster_messages::fleet::labeled_site;
use muster_messages::nodes::{ListedNode, NodeStatus};
use serde::Serialize;
use serde_json::json;

use super::findings::findings;
use super::fixes::with_user_flags;
use super::fleet::{Cause, TARGETS_NAMED};
use super::forecast::forecast;
use super::format::{Format, JobLayout};
use super::nodes::nodes;
use super::output::{document, result};
use super::table::{or_dash, table};
use super::text::{first_few, printable};
use super::waiting::{OfflineRoles, waiting_lines, window_lines};
use super::wording::{activity, headline, running_time};

/// With more targets than this, failures are grouped by their code.
const LARGEST_SMALL_JOB: usize = 50;
/// With more failures than this, they are grouped in a small job too.
const MOST_FAILURES_LISTED: usize = 10;

/// A job, with what is needed to print it.
#[derive(Clone)]
pub(crate) struct JobView {
    pub(crate) detail: JobDetail,
    /// How many tasks are missing from `detail`, because this build can't read them.
    pub(crate) skipped_tasks: usize,
    pub(crate) offline: OfflineRoles,
    pub(crate) layout: JobLayout,
}

/// Prints a row for each task, then what the tasks found, and then where the job stands.
pub(crate) fn job(format: Format, view: &JobView) {
    if format != Format::Table {
        return document(format, &view.detail);
    }
    let info = &view.detail.summary;
    let tasks = &view.detail.tasks;
    let is_large = tasks.len() > LARGEST_SMALL_JOB;

    for list in tasks.iter().filter_map(|task| task.list.as_ref()) {
        let with_site = |node: NodeStatus| {
            let site = labeled_site(&node.labels);
            ListedNode::new(node, site)
        };
        nodes(format, &list.clone().map(with_site), false);
    }

    if is_large && std::io::stdout().is_terminal() && !view.layout.lists_every_target {
        let id = &info.job;
        let hint = format!("`muster jobs {id} | less` lists every target");
        result(&with_user_flags(&hint));
    } else {
        let header = ["TARGET", "NODE", "STATE", "TIME", "DETAIL"];
        table(&header, tasks.iter().map(row));
    }

    let has_failed = |task: &&TaskStatus| task.failure.is_some();
    if info.dry_run && view.layout.sums_up_dry_run && tasks.len() > 1 {
        for line in forecast(tasks, info) {
            result(&printable(&line));
        }
    } else if is_large {
        print_causes(tasks, info);
        print_warnings(tasks);
    } else if tasks.iter().filter(has_failed).count() > MOST_FAILURES_LISTED {
        print_causes(tasks, info);
        print_findings(tasks.iter().filter(|task| !has_failed(task)), info);
    } else {
        print_findings(tasks.iter(), info);
    }

    for line in waiting_lines(tasks, &view.offline) {
        result(&format!("\n{}", with_user_flags(&line)));
    }
    let windows = window_lines(tasks);
    if !windows.is_empty() {
        result(&format!("\n{}", windows.join("\n")));
    }
    result(&format!("\n{}", headline(info)));
}

/// Prints a job that was followed. In JSON, each task gets its entry of `lists` as the field `key`.
///
/// It prints nothing for `-o jsonl`, which has only the events.
pub(crate) fn job_with_lists(
    format: Format,
    view: &JobView,
    key: &str,
    lists: &[Vec<impl Serialize>],
) {
    match format {
        Format::Table => job(format, view),
        Format::Jsonl => {}
        Format::Json | Format::Kurl => {
            let mut job = json!(view.detail);
            for (position, list) in lists.iter().enumerate() {
                job["tasks"][position][key] = json!(list);
            }
            document(format, &job);
        }
    }
}

fn row(task: &TaskStatus) -> [String; 5] {
    [
        task.target.clone(),
        or_dash(task.node.as_ref()),
        activity(task),
        or_dash(running_time(task, Timestamp::now())),
        failure_codes(task).unwrap_or_else(|| task.message.clone()),
    ]
}

/// Returns the code of a task's failure, followed by those of its failed checks.
fn failure_codes(task: &TaskStatus) -> Option<String> {
    let mut codes = vec![task.failure.as_ref()?.code.to_string()];
    for failure in task.checks.iter().filter_map(Check::failure) {
        codes.push(failure.code.to_string());
    }

    codes.dedup();
    Some(codes.join(", "))
}

/// Prints each cause of failure, with the findings of one task as an example.
fn print_causes(tasks: &[TaskStatus], job: &JobInfo) {
    for cause in Cause::all(tasks) {
        let example = cause.first_task();
        result(&format!("\n{}", cause.line()));
        result(&format!("  for example, {}:", printable(&example.target)));
        for line in findings(example, job) {
            result(&printable(&line));
        }
    }
}

/// Prints a line for each check that warned or was waived.
fn print_warnings(tasks: &[TaskStatus]) {
    let mut targets_by_code = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        for check in &task.checks {
            if matches!(check.outcome, Outcome::Warning | Outcome::Waived) {
                let targets = targets_by_code.entry(&check.code).or_default();
                targets.push(&task.target);
            }
        }
    }

    for (code, targets) in targets_by_code {
        let number = targets.len();
        let names = first_few(targets, TARGETS_NAMED);
        result(&printable(&format!(
            "{number} with the warning {code}: {names}"
        )));
    }
}

/// Prints every task's findings. Targets that found the same share one paragraph.
fn print_findings<'a>(tasks: impl Iterator<Item = &'a TaskStatus>, job: &JobInfo) {
    let mut paragraphs = Vec::new();
    let mut targets_by_paragraph = HashMap::<_, Vec<&str>>::new();
    for task in tasks {
        let paragraph = findings(task, job);
        let targets = targets_by_paragraph.entry(paragraph.clone()).or_default();
        if targets.is_empty() && !paragraph.is_empty() {
            paragraphs.push(paragraph);
        }
        targets.push(&task.target);
    }

    for paragraph in paragraphs {
        let targets = targets_by_paragraph[&paragraph].join(", ");
        result(&format!("\n{targets}:"));
        for line in paragraph {
            result(&printable(&line));
        }
    }
}
