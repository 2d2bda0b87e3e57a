//! The request `session`: finds a host and an agent of its site, and signs a grant for the two.
//!
//! The session itself does not pass through the coordinator. Its agent reports how it has ended.

use std::time::Duration;

use jiff::Timestamp;
use muster_messages::api::ApiError;
use muster_messages::api::audit::AuditTarget;
use muster_messages::api::session::{GrantedSession, SessionRequest};
use muster_messages::failure::Code;
use muster_messages::host::HostRecord;
use muster_messages::job::Host;
use muster_messages::relay::{SessionAddress, SessionGrant, SessionId, SessionTarget};
use muster_messages::subject;
use muster_messages::task::{Queue, QueueScope, Role};
use muster_messages::value::{ClusterName, NodeName, SiteName};
use tokio::time::timeout;

use super::access;
use super::context::ApiContext;
use super::request::Request;
use crate::decide::session::{ChosenAgent, choose_agent, is_at, record_of_node};
use crate::decide::session_host::{KnownNode, SessionHost, host_of};

/// How long the cluster agent has to say where a Node is.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// Grants a session, once it is in the audit log.
pub(super) async fn grant(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<GrantedSession, ApiError> {
    let asked: SessionRequest = request.parse()?;
    let lane = request.caller.lane()?;
    let (mut found, is_site_assumed) = find(api, request, &asked, &lane).await?;
    let site = found.site.clone();

    let id = SessionId::numbered(uuid::Uuid::now_v7().as_u128());
    let mut entry = request.entry();
    entry.id = id.to_string();
    entry.action = asked.mode.to_string();
    found.describe(&mut entry);
    if found.needs_whole_site {
        let what = "a session at an address that is not a node's own";
        request.caller.require_whole_site(&site, what)?;
    }
    access::permit(api, request, entry.clone()).await?;

    let agent = match agent_for(api, &site, lane, &asked).await {
        Err(error) if is_site_assumed && error.code == Code::AGENT_OFFLINE => {
            let address = &found.target.host.address;
            let message = format!(
                "the address {address} needs --site, since the default site, {site}, has no agent \
                 online; `muster sites` lists the sites"
            );
            return Err(ApiError::new(error.code, message));
        }
        other => other?,
    };
    add_pin(api, &site, &mut found.target).await?;
    let shown = host_with_required_key(&found.target);

    let user = subject::session_user(request.caller.verified.as_ref());
    let session = SessionAddress::new(site, user, id);
    let listener = agent.listener;
    let grant = SessionGrant::new(
        session.clone(),
        listener.clone(),
        asked.mode,
        asked.key,
        found.target,
        entry,
        Timestamp::now(),
    );

    access::hand_over(request);
    let signed = api.signer.sign(&grant);
    let mut granted = GrantedSession::new(signed, session, shown, listener, agent.sealing_key);
    granted.has_other_agents = agent.has_others;
    Ok(granted)
}

async fn agent_for(
    api: &ApiContext,
    site: &SiteName,
    lane: QueueScope,
    asked: &SessionRequest,
) -> Result<ChosenAgent, ApiError> {
    let role = Role::Site(site.clone());
    let queue = Queue { lane, role };
    let choose = || choose_agent(site, api.presence.session_agents(&queue), &asked.avoid);

    if choose().is_err() {
        api.presence.settled().await;
    }
    Ok(choose()?)
}

/// Finds the host. Also returns whether its site is only the default one.
///
/// The caller's scope is checked before each step whose error could tell of a node outside it.
async fn find(
    api: &ApiContext,
    request: &Request<'_>,
    asked: &SessionRequest,
    lane: &QueueScope,
) -> Result<(SessionHost, bool), ApiError> {
    let caller = &request.caller;
    let cluster = cluster_of(api, asked, lane);

    let mut known = None;
    if let Some(node) = &asked.node {
        let named = api.hosts.named(&node.name).await?;
        known = match record_of_node(asked, node, named, caller.scope())? {
            Some(record) => Some(record.into()),
            None => unrecorded_node(api, asked, &node.name, &cluster, lane).await,
        };
    }
    if let Some(known) = &known {
        caller.require_cluster(&known.cluster)?;
        caller.require_target(&known.audit_target())?;
    }

    let mut host = host_of(asked, known.as_ref())?;
    let given_site = &mut host.settings.reach.site;
    let is_site_assumed = given_site.is_none();
    let site = given_site.get_or_insert_with(|| (&cluster).into()).clone();
    let name = host.name.as_deref().unwrap_or(&host.address);
    caller.require_target(&AuditTarget::new(name, Some(site.clone())))?;

    let at_address = records_at(api, &site, &host).await?;
    let found = SessionHost::new(host, site, known, &at_address);
    Ok((found, is_site_assumed))
}

/// Returns the cluster that the request names, or else the only one, or else the default.
fn cluster_of(api: &ApiContext, asked: &SessionRequest, lane: &QueueScope) -> ClusterName {
    let mut known = api.presence.list_in(lane);
    known.retain(|agent| matches!(agent.role, Role::Cluster(_)));
    known.dedup_by(|a, b| a.role == b.role);

    match (&asked.cluster, known.as_slice()) {
        (Some(name), _) => name.clone(),
        (None, [only]) if let Role::Cluster(name) = &only.role => name.clone(),
        _ => ClusterName::default(),
    }
}

/// Returns a Node that has no host record, as after a join from user-data.
async fn unrecorded_node(
    api: &ApiContext,
    asked: &SessionRequest,
    name: &NodeName,
    cluster: &ClusterName,
    lane: &QueueScope,
) -> Option<KnownNode> {
    let role = Role::Cluster(cluster.clone());
    if !api.presence.online_roles(lane).contains(&role) {
        return None;
    }
    let fleet = &api.kinds.fleet;
    let asking = fleet.find(lane, cluster, asked.managed.as_ref(), name);
    let (_uid, found) = timeout(QUERY_TIMEOUT, asking).await.ok()?.ok()?;

    let site = found.site();
    let reached_in = site.clone().unwrap_or_else(|| cluster.into());
    Some(KnownNode {
        name: name.clone(),
        cluster: cluster.clone(),
        site,
        route: found.node?.route_in(&reached_in),
        record: None,
    })
}

async fn records_at(
    api: &ApiContext,
    site: &SiteName,
    host: &Host,
) -> Result<Vec<HostRecord>, ApiError> {
    let records = api.hosts.snapshot().await?;
    let at_address = records.values().filter(|record| is_at(record, site, host));
    Ok(at_address.cloned().collect())
}

async fn add_pin(
    api: &ApiContext,
    site: &SiteName,
    target: &mut SessionTarget,
) -> Result<(), ApiError> {
    let (pinned, is_dropped) = api.kinds.pins.get_or_dropped(site, &target.host).await?;
    target.pinned = pinned;
    target.is_pin_dropped = is_dropped;
    Ok(())
}

/// Returns the host with the key that its agent will require, if there is one.
fn host_with_required_key(target: &SessionTarget) -> Host {
    let recorded = target.record.as_ref().and_then(HostRecord::pinned_key);
    let pinned = target.pinned.as_ref().filter(|_| !target.is_pin_dropped);

    let mut host = target.host.clone();
    host.host_key = host.host_key.or_else(|| recorded.or(pinned).cloned());
    host
}
