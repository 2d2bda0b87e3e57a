//! The role and the scope that a job needs.
//!
//! A job says itself which site each target is in. So for a user with a scope, what the job says is
//! also compared with what Muster and the cluster know.

use std::collections::{BTreeMap, HashSet};

use muster_messages::access::UserRole;
use muster_messages::api::ApiError;
use muster_messages::api::audit::{AuditEntry, AuditTarget};
use muster_messages::failure::Code;
use muster_messages::fleet::{NodeObject, labeled_site};
use muster_messages::job::{Host, Job, LogSource, LogTransport, Target};
use muster_messages::query::NodeQuery;
use muster_messages::value::{NodeName, SiteName};

use super::job_role::admin_setting;
use crate::api::caller::Caller;
use crate::api::context::ApiContext;
use crate::api::request::Request;
use crate::api::right::Right;
use crate::audit::targets_of;
use crate::decide::JobRecord;
use crate::offload::offload;

/// The most names in one query for Nodes, whose answer must fit a NATS message.
const NAMES_PER_QUERY: usize = 200;

/// Fails unless the caller may pause or cancel a job of this kind.
pub(in crate::api) fn require_role_to_stop(caller: &Caller, job: &Job) -> Result<(), ApiError> {
    let kind = job.job_kind();
    caller.require_role(kind.lowest_role(), format_args!("a job of the kind {kind}"))
}

/// Fails unless the caller may submit, resume or retry this job, with all of its settings.
pub(in crate::api) async fn require_role_to_run(
    caller: &Caller,
    job: &Job,
) -> Result<(), ApiError> {
    if caller.role() == UserRole::Admin {
        return Ok(());
    }
    if job.job_kind().lowest_role() == UserRole::Operator {
        let job = job.clone();
        if let Some(setting) = offload(move || admin_setting(&job)).await {
            caller.require_role(UserRole::Admin, format_args!("the setting {setting}"))?;
        }
    }
    require_role_to_stop(caller, job)
}

/// Returns an audit entry for a request about this job.
pub(in crate::api) fn entry_for(
    request: &Request<'_>,
    job: &Job,
    targets: &[Target],
) -> AuditEntry {
    let mut entry = request.entry();
    entry.dry_run = job.common().dry_run;
    entry.clusters = job.spec().clusters();
    entry.targets = targets_of(job, targets);
    entry
}

/// Does the same as [`entry_for`], for a request that creates the job.
pub(in crate::api) fn entry_for_new(
    request: &Request<'_>,
    job: &Job,
    targets: &[Target],
) -> AuditEntry {
    let mut entry = entry_for(request, job, targets);
    entry.action = job.job_kind().to_string().to_lowercase();
    entry
}

/// Leaves out the cluster's own objects and events, unless the caller has access to all sites.
pub(in crate::api) fn limit_log_sources(caller: &Caller, sources: &mut Vec<LogSource>) {
    if !caller.scope().has_site(None) {
        sources.retain(|source| source.means != LogTransport::Api);
    }
}

/// Fails unless all that the job would touch is in the caller's scope.
pub(in crate::api) async fn require_scope(
    api: &ApiContext,
    caller: &Caller,
    job: &JobRecord,
    targets: &[Target],
) -> Result<(), ApiError> {
    if !caller.scope().is_limited() {
        return Ok(());
    }
    for cluster in job.job.spec().clusters() {
        caller.require_cluster(&cluster)?;
    }
    require_nodes(api, caller, job, targets).await?;
    for target in targets_of(&job.job, targets) {
        if !caller.scope().has_site(target.site.as_ref()) {
            require_default_site(caller, job, &target)?;
            caller.require_target(&target)?;
        }
    }

    let with_host = |(index, target): (usize, &Target)| {
        Some((target.site.clone(), job.job.spec().host(index, None)?))
    };
    let hosts = targets.iter().enumerate().filter_map(with_host).collect();
    require_addresses(api, caller, hosts).await
}

/// Fails if a target that is outside the scope is in its cluster's default site.
///
/// The user has then most likely left out the site or mistyped the node, and lacks no right.
fn require_default_site(
    caller: &Caller,
    job: &JobRecord,
    target: &AuditTarget,
) -> Result<(), ApiError> {
    let name = &target.name;
    let cluster = job.job.cluster();
    let default_site = SiteName::from(&cluster);
    if target.site.as_ref() != Some(&default_site) {
        return Ok(());
    }

    if job.policy().targets_nodes && !job.recorded_sites.keys().any(|node| **node == **name) {
        let message =
            format!("the cluster {cluster} has no node {name}; `muster nodes` lists them");
        return Err(ApiError::new(Code::REQUEST_NOT_FOUND, message));
    }
    let what = format!("without --site, {name}");
    Err(caller.forbid(Right::Site(&default_site), what))
}

/// Fails if one of these addresses is recorded for a node of a cluster outside the caller's scope.
pub(in crate::api) async fn require_addresses(
    api: &ApiContext,
    caller: &Caller,
    hosts: Vec<(SiteName, Host)>,
) -> Result<(), ApiError> {
    if caller.scope().clusters().is_none() {
        return Ok(());
    }
    let places: HashSet<_> = hosts
        .iter()
        .map(|(site, host)| (site, host.place()))
        .collect();

    for record in api.hosts.snapshot().await?.values() {
        let route = &record.route;
        if places.contains(&(&route.site, Host::from(route).place())) {
            caller.require_cluster(&record.cluster)?;
        }
    }
    Ok(())
}

/// Fails if a target has the name of a node that is in another site than the caller's, or in none.
async fn require_nodes(
    api: &ApiContext,
    caller: &Caller,
    job: &JobRecord,
    targets: &[Target],
) -> Result<(), ApiError> {
    if caller.scope().has_site(None) {
        return Ok(());
    }
    let mut names: Vec<_> = targets.iter().filter_map(|it| it.node.clone()).collect();

    // Sites reuse addresses, so a machine's address alone could match the Node of any site.
    if matches!(*job.job, Job::Monitor(_)) && names.len() < targets.len() {
        return Err(caller.forbid(Right::AllSites, "monitoring a machine without its name"));
    }

    if let Some(cluster_uid) = &job.cluster_uid {
        let stored = api.kinds.fleet.stored_sites(cluster_uid, &names).await?;
        names.retain(|name| !stored.contains_key(name));
        for (name, site) in stored {
            caller.require_target(&AuditTarget::new(name, Some(site)))?;
        }
    }

    // A job that needs no cluster agent can reach nothing but the hosts of its own sites.
    let placement = job.job.spec().placement(0);
    if placement.is_some_and(|placement| placement.cluster.is_none()) {
        return Ok(());
    }
    for nodes in names.chunks(NAMES_PER_QUERY).map(<[_]>::to_vec) {
        let query = NodeQuery::Named { nodes };
        let answer = api.kinds.fleet.ask(&job.lane, job.job.common(), query);
        let found: BTreeMap<NodeName, NodeObject> = answer.await?;
        for (name, node) in found {
            caller.require_target(&AuditTarget::new(name, labeled_site(&node.labels)))?;
        }
    }
    Ok(())
}
