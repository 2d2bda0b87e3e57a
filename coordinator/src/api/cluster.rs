//! The requests that a cluster agent answers: `nodes`, `fleet`, `clusters`, `csrs` and `sources`.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use jiff::Timestamp;
use muster_messages::access::Scope;
use muster_messages::api::{ApiError, CsrsRequest, Page};
use muster_messages::clusters::{ClusterStatus, ClustersRequest};
use muster_messages::failure::Code;
use muster_messages::fleet::{FleetPage, FleetRequest, labeled_site};
use muster_messages::job::{Job, JobSpec, LogSource};
use muster_messages::nodes::{ListedNode, NodeList, NodesRequest};
use muster_messages::query::Query;
use muster_messages::stage::Csr;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::ClusterName;

use super::access;
use super::context::ApiContext;
use super::page;
use super::request::Request;
use crate::agents::{ClusterQueries, Presence};
use crate::audit::targets_of;
use crate::store::JobStore;

/// Returns a page of a cluster's nodes, with their usage and their sites.
pub(super) async fn nodes(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<NodeList<ListedNode>, ApiError> {
    let lane = request.caller.lane()?;
    let body: NodesRequest = request.parse()?;
    request.caller.require_cluster(&body.cluster)?;

    let queries = &api.queries;
    let managed = body.managed.as_ref();
    let query = Query::Nodes(body.clone());
    let list: NodeList<ListedNode> = queries.query(&lane, &body.cluster, managed, query).await?;
    let uid: String = (queries.query(&lane, &body.cluster, managed, Query::Identity)).await?;

    let names: Vec<_> = list
        .nodes
        .iter()
        .flat_map(|node| node.status.name.parse())
        .collect();
    let mut sites = api.kinds.fleet.stored_sites(&uid, &names).await?;
    let mut list = list.map(|mut node| {
        let status = &node.status;
        let stored = status
            .name
            .parse()
            .ok()
            .and_then(|name| sites.remove(&name));
        node.site = stored.or_else(|| labeled_site(&status.labels));
        node
    });

    let scope = request.caller.scope();
    list.nodes.retain(|node| scope.has_site(node.site.as_ref()));
    Ok(list)
}

/// Returns a page of what is known of each node of a cluster.
pub(super) async fn fleet(api: &ApiContext, request: &Request<'_>) -> Result<FleetPage, ApiError> {
    let lane = request.caller.lane()?;
    let body: FleetRequest = request.parse()?;
    request.caller.require_cluster(&body.cluster)?;

    let mut page = api.kinds.fleet.page(&lane, &body).await?;
    let scope = request.caller.scope();
    if scope.sites().is_some() {
        page.items
            .retain(|node| scope.has_site(node.site().as_ref()));
    }
    Ok(page)
}

/// Returns the health of one cluster or of all, and of the clusters that they manage.
pub(super) async fn clusters(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<ClusterStatus>, ApiError> {
    let lane = request.caller.lane()?;
    let body: ClustersRequest = request.parse()?;

    let names = match body.cluster {
        Some(name) => {
            request.caller.require_cluster(&name)?;
            BTreeSet::from([name])
        }
        None => known_clusters(&api.presence, &lane, request.caller.scope()),
    };
    let queries = names
        .into_iter()
        .map(|name| health(&api.queries, &lane, name));
    Ok(page::whole(join_all(queries).await.concat()))
}

fn known_clusters(presence: &Presence, lane: &QueueScope, scope: &Scope) -> BTreeSet<ClusterName> {
    let mut names = BTreeSet::new();
    for agent in presence.list_in(lane) {
        if let Role::Cluster(name) = agent.role
            && scope.has_cluster(&name)
        {
            names.insert(name);
        }
    }
    names
}

async fn health(
    queries: &ClusterQueries,
    lane: &QueueScope,
    cluster: ClusterName,
) -> Vec<ClusterStatus> {
    match queries.query(lane, &cluster, None, Query::Clusters).await {
        Ok(statuses) => statuses,
        Err(failure) => vec![ClusterStatus::unreached(cluster, None, failure)],
    }
}

/// Returns a page of a cluster's pending CSRs, each with the approval rule that it breaks.
///
/// The cluster agent judges a CSR by the host records. A running job's verdict replaces that.
pub(super) async fn pending_csrs(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<Csr>, ApiError> {
    let lane = request.caller.lane()?;
    let body: CsrsRequest = request.parse()?;
    request.caller.require_cluster(&body.cluster)?;

    let query = Query::PendingCsrs(body.from);
    let managed = body.managed.as_ref();
    let mut page: Page<Csr> = api
        .queries
        .query(&lane, &body.cluster, managed, query)
        .await?;

    let mut held = csrs_held_by_jobs(&api.jobs, &body.cluster);
    for csr in &mut page.items {
        if let Some(judged) = held.remove(&CsrId::of(csr)) {
            *csr = judged;
        }
    }

    let scope = request.caller.scope();
    if scope.sites().is_some() {
        let identity = (api.queries).query(&lane, &body.cluster, managed, Query::Identity);
        let uid: String = identity.await?;
        keep_csrs_in_scope(api, &uid, scope, &mut page.items).await?;
    }
    Ok(page)
}

/// Keeps the CSRs of the nodes that Muster has recorded in one of the scope's sites.
async fn keep_csrs_in_scope(
    api: &ApiContext,
    cluster_uid: &str,
    scope: &Scope,
    csrs: &mut Vec<Csr>,
) -> Result<(), ApiError> {
    let node_of = |csr: &Csr| csr.node.as_ref()?.parse().ok();
    let names: Vec<_> = csrs.iter().filter_map(node_of).collect();
    let sites = api.kinds.fleet.stored_sites(cluster_uid, &names).await?;

    csrs.retain(|csr| scope.has_site(node_of(csr).and_then(|name| sites.get(&name))));
    Ok(())
}

/// Identifies a CSR. Its name alone can be used again.
#[derive(PartialEq, Eq, Hash)]
struct CsrId {
    name: String,
    created: Timestamp,
}

impl CsrId {
    fn of(csr: &Csr) -> Self {
        Self {
            name: csr.name.clone(),
            created: csr.created,
        }
    }
}

/// Returns the CSRs that open tasks of a cluster have found to break a rule.
fn csrs_held_by_jobs(jobs: &JobStore, cluster: &ClusterName) -> HashMap<CsrId, Csr> {
    let mut views = jobs.running();
    views.retain(|view| view.record().job.cluster() == *cluster);

    views
        .iter()
        .flat_map(|view| view.tasks())
        .filter(|task| !task.has_ended())
        .filter_map(|task| task.observed.latest.as_ref()?.csrs.clone())
        .flatten()
        .filter(|csr| csr.rule.is_some())
        .map(|csr| (CsrId::of(&csr), csr))
        .collect()
}

/// Returns the sources that a `Logs` job would collect from, without submitting it.
pub(super) async fn log_sources(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<LogSource>, ApiError> {
    let Job::Logs(mut logs) = request.parse()? else {
        let message = "only a Logs job has sources";
        return Err(ApiError::new(Code::REQUEST_INVALID, message));
    };
    let caller = &request.caller;
    caller.require_cluster(&logs.cluster())?;

    let mut sources = api.kinds.log_sources(&logs, &caller.lane()?).await?;
    access::jobs::limit_log_sources(caller, &mut sources);

    logs.sources.clone_from(&sources);
    let job = Job::Logs(logs);
    for target in targets_of(&job, &job.targets()) {
        caller.require_target(&target)?;
    }
    Ok(page::whole(sources))
}
