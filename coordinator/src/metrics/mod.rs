//! The whole fleet on one page.
//!
//! Every coordinator shows the same gauges. A counter moves only at the coordinator whose write was stored.

mod counters;
mod samples;
mod work;

use std::sync::Arc;

use muster_bus::Error;
use muster_metrics::Page;

pub(crate) use counters::{Phase, count_job, count_task, start_counting};

use crate::Shared;

pub(crate) async fn gauges(shared: &Arc<Shared>) -> Result<impl Fn(&mut Page) + use<>, Error> {
    let (samples, shared) = (samples::listen(shared).await?, shared.clone());
    Ok(move |page: &mut Page| {
        // Cut off, it would take every agent for offline and every job for stalled.
        if !shared.bus.is_connected() {
            return;
        }
        work::agents(page, &shared.presence.roles());
        work::jobs(page, &shared.jobs.running());
        samples.show(page);
    })
}
