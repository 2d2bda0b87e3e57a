//! What the audit log says about a job.

use std::collections::BTreeSet;

use muster_messages::api::JobInfo;
use muster_messages::api::audit::{AuditEntry, AuditOutcome, AuditTarget};
use muster_messages::event::JobState;
use muster_messages::job::{Job, LogTransport, Target};
use muster_messages::value::SiteName;

use crate::decide::JobRecord;

/// Returns the site of a job's target, or `None` if it is a whole cluster or a part of no site.
///
/// Such a target still has a site in its task: the one that is named after the cluster.
pub(crate) fn site_of_target<'a>(
    job: &Job,
    index: usize,
    target: &'a Target,
) -> Option<&'a SiteName> {
    let is_in_site = match job {
        Job::Apply(_) | Job::Nodes(_) => false,
        Job::Logs(logs) => logs.sources.get(index)?.means == LogTransport::Ssh,
        _ => true,
    };
    is_in_site.then_some(&target.site)
}

/// Returns a job's targets, as the audit log lists them.
pub(crate) fn targets_of(job: &Job, targets: &[Target]) -> BTreeSet<AuditTarget> {
    let convert = |(index, target): (usize, &Target)| {
        let name = target.node.as_deref().unwrap_or(&target.title);
        AuditTarget::new(name, site_of_target(job, index, target).cloned())
    };
    targets.iter().enumerate().map(convert).collect()
}

/// Returns the entry of a job's submission with the job's outcome, if the job has such an entry.
pub(crate) fn entry_at_end(
    job: &JobRecord,
    targets: &[Target],
    summary: &JobInfo,
) -> Option<AuditEntry> {
    let mut entry = AuditEntry::clone(job.audit.as_ref()?);
    entry.targets = targets_of(&job.job, targets);
    entry.outcome = match summary.state {
        JobState::Succeeded => AuditOutcome::Succeeded,
        JobState::Cancelled => AuditOutcome::Canceled,
        _ => AuditOutcome::Failed,
    };

    let counts = summary.counts.iter();
    let counts = counts.map(|(state, count)| format!("{count} {state}"));
    let details: Vec<_> = entry.detail.take().into_iter().chain(counts).collect();
    entry.detail = Some(details.join(", "));
    Some(entry)
}
