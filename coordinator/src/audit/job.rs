//! What the audit log says about a job.

use std::collections::BTreeSet;

use muster_messages::api::JobInfo;
use muster_messages::api::audit::{AuditEntry, AuditOutcome, AuditTarget};
use muster_messages::event::JobState;
use muster_messages::job::{Job, LogTransport, Target};
use muster_messages::value::{HostPort, SiteName};

use crate::decide::JobRecord;
use crate::store::JobView;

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
        Job::AgentUpgrade(_) | Job::AgentRenew(_) => job.spec().placement(index)?.runs_at_site,
        _ => true,
    };
    is_in_site.then_some(&target.site)
}

/// Returns a job's targets, as the audit log lists them.
pub(crate) fn targets_of(job: &Job, targets: &[Target]) -> BTreeSet<AuditTarget> {
    let convert = |(index, target): (usize, &Target)| {
        AuditTarget::new(
            name_of(job, index, target),
            site_of_target(job, index, target).cloned(),
        )
    };
    targets.iter().enumerate().map(convert).collect()
}

/// Returns a target's Node name, or else its address. Its title may also have its site.
fn name_of(job: &Job, index: usize, target: &Target) -> String {
    if let Some(node) = &target.node {
        return node.to_string();
    }
    if let Some(host) = job.spec().host(index, None) {
        return HostPort::join(&host.address, host.settings.reach.port);
    }
    let in_site = target.title.strip_prefix(&format!("{}/", target.site));
    in_site.unwrap_or(&target.title).to_owned()
}

/// Returns the entry of a job's submission with the job's outcome, if the job has such an entry.
pub(crate) fn entry_at_end(
    job: &JobRecord,
    view: &JobView,
    summary: &JobInfo,
) -> Option<AuditEntry> {
    let mut entry = AuditEntry::clone(job.audit.as_ref()?);
    entry.targets = targets_of(&job.job, &view.targets);

    // A host that the job gave only by its address may have a Node's name by now.
    for (index, target) in view.targets.iter().enumerate() {
        if target.node.is_none()
            && let Some(node) = &view.task(index).status.node
        {
            let site = Some(target.site.clone());
            entry.targets.insert(AuditTarget::new(node, site));
        }
    }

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
