//! Writes a request to the audit log: before it has any effect, and again with its outcome.

use std::time::Instant;

use muster_messages::api::ApiError;
use muster_messages::api::audit::{AuditEntry, AuditOutcome};
use muster_messages::failure::Code;
use muster_messages::wire;

use super::describe::entry_of_error;
use super::rules::{self, Audit};
use crate::api::context::ApiContext;
use crate::api::request::Request;
use crate::metrics;

fn audit_of(request: &Request<'_>) -> Audit {
    rules::of(request.kind).map_or(Audit::Refusals, |rule| rule.audit)
}

/// Stores the entry of a request that has passed all checks, and is about to change something.
pub(in crate::api) async fn begin(
    api: &ApiContext,
    request: &Request<'_>,
    entry: AuditEntry,
) -> Result<(), ApiError> {
    // The first release's users must go on working with a coordinator that can't use the log.
    if entry.verified && audit_of(request) == Audit::Required {
        api.audit.append(&entry).await?;
    } else {
        api.audit.record(&entry).await;
    }

    let mut trail = request.trail.lock();
    trail.has_entry = true;
    trail.unfinished.push(entry);
    Ok(())
}

/// Leaves the last entry to the job that the request has created, whose end gives its outcome.
pub(in crate::api) fn hand_over(request: &Request<'_>) {
    request.trail.lock().unfinished.pop();
}

/// Stores the entry of a submission that has matched an earlier job.
///
/// If another submission has only just won the race for that job, this takes the place of the entry
/// that was begun.
pub(in crate::api) async fn note_repeat(
    api: &ApiContext,
    request: &Request<'_>,
    entry: AuditEntry,
) {
    let mut entry = {
        let mut trail = request.trail.lock();
        trail.has_entry = true;
        let begun = trail.unfinished.pop_if(|begun| begun.job == entry.job);
        begun.unwrap_or(entry)
    };
    entry.outcome = AuditOutcome::Repeated;
    api.audit.record(&entry).await;
}

/// Stores the outcome of a request that has been handled. `error` is its error, if it has one.
pub(in crate::api) async fn conclude(
    api: &ApiContext,
    request: &Request<'_>,
    error: Option<&ApiError>,
) {
    if error.is_some_and(is_refusal) {
        metrics::count_refusal();
    }

    let trail = std::mem::take(&mut *request.trail.lock());
    for mut entry in trail.unfinished {
        set_outcome(&mut entry, error);
        api.audit.record(&entry).await;
    }
    if trail.has_entry {
        return;
    }

    let is_audited = audit_of(request) != Audit::Refusals;
    match error {
        Some(error) if is_audited || is_refusal(error) => note_error(api, request, error).await,
        Some(_) => {}
        None => debug_assert!(!is_audited, "{} must call `permit`", request.kind),
    }
}

/// Stores the entry of a request that was refused, or that failed before it had any effect.
async fn note_error(api: &ApiContext, request: &Request<'_>, error: &ApiError) {
    let mut entry = entry_of_error(request).await;
    set_outcome(&mut entry, Some(error));

    let user = request.caller.verified.as_ref().map(|user| &*user.name);
    let bytes = wire::json(&entry).len();
    let Some(left_out) = api.refusal_limit.admit(user, bytes, Instant::now()) else {
        return;
    };
    if left_out > 0 {
        let note = format!("{left_out} earlier refusals came too fast, and were not stored");
        let details: Vec<_> = entry.detail.take().into_iter().chain([note]).collect();
        entry.detail = Some(details.join("; "));
    }
    api.audit.record_if_room(&entry).await;
}

fn is_refusal(error: &ApiError) -> bool {
    error.code == Code::REQUEST_FORBIDDEN
}

/// Only a refusal's message is kept. Any other may quote the request, and so a secret.
fn set_outcome(entry: &mut AuditEntry, error: Option<&ApiError>) {
    entry.code = error.map(|error| error.code.clone());
    match error {
        None => entry.outcome = AuditOutcome::Succeeded,
        Some(error) if is_refusal(error) => {
            entry.outcome = AuditOutcome::Refused;
            entry.allowed = false;
            entry.detail = error.message.split("; ").next().map(str::to_owned);
        }
        Some(_) => entry.outcome = AuditOutcome::Failed,
    }
}
