//! Checks, plans and failures, as people read them.

use muster_messages::api::{Diagnosis, TaskStatus};
use muster_messages::check::{Check, Outcome, WAIVABLE};

use super::{list, printable, result};
use crate::flags::Format;

/// A task's checks, its failure unless that is one of them, and its plan, as indented lines.
pub(crate) fn findings(task: &TaskStatus) -> Vec<String> {
    let mut lines: Vec<_> = task
        .checks
        .iter()
        .flat_map(|check| check_lines(check, true))
        .collect();
    if let Some(failure) = task
        .failure
        .as_ref()
        .filter(|failure| !task.checks.contains(&(*failure).clone().into()))
    {
        lines.push(format!("  cause: {} ({})", failure.message, failure.code));
        lines.extend(failure.evidence.iter().map(|line| format!("  | {line}")));
        lines.push(format!("  fix: {}", failure.fix));
    }
    lines.extend(
        task.plan
            .iter()
            .zip(1..)
            .map(|(step, number)| format!("  {number}. {step}")),
    );
    lines
}

fn check_lines(check: &Check, in_job: bool) -> Vec<String> {
    let Check {
        code,
        outcome,
        message,
        fix,
        ..
    } = check;
    let may_waive = in_job && *outcome == Outcome::Failed && WAIVABLE.contains(code);
    let waiver = if may_waive {
        format!(" (or --waive {code})")
    } else {
        String::new()
    };
    let advice = matches!(outcome, Outcome::Failed | Outcome::Warning)
        .then(|| format!("  {:7}  fix: {fix}{waiver}", ""));
    // A code names the problem, so beside a pass it would mislead.
    let code = if *outcome == Outcome::Passed {
        String::new()
    } else {
        format!(" ({code})")
    };
    [format!("  {:7}  {message}{code}", outcome.to_string())]
        .into_iter()
        .chain(advice)
        .collect()
}

pub(crate) fn diagnoses(format: Format, diagnoses: &[Diagnosis]) {
    if format != Format::Table {
        return list(format, diagnoses, [], |_| []);
    }
    for part in diagnoses.chunk_by(|a, b| a.part == b.part) {
        result(&printable(&part[0].part));
        part.iter()
            .flat_map(|diagnosis| check_lines(&diagnosis.check, false))
            .for_each(|line| result(&printable(&line)));
    }
}
