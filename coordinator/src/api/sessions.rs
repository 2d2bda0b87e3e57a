//! The request `session`: finds a host and an agent of its site, and signs a grant for the two.
//!
//! The session itself does not pass through the coordinator. Its agent reports how it has ended.

use std::time::Duration;

use jiff::Timestamp;
use muster_messages::api::ApiError;
use muster_messages::api::audit::{AuditEntry, AuditTarget};
use muster_messages::api::session::{GrantedSession, SessionRequest};
use muster_messages::failure::Code;
use muster_messages::host::HostRecord;
use muster_messages::job::{Host, NodeTarget};
use muster_messages::relay::{SessionAddress, SessionGrant, SessionId, SessionTarget};
use muster_messages::subject;
use muster_messages::task::{Queue, QueueScope, Role};
use muster_messages::value::{ClusterName, HostPort, NodeName, SiteName};
use tokio::time::timeout;

use super::access;
use super::context::ApiContext;
use super::request::Request;
use crate::decide::session::{ChosenAgent, choose_agent, is_at, record_of_host, record_of_node};
use crate::error::invalid;

/// How long the cluster agent has to say where a Node is.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// Grants a session, once it is in the audit log.
pub(super) async fn grant(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<GrantedSession, ApiError> {
    let asked: SessionRequest = request.parse()?;
    let lane = request.caller.lane()?;
    let mut found = find(api, request, &asked, &lane).await?;
    let site = found.site.clone();

    let id = SessionId::numbered(uuid::Uuid::now_v7().as_u128());
    let mut entry = found.describe(request.entry());
    entry.id = id.to_string();
    entry.action = asked.mode.to_string();
    // A host that is in no cluster belongs to its site, which all clusters share.
    if found.clusters.is_empty() {
        request.caller.require_whole_site(&site)?;
    }
    access::permit(api, request, entry.clone()).await?;

    let agent = agent_for(api, &site, lane, &asked).await?;
    found.add_pin(api).await?;
    let shown = found.host_with_required_key();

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

/// The host of a session.
struct Found {
    site: SiteName,
    target: SessionTarget,
    /// The clusters that it, or another machine at its address, is a node of.
    clusters: Vec<ClusterName>,
    /// The nodes that are recorded at its address, unless it is one of them.
    other_nodes: Vec<NodeName>,
}

/// Finds the host: by its record, else as the request describes it, else by its Node.
async fn find(
    api: &ApiContext,
    request: &Request<'_>,
    asked: &SessionRequest,
    lane: &QueueScope,
) -> Result<Found, ApiError> {
    let mut record = None;
    if let Some(node) = &asked.node {
        let named = api.hosts.named(&node.name).await?;
        record = record_of_node(asked, node, named, request.caller.scope())?;
    }
    let recorded = asked.node.as_ref().zip(record.as_ref());
    let recorded = recorded.and_then(|(node, record)| node.host(Some(&record.route), None));

    let cluster = cluster_of(api, asked, lane);
    let mut clusters = Vec::from_iter(record.iter().map(|record| record.cluster.clone()));
    let mut host = match (recorded.or_else(|| asked.host.clone()), &asked.node) {
        (Some(host), _) => host,
        (None, Some(node)) => match host_of_node(api, asked, node, &cluster, lane).await {
            Some(host) => {
                clusters.push(cluster.clone());
                host
            }
            None => host_named_like(node)?,
        },
        (None, None) => return Err(invalid("node", "name a node, or else a host")),
    };

    let given_site = &mut host.settings.reach.site;
    let site = given_site.get_or_insert_with(|| (&cluster).into()).clone();
    let at_address = records_at(api, &site, &host).await?;
    clusters.extend(at_address.iter().map(|record| record.cluster.clone()));
    if record.is_none()
        && let Some(known) = record_of_host(&host, &at_address)
    {
        host = with_record(&host, known);
        record = Some(known.clone());
    }

    let mut other_nodes: Vec<_> = at_address.into_iter().map(|it| it.machine.name).collect();
    if host.name.iter().any(|name| other_nodes.contains(name)) {
        other_nodes.clear();
    }

    let mut target = SessionTarget::from(host);
    target.record = record;
    Ok(Found {
        site,
        target,
        clusters,
        other_nodes,
    })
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

/// Returns the host of a Node that has no record, as after a join from user-data.
async fn host_of_node(
    api: &ApiContext,
    asked: &SessionRequest,
    node: &NodeTarget,
    cluster: &ClusterName,
    lane: &QueueScope,
) -> Option<Host> {
    let role = Role::Cluster(cluster.clone());
    if !api.presence.online_roles(lane).contains(&role) {
        return None;
    }
    let fleet = &api.kinds.fleet;
    let asking = fleet.find(lane, cluster, asked.managed.as_ref(), &node.name);
    let (_uid, found) = timeout(QUERY_TIMEOUT, asking).await.ok()?.ok()?;

    let site = found.site().unwrap_or_else(|| cluster.into());
    node.host(found.node?.route_in(&site).as_ref(), None)
}

/// Takes a name that no node has for a DNS name, if the request says in which site to look it up.
fn host_named_like(node: &NodeTarget) -> Result<Host, ApiError> {
    let address = node.name.parse().ok();
    let host = node.host(None, address.as_ref());
    let host = host.filter(|host| host.settings.reach.site.is_some());
    host.ok_or_else(|| {
        let message = format!(
            "no node is known as {}; `muster nodes` lists them; for a host that has not joined, \
             pass its address and --site, or its inventory with -i",
            node.name
        );
        ApiError::new(Code::REQUEST_NOT_FOUND, message)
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

/// Returns a host with the name of its record, and with the login of that where it has none.
fn with_record(host: &Host, record: &HostRecord) -> Host {
    let mut node = NodeTarget::from(record.machine.name.clone());
    node.reach = host.settings.reach.clone();
    node.host_key.clone_from(&host.host_key);
    node.host(Some(&record.route), None)
        .unwrap_or_else(|| host.clone())
}

impl Found {
    /// Adds the host to an audit entry.
    fn describe(&self, mut entry: AuditEntry) -> AuditEntry {
        let host = &self.target.host;
        let name = host.name.as_deref().unwrap_or(&host.address);
        let place = HostPort::join(&host.address, host.settings.reach.port);

        entry.clusters.extend(self.clusters.iter().cloned());
        let names = self.other_nodes.iter().map(|node| &**node).chain([name]);
        let targets = names.map(|name| AuditTarget::new(name, Some(self.site.clone())));
        entry.targets.extend(targets);
        entry.detail = Some(format!("to {place}"));
        entry
    }

    async fn add_pin(&mut self, api: &ApiContext) -> Result<(), ApiError> {
        let target = &mut self.target;
        target.pinned = api.kinds.pins.get(&self.site, &target.host).await?;
        if target.pinned.is_none() {
            target.pinned = api.kinds.pins.dropped(&self.site, &target.host).await?;
            target.is_pin_dropped = target.pinned.is_some();
        }
        Ok(())
    }

    /// Returns the host with the key that its agent will require, if there is one.
    fn host_with_required_key(&self) -> Host {
        let target = &self.target;
        let recorded = target.record.as_ref().and_then(HostRecord::pinned_key);
        let pinned = target.pinned.as_ref().filter(|_| !target.is_pin_dropped);

        let mut host = target.host.clone();
        host.host_key = host.host_key.or_else(|| recorded.or(pinned).cloned());
        host
    }
}
