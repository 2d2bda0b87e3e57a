//! The request `audit`.

use muster_messages::api::audit::{AuditEntry, AuditRequest};
use muster_messages::api::{ApiError, Page};

use super::context::ApiContext;
use super::request::Request;

/// Returns a page of the audit log's records, oldest first.
pub(super) async fn read(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<AuditEntry>, ApiError> {
    let filters: AuditRequest = request.parse()?;

    // The scope comes first, so that a filter can't test for a target that is hidden.
    let select = |entry: AuditEntry| {
        let visible = match &request.caller.verified {
            Some(reader) => entry.visible_to(reader)?,
            None => entry,
        };
        filters.matches(&visible).then_some(visible)
    };
    Ok(api.audit.page(&filters, select).await?)
}
