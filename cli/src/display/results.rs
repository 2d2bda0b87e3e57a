//! Results, as tables or as JSON.

use std::collections::{BTreeMap, HashMap};
use std::io::IsTerminal;

use comfy_table::{Table, presets};
use jiff::Timestamp;
use muster_messages::api::{JobStatus, JobSummary, TaskStatus};
use muster_messages::check::{Check, Outcome};
use muster_messages::failure::Failure;
use muster_messages::job::Kind;
use serde::Serialize;

use super::{document, elapsed, findings, fleet, printable, result, stage, tally};
use crate::flags::Format;

/// With more targets than this, failures are grouped by their code.
const FLEET: usize = 50;

pub(crate) fn list<T: Serialize, const N: usize>(
    format: Format,
    items: &[T],
    header: [&str; N],
    row: impl Fn(&T) -> [String; N],
) {
    match format {
        Format::Json | Format::Kurl => document(format, &items),
        Format::Jsonl => items.iter().for_each(|item| document(format, item)),
        Format::Table => table(&header, items.iter().map(row)),
    }
}

pub(super) fn table(header: &[&str], rows: impl Iterator<Item: IntoIterator<Item = String>>) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    result(&table.trim_fmt());
}

pub(crate) fn headline(job: &JobSummary) -> String {
    let time = elapsed(job.created, job.ended.unwrap_or_else(Timestamp::now));
    let how_long = if job.ended.is_some() || job.paused.is_some() {
        "after"
    } else {
        "for"
    };
    let what = if job.dry_run { "dry run" } else { "job" };
    format!(
        "{what} {} {} {how_long} {time}: {}",
        job.job,
        job.state,
        tally(&job.counts)
    )
}

pub(crate) fn job(format: Format, status: &JobStatus) {
    if format != Format::Table {
        return document(format, status);
    }
    status
        .tasks
        .iter()
        .flat_map(|task| &task.list)
        .for_each(|list| super::nodes(format, list, false));
    let is_fleet = status.tasks.len() > FLEET;
    if is_fleet && std::io::stdout().is_terminal() && status.summary.kind != Kind::HostKeys {
        result(&format!(
            "`muster jobs {} | less` lists every target",
            status.summary.job
        ));
    } else {
        list(
            format,
            &status.tasks,
            ["TARGET", "NODE", "STATE", "TIME", "DETAIL"],
            row,
        );
    }
    if is_fleet {
        by_cause(status)
    } else {
        by_findings(status)
    }
    fleet::offline(&status.tasks)
        .iter()
        .for_each(|line| result(&format!("\n{line}")));
    result(&format!("\n{}", headline(&status.summary)));
}

fn by_cause(status: &JobStatus) {
    for cause in fleet::causes(&status.tasks) {
        result(&format!(
            "\n{}\n  for {}:",
            fleet::cause_line(&cause),
            printable(&cause.1[0].target)
        ));
        findings(cause.1[0])
            .iter()
            .for_each(|line| result(&printable(line)));
    }
    let mut warned = BTreeMap::<_, Vec<_>>::new();
    for (check, task) in status
        .tasks
        .iter()
        .flat_map(|task| task.checks.iter().map(move |check| (check, task)))
    {
        if matches!(check.outcome, Outcome::Warning | Outcome::Waived) {
            warned.entry(&check.code).or_default().push(&*task.target);
        }
    }
    for (code, targets) in warned {
        result(&printable(&format!(
            "{} warned of {code}: {}",
            targets.len(),
            fleet::some(targets.into_iter(), 3)
        )));
    }
}

fn by_findings(status: &JobStatus) {
    // Hosts mostly have the same to say, which is then said once.
    let mut groups: Vec<(Vec<String>, Vec<&str>)> = Vec::new();
    let mut positions = HashMap::new();
    for (task, lines) in status
        .tasks
        .iter()
        .map(|task| (task, findings(task)))
        .filter(|(_, lines)| !lines.is_empty())
    {
        let position = *positions.entry(lines.clone()).or_insert(groups.len());
        groups.extend((position == groups.len()).then(|| (lines, Vec::new())));
        groups[position].1.push(&task.target);
    }
    for (lines, targets) in groups {
        result(&format!("\n{}:", targets.join(", ")));
        lines.iter().for_each(|line| result(&printable(line)));
    }
}

/// The job, where JSON has a further list under `key` in each task.
pub(crate) fn job_with(
    format: Format,
    status: &JobStatus,
    key: &str,
    lists: &[Vec<impl Serialize>],
) {
    match format {
        Format::Table => job(format, status),
        Format::Jsonl => {}
        _ => {
            let mut whole = serde_json::json!(status);
            lists
                .iter()
                .enumerate()
                .for_each(|(index, list)| whole["tasks"][index][key] = serde_json::json!(list));
            document(format, &whole);
        }
    }
}

fn row(task: &TaskStatus) -> [String; 5] {
    let dash = || "-".to_owned();
    [
        task.target.clone(),
        task.node.as_ref().map_or_else(dash, ToString::to_string),
        stage(task),
        task.started.map_or_else(dash, |started| {
            elapsed(started, task.ended.unwrap_or_else(Timestamp::now))
        }),
        task.failure
            .as_ref()
            .map_or_else(|| task.message.clone(), |failure| codes(task, failure)),
    ]
}

fn codes(task: &TaskStatus, failure: &Failure) -> String {
    let mut codes: Vec<_> = [failure.clone()]
        .into_iter()
        .chain(task.checks.iter().filter_map(Check::failure))
        .map(|failure| failure.code.to_string())
        .collect();
    codes.dedup();
    codes.join(", ")
}
