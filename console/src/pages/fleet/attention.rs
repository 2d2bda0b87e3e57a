//! What in a fleet needs a person's attention, most urgent first.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::JobInfo;
use muster_messages::api::sites::{ProblemReason, SiteStatus};
use muster_messages::event::JobState;
use serde::Serialize;

use crate::data::Inventory;
use crate::pages::rows::job_title;
use crate::view::{Bar, Params, Tone, count, excerpt, number};

/// For how long a job that has failed is listed.
const FAILED_JOB_AGE: SignedDuration = SignedDuration::from_hours(24);
const JOBS_LISTED: usize = 4;
const SITES_NAMED: usize = 4;
const MAX_DETAIL_CHARS: usize = 300;

#[derive(Serialize)]
pub(super) struct Item {
    tone: Tone,
    title: String,
    detail: String,
    link: Option<String>,
}

impl Item {
    fn new(tone: Tone, title: String, detail: &str, link: Option<String>) -> Self {
        let detail = excerpt(detail, MAX_DETAIL_CHARS);
        Self {
            tone,
            title,
            detail,
            link,
        }
    }
}

/// Returns the name of a problem in a URL.
pub(super) fn key_of(reason: ProblemReason) -> String {
    let name = serde_json::json!(reason);
    name.as_str().unwrap_or_default().to_owned()
}

/// Returns how urgent a problem is, and what completes "3 sites ...".
pub(super) fn describe(reason: ProblemReason) -> (Tone, &'static str) {
    match reason {
        ProblemReason::Offline => (Tone::Bad, "offline"),
        ProblemReason::NodesNotReady => (Tone::Bad, "with nodes that are not Ready"),
        ProblemReason::NodesMissing => (Tone::Bad, "with missing Nodes"),
        ProblemReason::CredentialExpired => (Tone::Bad, "with an expired credential"),
        ProblemReason::CredentialRevoked => (Tone::Bad, "with a revoked credential"),
        ProblemReason::CredentialExpiring => (Tone::Warn, "with a credential that expires soon"),
        ProblemReason::NeverSeen => (Tone::Warn, "whose agent has never connected"),
        ProblemReason::HostsNotJoined => (Tone::Warn, "with hosts that have not joined"),
        ProblemReason::NodesUnknown => (Tone::Warn, "with nodes in an unknown state"),
        ProblemReason::AgentVersion => (Tone::Warn, "with another version of the agent"),
        _ => (Tone::Warn, "with another problem"),
    }
}

pub(super) fn find(
    sites: &[SiteStatus],
    jobs: &[JobInfo],
    inventory: &Inventory,
    now: Timestamp,
) -> Vec<Item> {
    let mut items = of_clusters(inventory);
    items.extend(of_sites(sites));
    items.extend(of_jobs(jobs, now));
    items.sort_by_key(|item| item.tone);
    items
}

fn of_clusters(inventory: &Inventory) -> Vec<Item> {
    let mut items = Vec::new();
    if inventory.clusters.is_empty() {
        let advice = "Nodes can't be listed or changed. `muster doctor` says why.";
        items.push(Item::new(
            Tone::Warn,
            "No cluster is connected".to_owned(),
            advice,
            None,
        ));
    }
    for (cluster, failure) in &inventory.clusters {
        if let Some(cause) = failure {
            items.push(Item::new(
                Tone::Bad,
                format!("Cluster {cluster} does not answer"),
                cause,
                None,
            ));
        }
    }
    for clock in inventory
        .cluster_agents
        .iter()
        .filter_map(|agent| agent.describe_clock())
    {
        items.push(Item::new(
            Tone::Warn,
            "A clock is wrong".to_owned(),
            &clock,
            None,
        ));
    }
    items
}

fn of_sites(sites: &[SiteStatus]) -> Vec<Item> {
    let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
    for site in sites {
        for problem in &site.problems {
            by_reason
                .entry(problem.reason)
                .or_default()
                .push(&site.site);
        }
    }

    let item = |(reason, mut names): (ProblemReason, Vec<&str>)| {
        names.dedup();
        let (tone, phrase) = describe(reason);
        let link = match names[..] {
            [only] => format!("/sites/{only}"),
            _ => Params::link("/", "show", &key_of(reason)) + "#sites",
        };

        let (named, others) = names.split_at(names.len().min(SITES_NAMED));
        let mut detail = named.join(", ");
        if !others.is_empty() {
            detail += &format!(" and {} more", number(others.len()));
        }
        Item::new(
            tone,
            format!("{} {phrase}", count(names.len(), "site")),
            &detail,
            Some(link),
        )
    };
    by_reason.into_iter().map(item).collect()
}

fn of_jobs(jobs: &[JobInfo], now: Timestamp) -> Vec<Item> {
    let (open, ended): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.ended.is_none());
    let mut items = Vec::from_iter(
        open.into_iter()
            .chain(ended)
            .filter_map(|job| of_job(job, now)),
    );

    if items.len() > JOBS_LISTED {
        let title = format!(
            "{} paused or with failures",
            count(items.len() - JOBS_LISTED, "more job")
        );
        items.truncate(JOBS_LISTED);
        items.push(Item::new(Tone::Warn, title, "", Some("/jobs".to_owned())));
    }
    items
}

fn of_job(job: &JobInfo, now: Timestamp) -> Option<Item> {
    let is_recent = job
        .ended
        .is_none_or(|ended| now.duration_since(ended) < FAILED_JOB_AGE);
    if job.dry_run || !is_recent {
        return None;
    }

    let failed = Bar::from(&job.counts).failed;
    let failures = format!("{} did not succeed", count(failed, "target"));
    let (state, detail) = match job.state {
        JobState::Paused => ("is paused", job.paused.as_deref().unwrap_or_default()),
        JobState::Running if failed > 0 => ("has failures", &*failures),
        JobState::Failed => ("has failed", &*failures),
        _ => return None,
    };
    let title = format!("{} {state}", job_title(job));
    Some(Item::new(
        Tone::Warn,
        title,
        &format!("{detail} (`{}`)", job.job),
        Some(format!("/jobs/{}", job.job)),
    ))
}
