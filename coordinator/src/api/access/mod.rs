//! Decides whether a user may do what they ask, and has it written to the audit log.
//!
//! | When | What | Where |
//! |---|---|---|
//! | Before the handler | The role that every request of this name needs | [`admit`], by [`rules`] |
//! | In a handler that reads | Only what is in the user's scope is returned | The handler |
//! | In a handler, before its first change | The scope, and the audit entry | [`permit`] |
//! | In a handler of jobs | The role and the scope that this job needs | [`jobs`] |
//! | After the handler | The outcome or the refusal is added to the audit log | [`conclude`] |

mod describe;
mod job_role;
pub(super) mod jobs;
mod rules;
mod trail;
mod visible_sites;

use muster_messages::api::audit::AuditEntry;
use muster_messages::api::{ApiError, RequestKind};
use muster_messages::failure::Code;

pub(super) use self::job_role::admin_setting;
pub(super) use self::trail::{begin, conclude, hand_over, note_repeat};
pub(super) use self::visible_sites::VisibleSites;
use super::caller::Caller;
use super::context::ApiContext;
use super::request::Request;

/// Refuses a request whose name alone needs a higher role than the caller's.
pub(super) async fn admit(request: &Request<'_>) -> Result<(), ApiError> {
    let Request { kind, caller, .. } = request;
    let Some(rule) = rules::of(*kind) else {
        let message = format!("there is no request {kind}");
        return Err(ApiError::new(Code::REQUEST_INVALID, message));
    };

    // The job may need more than the request, and a refusal should name all that is missing.
    if *kind == RequestKind::Submit
        && caller.role() < rule.role
        && let Some(job) = describe::submitted_job(request).await
    {
        jobs::require_role_to_run(caller, &job).await?;
    }
    caller.require_role(rule.role, format_args!("the request {kind}"))
}

/// Checks that the entry's clusters and targets are in the caller's scope, and stores the entry.
///
/// A handler calls this before it changes anything, with an entry from [`Request::entry`].
pub(super) async fn permit(
    api: &ApiContext,
    request: &Request<'_>,
    entry: AuditEntry,
) -> Result<(), ApiError> {
    require_scope(&request.caller, &entry)?;
    begin(api, request, entry).await
}

/// Fails unless the entry's clusters and targets are in the caller's scope.
pub(super) fn require_scope(caller: &Caller, entry: &AuditEntry) -> Result<(), ApiError> {
    for cluster in &entry.clusters {
        caller.require_cluster(cluster)?;
    }
    for target in &entry.targets {
        caller.require_target(target)?;
    }
    Ok(())
}
