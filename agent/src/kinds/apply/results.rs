//! Sums up what happened to an apply's objects. Nothing here does I/O.

use std::collections::BTreeMap;

use muster_cluster::apply::{Identity, Outcome};
use muster_messages::failure::{Code, Failure};
use muster_messages::manifest::{Applied, ApplyResult};

/// How many failed objects the task's failure quotes.
const MAX_EVIDENCE: usize = 10;

const CONFLICT_FIX: &str = "remove the conflicting fields from the manifest, or pass \
                            --force-conflicts to take ownership of them";

/// Returns the output record for one object.
pub(super) fn applied(object: Identity, outcome: Outcome) -> Applied {
    let mut applied = Applied {
        api_version: object.api_version,
        kind: object.kind,
        namespace: object.namespace,
        name: object.name,
        result: result_of(&outcome),
        code: code_of(&outcome),
        message: None,
        diff: None,
    };

    match outcome {
        Outcome::Created(diff) | Outcome::Configured(diff) => applied.diff = diff,
        Outcome::Skipped(reason) | Outcome::Conflict(reason) | Outcome::Failed(reason) => {
            applied.message = Some(reason);
        }
        Outcome::Unchanged => {}
    }
    applied
}

fn result_of(outcome: &Outcome) -> ApplyResult {
    match outcome {
        Outcome::Created(_) => ApplyResult::Created,
        Outcome::Configured(_) => ApplyResult::Configured,
        Outcome::Unchanged => ApplyResult::Unchanged,
        Outcome::Skipped(_) => ApplyResult::Skipped,
        Outcome::Conflict(_) | Outcome::Failed(_) => ApplyResult::Failed,
    }
}

fn code_of(outcome: &Outcome) -> Option<Code> {
    match outcome {
        Outcome::Conflict(_) => Some(Code::APPLY_CONFLICT),
        Outcome::Failed(_) => Some(Code::APPLY_FAILED),
        _ => None,
    }
}

/// Counts the objects by result, as in "2 created, 1 failed".
pub(super) fn summary(objects: &[Applied]) -> String {
    let mut counts: BTreeMap<ApplyResult, usize> = BTreeMap::new();
    for object in objects {
        *counts.entry(object.result).or_default() += 1;
    }

    let parts: Vec<_> = counts
        .iter()
        .map(|(result, count)| format!("{count} {result}"))
        .collect();
    parts.join(", ")
}

/// Returns the task's failure, if any object failed or the selector matched none.
pub(super) fn failure(objects: &[Applied], summary: &str) -> Option<Failure> {
    if objects
        .iter()
        .all(|object| object.result == ApplyResult::Skipped)
    {
        let message = "the selector matches no object";
        return Some(Failure::new(
            Code::APPLY_FAILED,
            message,
            "correct the selector",
        ));
    }

    let failed: Vec<_> = objects
        .iter()
        .filter(|object| object.result == ApplyResult::Failed)
        .collect();
    if failed.is_empty() {
        return None;
    }

    let conflicts = failed
        .iter()
        .filter(|object| object.code == Some(Code::APPLY_CONFLICT))
        .count();
    let failure = if conflicts == 0 {
        let fix = "fix those objects, and apply again";
        Failure::new(Code::APPLY_FAILED, summary, fix)
    } else if conflicts == failed.len() {
        Failure::new(Code::APPLY_CONFLICT, summary, CONFLICT_FIX)
    } else {
        let fix = format!("fix those objects; {CONFLICT_FIX}");
        Failure::new(Code::APPLY_FAILED, summary, fix)
    };

    let evidence = failed.iter().take(MAX_EVIDENCE).map(|object| {
        let reason = object.message.as_deref().unwrap_or_default();
        format!("{}: {reason}", object.title())
    });
    Some(failure.with_evidence(evidence))
}
