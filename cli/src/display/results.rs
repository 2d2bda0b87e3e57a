//! Results, as tables or as JSON.

use comfy_table::{Table, presets};
use jiff::Timestamp;
use muster_messages::api::{JobStatus, JobSummary, TaskStatus};
use muster_messages::failure::Failure;
use serde::Serialize;

use super::{document, elapsed, printable, result, stage, tally};
use crate::flags::Format;

pub(crate) fn list<T: Serialize, const N: usize>(
    format: Format,
    items: &[T],
    header: [&str; N],
    row: impl Fn(&T) -> [String; N],
) {
    match format {
        Format::Json => document(format, &items),
        Format::Jsonl => items.iter().for_each(|item| document(format, item)),
        Format::Table => {
            let mut table = Table::new();
            table.load_style(presets::NOTHING).set_header(header);
            table.add_rows(items.iter().map(|item| row(item).map(|cell| printable(&cell))));
            table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
            result(&table.trim_fmt());
        }
    }
}

pub(crate) fn headline(job: &JobSummary) -> String {
    let time = elapsed(job.created, job.ended.unwrap_or_else(Timestamp::now));
    let how_long = if job.ended.is_some() { "after" } else { "for" };
    format!("job {} {} {how_long} {time}: {}", job.job, job.state, tally(&job.counts))
}

pub(crate) fn job(format: Format, status: &JobStatus) {
    if format != Format::Table {
        return document(format, status);
    }
    list(format, &status.tasks, ["TARGET", "NODE", "STATE", "TIME", "DETAIL"], row);
    for task in &status.tasks {
        if let Some(failure) = &task.failure {
            result(&format!("\n{}", explanation(&task.target, failure)));
        }
    }
    result(&format!("\n{}", headline(&status.summary)));
}

fn row(task: &TaskStatus) -> [String; 5] {
    let dash = || "-".to_owned();
    [
        task.target.clone(),
        task.node.as_ref().map_or_else(dash, ToString::to_string),
        stage(task),
        task.started.map_or_else(dash, |started| elapsed(started, task.ended.unwrap_or_else(Timestamp::now))),
        task.failure.as_ref().map_or_else(|| task.message.clone(), |failure| failure.code.to_string()),
    ]
}

fn explanation(target: &str, failure: &Failure) -> String {
    let evidence = failure.evidence.iter().map(|line| format!("  | {line}"));
    let lines = [format!("{target}: {}", failure.message)]
        .into_iter()
        .chain(evidence)
        .chain([format!("  fix: {}", failure.fix)]);
    lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}
