//! `Leave`: refuses a node that is being joined, marks the host record of one that is leaving, and
//! deletes that of one that has left.

use muster_messages::failure::Failure;
use muster_messages::host::HostRecord;
use muster_messages::job::{Job, Target};
use muster_messages::pins::PinId;

use crate::decide::JobRecord;
use crate::decide::node_lease::busy_with_join;
use crate::error::Error;
use crate::fleet::Fleet;
use crate::store::{HostRecords, JobStore, MoveRecords, Pins};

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

/// The stores that know of a node that has left.
pub(super) struct Departure<'a> {
    pub(super) jobs: &'a JobStore,
    pub(super) fleet: &'a Fleet,
    pub(super) pins: &'a Pins,
    pub(super) moves: &'a MoveRecords,
}

impl Departure<'_> {
    /// Deletes all that is stored about the node, unless a new join has taken the name meanwhile.
    pub(super) async fn forget_node(
        &self,
        job: &JobRecord,
        index: usize,
        target: &Target,
    ) -> Result<(), Error> {
        let (Some(cluster_uid), Some(name)) = (&job.cluster_uid, &target.node) else {
            return Ok(());
        };
        let hosts = &self.fleet.hosts;

        let route = hosts
            .get(cluster_uid, name)
            .await?
            .map(|record| record.route);
        let host = job.job.spec().host(index, route.as_ref());
        if let Some(host) = &host {
            // A machine that the leave could not reach may be lost or stolen.
            if matches!(&*job.job, Job::Leave(leave) if leave.settings.unreachable) {
                self.pins
                    .stop_trusting(&target.site, &PinId::of(host))
                    .await?;
            } else {
                self.pins.keep_trusting(&target.site, host).await?;
            }
        }
        if route.is_none() {
            self.pins
                .unpin_unrecorded(&target.site, name, host.as_ref())
                .await?;
        }
        loop {
            let stored = hosts.get_with_revision(cluster_uid, name).await?;
            let Some(record) = stored.value else {
                self.fleet.assignments.delete(cluster_uid, name).await?;
                break;
            };
            if is_being_joined(self.jobs, &record).await? {
                break;
            }
            // The record goes last, since only it says where these are.
            self.pins.unpin_record(&record).await?;
            self.moves.delete(&record).await?;
            hosts.delete(stored.revision, &record).await?;
        }
        hosts.unmark_leaving(cluster_uid, name).await
    }
}

/// Returns whether the record is reserved by a join that has not ended.
async fn is_being_joined(jobs: &JobStore, record: &HostRecord) -> Result<bool, Error> {
    Ok(record.joined.is_none() && jobs.is_open(&record.reserved_by).await?)
}
