//! The requests that keep a replacement's state: `replacement`, `replacing` and `replaced`.
//!
//! The replacement itself is ordinary jobs, which the client submits.

use jiff::Timestamp;
use muster_messages::access::UserRole;
use muster_messages::api::ApiError;
use muster_messages::api::audit::AuditTarget;
use muster_messages::failure::Code;
use muster_messages::fleet::FleetNode;
use muster_messages::job::Host;
use muster_messages::replacement::{
    ReplacementRequest, ReplacementStatus, SaveReplacementRequest, SavedReplacement,
};

use super::access;
use super::context::ApiContext;
use super::request::Request;

/// Returns a node with its host record and its unfinished replacement.
pub(super) async fn status(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<ReplacementStatus, ApiError> {
    let node: ReplacementRequest = request.parse()?;
    let status = read_status(api, request, &node).await?;
    for target in targets_of(&node, &status) {
        request.caller.require_target(&target)?;
    }
    Ok(status)
}

async fn read_status(
    api: &ApiContext,
    request: &Request<'_>,
    node: &ReplacementRequest,
) -> Result<ReplacementStatus, ApiError> {
    let ReplacementRequest {
        cluster,
        managed,
        name,
        ..
    } = node;
    request.caller.require_cluster(cluster)?;

    let lane = request.caller.lane()?;
    let found = api.kinds.fleet.find(&lane, cluster, managed.as_ref(), name);
    let (uid, node) = found.await?;

    let mut status = ReplacementStatus::new(uid.clone(), node);
    status.record = api.hosts.get(&uid, name).await?;
    status.saved = api.kinds.replacements.get(&uid, name).await?;
    Ok(status)
}

/// Returns the node once for each site that it is in: its old machine's, and its new machine's.
fn targets_of(node: &ReplacementRequest, status: &ReplacementStatus) -> Vec<AuditTarget> {
    let mut targets = Vec::new();
    if status.node != FleetNode::named(node.name.clone()) {
        targets.push(AuditTarget::new(&node.name, status.node.site()));
    }
    if let Some(saved) = &status.saved {
        targets.push(new_machine(node, &saved.replacement.host));
    }
    targets
}

fn new_machine(node: &ReplacementRequest, host: &Host) -> AuditTarget {
    let site = host.settings.reach.site.clone();
    AuditTarget::new(&node.name, site.or_else(|| Some((&node.cluster).into())))
}

/// Checks and audits a change of a node's replacement, and returns the UID of its cluster.
async fn permit(
    api: &ApiContext,
    request: &Request<'_>,
    node: &ReplacementRequest,
    new_host: Option<&Host>,
) -> Result<String, ApiError> {
    let status = read_status(api, request, node).await?;

    let mut entry = request.entry();
    entry.clusters.insert(node.cluster.clone());
    entry.targets.extend(targets_of(node, &status));
    entry
        .targets
        .extend(new_host.map(|it| new_machine(node, it)));
    entry.detail = new_host.map(|host| format!("by the machine at {}", host.address));
    access::permit(api, request, entry).await?;
    Ok(status.cluster_uid)
}

/// Stores a replacement, unless one by another machine is in the way.
pub(super) async fn save(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<SavedReplacement, ApiError> {
    let body: SaveReplacementRequest = request.parse()?;
    let name = &body.node.name;
    let host = &body.replacement.host;

    // Anyone may finish the replacement, with these settings and with their own rights.
    if let Some(setting) = access::admin_setting(host) {
        let setting = format!("the setting {setting}");
        request.caller.require_role(UserRole::Admin, setting)?;
    }
    let uid = permit(api, request, &body.node, Some(host)).await?;

    let by = request.caller.name.clone();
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
    let uid = permit(api, request, &node, None).await?;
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
