//! Keeps the uploads of running jobs from expiring.
//!
//! A job can wait for a window or an offline site for much longer than the transfer stream keeps a
//! part.

use std::collections::BTreeSet;
use std::time::Duration;

use muster_bus::{Bus, Error};
use muster_messages::failure::describe;
use muster_messages::transfer::PartId;
use muster_messages::value::TransferId;

use crate::store::JobStore;

const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
const RETRY_DELAY: Duration = Duration::from_secs(10);

/// Refreshes the uploads at once, and then at intervals. It never returns.
pub(crate) async fn keep_uploads(bus: Bus, jobs: JobStore) {
    loop {
        let interval = refresh(&bus, &jobs).await.unwrap_or_else(|error| {
            tracing::warn!("{}", describe(&error));
            RETRY_DELAY
        });
        tokio::time::sleep(interval).await;
    }
}

/// Stores each part again once half of its lifetime has passed. Returns when to check next.
async fn refresh(bus: &Bus, jobs: &JobStore) -> Result<Duration, Error> {
    let lifetime = bus.part_lifetime().await?;
    // NATS takes a lifetime of zero as forever.
    if lifetime.is_zero() {
        return Ok(LONGEST_INTERVAL);
    }

    for (transfer, parts) in uploads_in_use(jobs) {
        for part in 0..parts {
            let transfer = transfer.clone();
            let id = PartId { transfer, part };
            // A job may claim any number of parts, and an upload with a gap is of no use.
            if !bus.refresh_part(&id, lifetime / 2).await? {
                break;
            }
        }
    }
    Ok(LONGEST_INTERVAL.min(lifetime / 4))
}

fn uploads_in_use(jobs: &JobStore) -> BTreeSet<(TransferId, u64)> {
    let mut uploads = BTreeSet::new();
    for view in jobs.running() {
        let record = view.record();
        for index in 0..view.targets.len() {
            uploads.extend(record.job.spec().uploads(index));
        }
    }
    uploads
}
