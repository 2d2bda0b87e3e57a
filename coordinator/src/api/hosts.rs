//! The requests about host records and host keys: `hosts`, `pin`, `pins`, `pinned` and `unpin`.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::{ApiError, HostsRequest, ListRequest, Page, PinRequest, PinsRequest};
use muster_messages::failure::Code;
use muster_messages::host::HostRecord;
use muster_messages::pins::{Pin, UnpinRequest};
use muster_messages::value::{ClusterName, HostKey, NodeName, SiteName};

use super::page;
use crate::store::{HostRecords, MAX_IN_FLIGHT, Pins};

const RECORDS_PER_PAGE: usize = 200;

/// Returns a page of all host records, or of those with the requested names.
pub(super) async fn list(
    hosts: &HostRecords,
    request: HostsRequest,
) -> Result<Page<HostRecord>, ApiError> {
    let from = request.from;
    if request.names.is_empty() {
        return Ok(hosts.page(from, RECORDS_PER_PAGE).await?);
    }

    let records = stream::iter(BTreeSet::from_iter(request.names))
        .map(|name| async move { hosts.named(&name).await })
        .buffered(MAX_IN_FLIGHT)
        .try_concat()
        .await?;
    Ok(page::select(records, &ListRequest { from }))
}

/// Makes a host record and the pin at its address expect a new SSH key, and returns the record.
pub(super) async fn pin(
    hosts: &HostRecords,
    pins: &Pins,
    request: PinRequest,
) -> Result<HostRecord, ApiError> {
    let name = &request.name;
    let mut records = hosts.named(name).await?;
    if let Some(cluster) = &request.cluster {
        records.retain(|record| record.cluster == *cluster);
    }
    if let Some(uid) = &request.cluster_uid {
        records.retain(|record| record.cluster_uid == *uid);
    }

    let cluster_uid = match records.as_slice() {
        [] => return Err(no_record(name)),
        [only] => &only.cluster_uid,
        several => return Err(ambiguous(name, several)),
    };
    let pinned = hosts.pin_key(cluster_uid, name, &request.host_key).await?;
    let record = pinned.ok_or_else(|| no_record(name))?;
    pins.follow_record(None, &record).await?;
    Ok(record)
}

/// Returns a page of all pins.
pub(super) async fn list_pins(pins: &Pins, request: ListRequest) -> Result<Page<Pin>, ApiError> {
    let (items, total) = pins.list(request.from as usize, page::MAX_ITEMS).await?;
    Ok(page::truncate(items, request.from, total))
}

/// Deletes a pin, and returns it.
pub(super) async fn unpin(pins: &Pins, request: UnpinRequest) -> Result<Pin, ApiError> {
    let UnpinRequest { site, id, .. } = &request;
    pins.delete(site, id).await?.ok_or_else(|| {
        let message = format!("the site {site} has no pin {id}; `muster pins` lists them");
        ApiError::new(Code::REQUEST_NOT_FOUND, message)
    })
}

/// Returns the key that is pinned to each requested host, or `None`, in the request's order.
pub(super) async fn pinned_keys(
    pins: &Pins,
    request: PinsRequest,
) -> Result<Page<Option<HostKey>>, ApiError> {
    let default_site = &SiteName::from(&ClusterName::default());

    let keys = stream::iter(request.hosts)
        .map(|host| async move {
            let site = host.settings.reach.site.as_ref();
            pins.get(site.unwrap_or(default_site), &host).await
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
