//! A job's failures, grouped by their cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use muster_messages::api::TaskStatus;
use muster_messages::failure::{Code, Failure};
use serde_json::{Value, json};

use crate::view::{Params, excerpt};

const LISTED_CAUSES: usize = 8;
const NAMED_TARGETS: usize = 6;
/// How many of the last lines of evidence are shown.
const EVIDENCE_LINES: usize = 20;
const MAX_LINE_CHARS: usize = 200;
const MAX_TEXT_CHARS: usize = 1000;

/// Returns a failure as a page shows it.
pub(in crate::pages) fn failure_values(failure: &Failure) -> Value {
    let skipped = failure.evidence.len().saturating_sub(EVIDENCE_LINES);
    let lines = failure.evidence[skipped..]
        .iter()
        .map(|line| excerpt(line, MAX_LINE_CHARS));
    json!({
        "code": failure.code,
        "message": excerpt(&failure.message, MAX_TEXT_CHARS),
        "fix": excerpt(&failure.fix, MAX_TEXT_CHARS),
        "evidence": Vec::from_iter(lines).join("\n"),
    })
}

/// Returns the most common causes, each with its first target's failure as the example.
pub(super) fn by_cause(tasks: &[&TaskStatus]) -> Value {
    let mut groups = BTreeMap::<&Code, (&Failure, Vec<&TaskStatus>)>::new();
    for task in tasks {
        if let Some(failure) = task
            .failure
            .as_ref()
            .filter(|it| it.code != Code::TASK_CANCELLED)
        {
            groups
                .entry(&failure.code)
                .or_insert((failure, Vec::new()))
                .1
                .push(task);
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|(_, tasks)| Reverse(tasks.len()));

    let cause = |(failure, tasks): &(&Failure, Vec<&TaskStatus>)| {
        let meaning = Code::ALL.iter().find(|(code, _)| *code == failure.code);
        json!({
            "failure": failure_values(failure),
            "meaning": meaning.map(|(_, meaning)| meaning),
            "count": tasks.len(),
            "sites": BTreeSet::from_iter(tasks.iter().map(|task| &task.site)).len(),
            "targets": Vec::from_iter(tasks.iter().take(NAMED_TARGETS).map(|task| &task.target)),
            "link": Params::link("", "code", &failure.code.to_string()) + "#targets",
        })
    };
    json!({
        "listed": Vec::from_iter(groups.iter().take(LISTED_CAUSES).map(cause)),
        "others": groups.len().saturating_sub(LISTED_CAUSES),
    })
}
