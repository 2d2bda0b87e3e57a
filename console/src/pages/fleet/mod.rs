//! The whole fleet: what needs attention, totals, all sites, versions, running jobs and credentials.

mod attention;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use muster_messages::api::sites::{ProblemReason, SiteState, SiteStatus};
use serde_json::{Value, json};

use super::page::{Page, Problem, required};
use super::rows::job_row;
use crate::data::{Inventory, Reader};
use crate::view::{Badge, Params, Tone, number};

/// Up to this many sites, each tile has its site's name. Above it, only the most urgent ones do.
const MAX_NAMED_TILES: usize = 48;
const URGENT_TILES: usize = 12;
/// The grid's share of a page. A tile has about 60 bytes, and its site's name twice.
const GRID_BYTES: usize = 220_000;
const LISTED_JOBS: usize = 5;
const LISTED_VERSIONS: usize = 6;
const LISTED_CREDENTIALS: usize = 5;

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let (sites, jobs, inventory) =
        futures::join!(reader.sites(), reader.jobs(), reader.inventory());
    let sites = required(sites)?;
    let jobs = required(jobs)?;
    let inventory = required(inventory)?;

    let in_use = || sites.iter().filter(|site| site.state != SiteState::Retired);
    let is_healthy = |site: &&SiteStatus| site.problems.is_empty();
    let healthy = in_use().filter(is_healthy).count();
    let running = Vec::from_iter(jobs.iter().filter(|job| job.ended.is_none()));
    let needs_renewal = sites
        .iter()
        .flat_map(|site| &site.problems)
        .any(|problem| problem.reason == ProblemReason::CredentialExpiring);

    let values = json!({
        "attention": attention::find(&sites, &jobs, &inventory, Timestamp::now()),
        "totals": {
            "sites": in_use().count(),
            "healthy": healthy,
            "offline": in_use().filter(|site| site.state == SiteState::Offline).count(),
            "nodes": inventory.nodes.len(),
            "ready": inventory.nodes.iter().filter(|node| node.details.is_ready()).count(),
            "jobs": running.len(),
            "paused": running.iter().filter(|job| job.paused.is_some()).count(),
        },
        "clusters": Vec::from_iter(inventory.clusters.keys()),
        "grid": grid(&sites, params),
        "choices": filter_choices(&sites),
        "jobs": Vec::from_iter(running.iter().take(LISTED_JOBS).map(|job| job_row(job))),
        "versions": versions(&inventory.versions),
        "needs_renewal": needs_renewal,
        "credentials": next_expiries(&sites, &inventory),
    });
    let summary = format!(
        "{} of {} sites are healthy.",
        number(healthy),
        number(in_use().count())
    );
    Ok(Page::new("fleet", "fleet.html", "Fleet", values).with_summary(summary))
}

fn grid(sites: &[SiteStatus], params: &Params) -> Value {
    let matches = params.search();
    let is_shown = |site: &SiteStatus| match params.filter("show") {
        "" => true,
        "problems" => !site.problems.is_empty(),
        "retired" => site.state == SiteState::Retired,
        reason => site
            .problems
            .iter()
            .any(|it| attention::key_of(it.reason) == reason),
    };
    let selected = Vec::from_iter(
        sites
            .iter()
            .filter(|site| is_shown(site) && matches(&[&site.site])),
    );

    let longest_name = selected
        .iter()
        .map(|site| site.site.len())
        .max()
        .unwrap_or_default();
    let tiles_per_page = GRID_BYTES / (60 + 2 * longest_name) / 100 * 100;
    let (on_page, pager) = params.page(&selected, tiles_per_page);

    let is_dense = selected.len() > MAX_NAMED_TILES;
    let mut named = selected.clone();
    named.sort_by_key(|site| Badge::from(*site).tone);
    if is_dense {
        named.retain(|site| Badge::from(*site).tone < Tone::Ok);
        named.truncate(URGENT_TILES);
    }

    let tile = |site: &&SiteStatus| {
        json!({
            "name": site.site,
            "badge": Badge::from(*site),
            "ready": site.ready,
            "nodes": site.nodes,
        })
    };
    let small = if is_dense { on_page } else { &[] };
    json!({
        "named": Vec::from_iter(named.iter().map(tile)),
        "small": Vec::from_iter(small.iter().map(tile)),
        "pager": pager,
    })
}

/// Returns the values and the labels of the filter `show`.
fn filter_choices(sites: &[SiteStatus]) -> Vec<[String; 2]> {
    let fixed = [
        ["", "All sites"],
        ["problems", "Sites that need attention"],
        ["retired", "Retired sites"],
    ];
    let reasons = BTreeSet::from_iter(
        sites
            .iter()
            .flat_map(|site| &site.problems)
            .map(|it| it.reason),
    );
    let of_reason = |reason| {
        [
            attention::key_of(reason),
            format!("Sites {}", attention::describe(reason).1),
        ]
    };

    let fixed = fixed.into_iter().map(|choice| choice.map(str::to_owned));
    fixed.chain(reasons.into_iter().map(of_reason)).collect()
}

/// Returns the most common versions, and how many nodes have others.
fn versions(counts: &BTreeMap<String, usize>) -> Value {
    let total: usize = counts.values().sum();
    let mut sorted = Vec::from_iter(counts);
    sorted.sort_by_key(|(_, count)| Reverse(**count));
    let (listed, others) = sorted.split_at(sorted.len().min(LISTED_VERSIONS));

    let row = |&(version, &count): &(&String, &usize)| {
        let link = Params::link("/nodes", "version", version);
        json!({"name": version, "count": count, "percent": (count * 100 / total).max(1), "link": link})
    };
    json!({
        "listed": Vec::from_iter(listed.iter().map(row)),
        "others": others.iter().map(|(_, count)| **count).sum::<usize>(),
    })
}

/// Returns the agents' credentials that expire first.
fn next_expiries(sites: &[SiteStatus], inventory: &Inventory) -> Vec<Value> {
    let in_use = sites.iter().filter(|site| site.state != SiteState::Retired);
    let of_sites =
        in_use.filter_map(|site| Some((site.credential_expires?, site.site.to_string(), true)));
    let agents = inventory.cluster_agents.iter();
    let of_clusters =
        agents.filter_map(|it| Some((it.credential_expires?, it.status.role.to_string(), false)));

    let soonest = BTreeSet::from_iter(of_sites.chain(of_clusters)).into_iter();
    let row =
        |(expires, name, is_site)| json!({"name": name, "expires": expires, "is_site": is_site});
    soonest.take(LISTED_CREDENTIALS).map(row).collect()
}
