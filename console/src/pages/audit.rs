//! The audit log, newest first.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use muster_messages::api::audit::AuditEntry;
use muster_messages::value::Period;
use serde_json::{Value, json};

use super::page::{Page, Problem, ROWS_PER_PAGE, required};
use crate::data::Reader;
use crate::view::{Badge, Params, excerpt};

const DEFAULT_AGE: &str = "7d";
const TARGETS_NAMED: usize = 2;
const MAX_DETAIL_CHARS: usize = 300;

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let age = match params.filter("since") {
        "" => DEFAULT_AGE.parse().ok(),
        "all" => None,
        text => Some(text.parse::<Period>().map_err(Problem::not_found)?),
    };
    let age = age.and_then(|age| SignedDuration::try_from(age.duration()).ok());
    let entries = required(reader.audit(age).await)?;

    let has_action = params.equals("action");
    let has_outcome = params.equals("outcome");
    let matches = params.search();
    let is_selected = |entry: &&AuditEntry| {
        let mut texts = vec![
            &*entry.user,
            &entry.action,
            entry.job.as_deref().unwrap_or_default(),
        ];
        if !params.filter("q").is_empty() {
            for target in &entry.targets {
                texts.extend([&*target.name, target.site.as_deref().unwrap_or_default()]);
            }
        }
        has_action(&entry.action)
            && has_outcome(Badge::from(entry.outcome).label)
            && matches(&texts)
    };
    let selected = Vec::from_iter(entries.iter().rev().filter(is_selected));
    let (on_page, pager) = params.page(&selected, ROWS_PER_PAGE);

    let values = json!({
        "rows": Vec::from_iter(on_page.iter().map(|entry| row(entry))),
        "pager": pager,
        "actions": BTreeSet::from_iter(entries.iter().map(|entry| &entry.action)),
    });
    Ok(Page::new("audit", "audit.html", "Audit log", values))
}

fn row(entry: &AuditEntry) -> Value {
    let names = entry
        .targets
        .iter()
        .take(TARGETS_NAMED)
        .map(|target| &target.name);
    let detail = entry
        .detail
        .clone()
        .or(entry.code.as_ref().map(ToString::to_string));
    json!({
        "at": entry.at,
        "user": entry.user,
        "verified": entry.verified,
        "role": entry.role,
        "action": entry.action,
        "dry_run": entry.dry_run,
        "targets": Vec::from_iter(names),
        "more_targets": entry.targets.len().saturating_sub(TARGETS_NAMED),
        "job": entry.job,
        "badge": Badge::from(entry.outcome),
        "detail": detail.map(|text| excerpt(&text, MAX_DETAIL_CHARS)),
    })
}
