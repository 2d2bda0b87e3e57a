//! The requests `sites`, `site` and `register`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use muster_messages::api::audit::AuditTarget;
use muster_messages::api::sites::{EnrolledSites, SiteChange, SiteStatus};
use muster_messages::api::{ApiError, ListRequest, Page};
use muster_messages::failure::Code;
use muster_messages::value::SiteName;

use super::access::{self, VisibleSites};
use super::context::ApiContext;
use super::page;
use super::request::Request;
use crate::decide::site::{SiteRecord, SiteView};

/// Returns a page of the sites, by name.
pub(super) async fn list(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<SiteStatus>, ApiError> {
    let lane = request.caller.lane()?;
    let ListRequest { from } = request.parse()?;

    // Just after this coordinator's start, an agent's silence means nothing.
    let records = api.sites.records.read().await?;
    if lane.is_shared() || records.values().any(|record| record.needs_agent) {
        api.presence.settled().await;
    }
    let census = match from {
        0 => api.census.take(&lane).await?,
        _ => api.census.recent(&lane).await?,
    };

    let visible = VisibleSites::of(request.caller.scope(), &api.hosts).await?;
    let mut sites = api.sites.all_and(census.sites());
    sites.retain(|site| visible.contains(&site.record.site));

    let now = Timestamp::now();
    let status = |site: &SiteView| site.status(&census, !lane.is_shared(), now);
    let on_page = sites.iter().skip(from as usize).take(page::MAX_ITEMS);
    Ok(page::truncate(
        on_page.map(status).collect(),
        from,
        sites.len(),
    ))
}

/// Changes some sites, and returns those that were not already as requested.
pub(super) async fn change(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<SiteName>, ApiError> {
    let change: SiteChange = request.parse()?;
    let names: BTreeSet<_> = change.sites.iter().cloned().collect();
    for site in &names {
        let what = "changing what all clusters share";
        request.caller.require_whole_site(site, what)?;
    }
    check_existence(api, request, names.clone()).await?;

    let mut entry = request.entry();
    entry.targets = names.iter().map(as_target).collect();
    entry.detail = Some(describe(&change));
    access::permit(api, request, entry).await?;

    let names = Vec::from_iter(names);
    api.sites.check_room_for(&names).await?;
    let now = Timestamp::now();
    let apply = |record: &mut SiteRecord| record.change(&change, now);
    Ok(page::whole(api.sites.records.update(names, apply).await?))
}

fn as_target(site: &SiteName) -> AuditTarget {
    AuditTarget::new(site, Some(site.clone()))
}

/// Says what a change does to each of its sites, for the audit log.
fn describe(change: &SiteChange) -> String {
    let retirement = |is_retired| if is_retired { "retire" } else { "restore" };
    let parts = [
        change.retired.map(|it| retirement(it).to_owned()),
        (change.time_zone.as_ref()).map(|zone| format!("set the time zone {zone}")),
        (change.window.as_ref()).map(|window| format!("set the window {window}")),
        change.no_window.then(|| "remove the window".to_owned()),
        (change.forget_unjoined).then(|| "forget the hosts that have not joined".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Fails unless each site has a record, an agent or a node.
async fn check_existence(
    api: &ApiContext,
    request: &Request<'_>,
    mut sites: BTreeSet<SiteName>,
) -> Result<(), ApiError> {
    api.sites.records.read().await?;
    for known in api.sites.all() {
        sites.remove(&known.record.site);
    }
    if !sites.is_empty() {
        for known in api.census.take(&request.caller.lane()?).await?.sites() {
            sites.remove(known);
        }
    }

    match sites.first() {
        None => Ok(()),
        Some(site) => Err(ApiError::new(
            Code::REQUEST_NOT_FOUND,
            format!("there is no site {site}; `muster sites` lists the sites"),
        )),
    }
}

/// Stores enrolled sites, and returns those that are retired.
pub(super) async fn register(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<SiteName>, ApiError> {
    request.caller.require_everything("the request register")?;
    let enrolled: EnrolledSites = request.parse()?;

    // Each `muster enroll` sends all sites, so the entry only counts them.
    let mut entry = request.entry();
    entry.detail = Some(format!("sites: {}", enrolled.sites.len()));
    access::permit(api, request, entry).await?;

    Ok(page::whole(api.sites.register(&enrolled).await?))
}
