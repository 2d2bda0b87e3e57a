//! `Leave`: refuses a node that is being joined, marks the host record of one that is leaving, and
//! deletes that of one that has left.

use muster_messages::failure::Failure;
use muster_messages::host::HostRecord;
use muster_messages::job::Target;

use crate::decide::JobRecord;
use crate::decide::node_lease::busy_with_join;
use crate::error::Error;
use crate::fleet::Fleet;
use crate::store::{HostRecords, JobStore};

/// Returns the objections to a leave of the node with this record.
///
/// A join's node lease stops a leave before this. But a dry run asks for no lease, and a join that
/// a coordinator of the first release started holds none.
pub(super) async fn objections(
    jobs: &JobStore,
    record: &HostRecord,
) -> Result<Vec<Failure>, Error> {
    if !is_being_joined(jobs, record).await? {
        return Ok(Vec::new());
    }
    let job = &record.reserved_by.job;
    Ok(vec![busy_with_join(job, &record.machine.name)])
}

/// Marks the record of a node that the leave is about to change.
pub(super) async fn mark_record(
    hosts: &HostRecords,
    job: &JobRecord,
    target: &Target,
) -> Result<(), Error> {
    match (&job.cluster_uid, &target.node) {
        (Some(cluster_uid), Some(name)) => hosts.mark_leaving(cluster_uid, name, &job.id).await,
        _ => Ok(()),
    }
}

/// Deletes the record and the assignment of a node that has left, unless a new join has taken the
/// name meanwhile.
pub(super) async fn delete_record(
    jobs: &JobStore,
    fleet: &Fleet,
    job: &JobRecord,
    target: &Target,
) -> Result<(), Error> {
    let (Some(cluster_uid), Some(name)) = (&job.cluster_uid, &target.node) else {
        return Ok(());
    };
    let hosts = &fleet.hosts;
    loop {
        let stored = hosts.get_with_revision(cluster_uid, name).await?;
        let Some(record) = stored.value else {
            fleet.assignments.delete(cluster_uid, name).await?;
            break;
        };
        if is_being_joined(jobs, &record).await? {
            break;
        }
        hosts.delete(stored.revision, &record).await?;
    }
    hosts.unmark_leaving(cluster_uid, name).await
}

/// Returns whether the record is reserved by a join that has not ended.
async fn is_being_joined(jobs: &JobStore, record: &HostRecord) -> Result<bool, Error> {
    Ok(record.joined.is_none() && jobs.is_open(&record.reserved_by).await?)
}
