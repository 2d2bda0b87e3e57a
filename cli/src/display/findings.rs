//! Checks, plans and failures, as people read them.

use muster_messages::api::{JobInfo, TaskStatus};
use muster_messages::check::{Check, Outcome, WAIVABLE};

use super::fixes::with_job_flags;

/// The length of the longest outcome's name.
const OUTCOME_WIDTH: usize = 7;

/// Returns a task's checks, its failure and its plan, as indented lines.
pub(crate) fn findings(task: &TaskStatus, job: &JobInfo) -> Vec<String> {
    let mut lines = Vec::new();

    for check in &task.checks {
        lines.extend(check_lines(check, job));
    }

    // A failure that is one of the checks has its lines already.
    if let Some(failure) = &task.failure
        && !task.checks.contains(&failure.clone().into())
    {
        lines.push(format!("  cause: {} ({})", failure.message, failure.code));
        for line in &failure.evidence {
            lines.push(format!("  | {line}"));
        }
        lines.push(format!("  fix: {}", with_job_flags(&failure.fix, job)));
    }

    for (number, step) in (1..).zip(&task.plan) {
        lines.push(format!("  {number}. {step}"));
    }
    lines
}

/// Returns a check's outcome and its fix.
pub(super) fn check_lines(check: &Check, job: &JobInfo) -> Vec<String> {
    let mut lines = vec![outcome_line(check)];
    if let Some(mut line) = fix_line(check) {
        if check.outcome == Outcome::Failed && WAIVABLE.contains(&check.code) {
            line += &format!(" (or --waive {})", check.code);
        }
        lines.push(with_job_flags(&line, job));
    }
    lines
}

pub(super) fn outcome_line(check: &Check) -> String {
    let outcome = check.outcome.to_string();
    let line = format!("  {outcome:OUTCOME_WIDTH$}  {}", check.message);

    // A code names the problem, so it would mislead beside a check that passed.
    if check.outcome == Outcome::Passed {
        line
    } else {
        format!("{line} ({})", check.code)
    }
}

pub(super) fn fix_line(check: &Check) -> Option<String> {
    if !matches!(check.outcome, Outcome::Failed | Outcome::Warning) {
        return None;
    }
    Some(format!("  {:OUTCOME_WIDTH$}  fix: {}", "", check.fix))
}
