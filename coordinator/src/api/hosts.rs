//! The requests about host records and host keys: `hosts`, `pin`, `pins`, `pinned` and `unpin`.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::access::Scope;
use muster_messages::api::audit::AuditTarget;
use muster_messages::api::{ApiError, HostsRequest, ListRequest, Page, PinRequest, PinsRequest};
use muster_messages::failure::Code;
use muster_messages::host::HostRecord;
use muster_messages::pins::{Pin, UnpinRequest};
use muster_messages::value::{ClusterName, HostKey, NodeName, SiteName};

use super::access::{self, VisibleSites};
use super::context::ApiContext;
use super::page;
use super::request::Request;
use crate::store::MAX_IN_FLIGHT;

const RECORDS_PER_PAGE: usize = 200;

/// Returns a page of all host records, or of those with the requested names.
pub(super) async fn list(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<HostRecord>, ApiError> {
    let HostsRequest { from, names, .. } = request.parse()?;

    let mut page = if names.is_empty() {
        api.hosts.page(from, RECORDS_PER_PAGE).await?
    } else {
        let records = stream::iter(BTreeSet::from_iter(names))
            .map(|name| async move { api.hosts.named(&name).await })
            .buffered(MAX_IN_FLIGHT)
            .try_concat()
            .await?;
        page::select(records, &ListRequest { from })
    };

    let scope = request.caller.scope();
    page.items.retain(|record| is_in_scope(record, scope));
    Ok(page)
}

fn is_in_scope(record: &HostRecord, scope: &Scope) -> bool {
    scope.has_cluster(&record.cluster) && scope.has_site(Some(&record.route.site))
}

/// Makes a host record and the pin at its address expect a new SSH key, and returns the record.
pub(super) async fn pin(api: &ApiContext, request: &Request<'_>) -> Result<HostRecord, ApiError> {
    let body: PinRequest = request.parse()?;
    let name = &body.name;
    let found = find_record(api, &body, request.caller.scope()).await?;

    let mut entry = request.entry();
    entry.clusters.insert(found.cluster);
    entry.targets = [AuditTarget::new(name, Some(found.route.site))].into();
    entry.detail = Some(body.host_key.fingerprint().to_string());
    access::permit(api, request, entry).await?;

    let pinned = api.hosts.pin_key(&found.cluster_uid, name, &body.host_key);
    let record = pinned.await?.ok_or_else(|| no_record(name))?;
    api.kinds.pins.follow_record(None, &record).await?;
    Ok(record)
}

/// Returns the one record that a request means. That is one in the scope, if there is any.
async fn find_record(
    api: &ApiContext,
    request: &PinRequest,
    scope: &Scope,
) -> Result<HostRecord, ApiError> {
    let name = &request.name;
    let mut records = api.hosts.named(name).await?;
    if let Some(cluster) = &request.cluster {
        records.retain(|record| record.cluster == *cluster);
    }
    if let Some(uid) = &request.cluster_uid {
        records.retain(|record| record.cluster_uid == *uid);
    }

    let (mut own, mut others): (Vec<_>, Vec<_>) =
        (records.into_iter()).partition(|record| is_in_scope(record, scope));
    if own.len() > 1 {
        return Err(ambiguous(name, &own));
    }
    own.pop().or(others.pop()).ok_or_else(|| no_record(name))
}

/// Returns a page of all pins.
pub(super) async fn list_pins(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<Pin>, ApiError> {
    let ListRequest { from } = request.parse()?;
    let visible = VisibleSites::of(request.caller.scope(), &api.hosts).await?;

    let (items, total) = api.kinds.pins.list(from as usize, page::MAX_ITEMS).await?;
    let mut page = page::truncate(items, from, total);
    page.items.retain(|pin| visible.contains(&pin.site));
    Ok(page)
}

/// Deletes a pin, and returns it.
pub(super) async fn unpin(api: &ApiContext, request: &Request<'_>) -> Result<Pin, ApiError> {
    let UnpinRequest { site, id, .. } = request.parse()?;
    let what = "changing what all clusters share";
    request.caller.require_whole_site(&site, what)?;

    let mut entry = request.entry();
    entry.targets = [AuditTarget::new(&site, Some(site.clone()))].into();
    entry.detail = Some(format!("the pin {id}"));
    access::permit(api, request, entry).await?;

    api.kinds.pins.delete(&site, &id).await?.ok_or_else(|| {
        let message = format!("the site {site} has no pin {id}; `muster pins` lists them");
        ApiError::new(Code::REQUEST_NOT_FOUND, message)
    })
}

/// Returns the key that is pinned to each requested host, or `None`, in the request's order.
pub(super) async fn pinned_keys(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<Option<HostKey>>, ApiError> {
    let PinsRequest { hosts, .. } = request.parse()?;
    let default_site = &SiteName::from(&ClusterName::default());

    let keys = stream::iter(hosts)
        .map(|host| async move {
            let site = host.settings.reach.site.as_ref().unwrap_or(default_site);
            let target = AuditTarget::new(&host.address, Some(site.clone()));
            request.caller.require_target(&target)?;
            Ok::<_, ApiError>(api.kinds.pins.get(site, &host).await?)
        })
        .buffered(MAX_IN_FLIGHT)
        .try_collect()
        .await?;
    Ok(page::whole(keys))
}

fn no_record(name: &NodeName) -> ApiError {
    let message = format!("there is no host record {name}; `muster hosts` lists them");
    ApiError::new(Code::REQUEST_NOT_FOUND, message)
}

fn ambiguous(name: &NodeName, records: &[HostRecord]) -> ApiError {
    let clusters: Vec<_> = records
        .iter()
        .map(|record| format!("{} ({})", record.cluster, record.cluster_uid))
        .collect();
    let message = format!(
        "the clusters {} each have a host {name}; choose one with --cluster, or with \
         --cluster-uid if their names are the same",
        clusters.join(", ")
    );
    ApiError::new(Code::REQUEST_INVALID, message)
}
