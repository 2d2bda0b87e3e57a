//! The list of jobs.

use std::collections::BTreeSet;

use muster_messages::api::JobInfo;
use serde_json::json;

use super::page::{Page, Problem, ROWS_PER_PAGE, required};
use super::rows::job_row;
use crate::data::Reader;
use crate::view::{Badge, Params, count};

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let jobs = required(reader.jobs().await)?;

    let has_state = params.equals("state");
    let has_kind = params.equals("kind");
    let matches = params.search();
    let is_selected = |job: &&JobInfo| {
        let kind = job.kind.to_string();
        let author = job.by.as_deref().unwrap_or_default();
        has_state(Badge::from(job.state).label)
            && has_kind(&kind)
            && matches(&[&job.job, &kind, author, &job.cluster])
    };
    let selected = Vec::from_iter(jobs.iter().filter(is_selected));
    let (on_page, pager) = params.page(&selected, ROWS_PER_PAGE);

    let values = json!({
        "rows": Vec::from_iter(on_page.iter().map(|job| job_row(job))),
        "pager": pager,
        "kinds": BTreeSet::from_iter(jobs.iter().map(|job| job.kind.to_string())),
    });
    Ok(Page::new("jobs", "jobs.html", "Jobs", values).with_summary(count(selected.len(), "job")))
}
