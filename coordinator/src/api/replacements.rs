//! The requests that keep a replacement's state: `replacement`, `replacing` and `replaced`.
//!
//! The replacement itself is ordinary jobs, which the client submits.

use jiff::Timestamp;
use muster_messages::api::ApiError;
use muster_messages::failure::Code;
use muster_messages::fleet::{FleetNode, FleetRequest};
use muster_messages::query::Query;
use muster_messages::replacement::{
    ReplacementRequest, ReplacementStatus, SaveReplacementRequest, SavedReplacement,
};

use super::context::ApiContext;
use super::request::Request;

/// Returns a node with its host record and its unfinished replacement.
pub(super) async fn status(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<ReplacementStatus, ApiError> {
    let ReplacementRequest {
        cluster,
        managed,
        name,
        ..
    } = request.parse()?;

    let mut from_name = FleetRequest::new(cluster, managed);
    from_name.from = Some(name.clone());
    let lane = request.caller.lane()?;
    let page = api.kinds.fleet.page(&lane, &from_name).await?;
    let first = page.items.into_iter().find(|node| node.name == name);
    let node = first.unwrap_or_else(|| FleetNode::named(name.clone()));

    let uid = page.cluster_uid;
    let mut status = ReplacementStatus::new(uid.clone(), node);
    status.record = api.hosts.get(&uid, &name).await?;
    status.saved = api.kinds.replacements.get(&uid, &name).await?;
    Ok(status)
}

/// Stores a replacement, unless one by another machine is in the way.
pub(super) async fn save(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<SavedReplacement, ApiError> {
    let body: SaveReplacementRequest = request.parse()?;
    let name = &body.node.name;
    let uid = cluster_uid(api, request, &body.node).await?;

    let by = request.caller.user.clone();
    let begun = SavedReplacement::new(body.replacement.clone(), Timestamp::now(), by);
    let change = |stored: Option<&SavedReplacement>| overwrite(stored, &begun, &body);

    match api.kinds.replacements.modify(&uid, name, change).await? {
        Some(stored) if stored.replacement == body.replacement => Ok(stored),
        _ => Err(ApiError::new(
            Code::REQUEST_CONFLICT,
            format!(
                "someone else has just begun to replace {name} with another machine; run the \
                 command again to see which"
            ),
        )),
    }
}

/// Returns what to store in place of `stored`, or `None` if that must stay.
fn overwrite(
    stored: Option<&SavedReplacement>,
    begun: &SavedReplacement,
    request: &SaveReplacementRequest,
) -> Option<SavedReplacement> {
    let Some(stored) = stored else {
        return Some(begun.clone());
    };
    let is_by = |key: &Option<_>| {
        key.as_ref()
            .is_some_and(|key| stored.replacement.has_key(key))
    };

    if is_by(&request.replacement.host.host_key) {
        let mut continued = stored.clone();
        continued.replacement = request.replacement.clone();
        return Some(continued);
    }
    is_by(&request.supersedes).then(|| begun.clone())
}

/// Forgets a replacement. If its machine has the name by now, that machine's key is pinned, so that
/// no job falls back on an old key in known_hosts.
pub(super) async fn finish(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<ReplacementRequest, ApiError> {
    let node: ReplacementRequest = request.parse()?;
    let uid = cluster_uid(api, request, &node).await?;
    let replacements = &api.kinds.replacements;

    if let Some(saved) = replacements.get(&uid, &node.name).await?
        && let Some(record) = api.hosts.get(&uid, &node.name).await?
        && saved.replacement.has_key(&record.machine.host_key)
    {
        api.kinds.pins.pin_record(&record).await?;
    }
    replacements.delete(&uid, &node.name).await?;
    Ok(node)
}

async fn cluster_uid(
    api: &ApiContext,
    request: &Request<'_>,
    node: &ReplacementRequest,
) -> Result<String, ApiError> {
    let lane = request.caller.lane()?;
    let managed = node.managed.as_ref();
    let uid = (api.queries).query(&lane, &node.cluster, managed, Query::Identity);
    Ok(uid.await?)
}
