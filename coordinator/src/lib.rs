//! Admits jobs, decides what runs next and records what happened.
//!
//! Every decision is in `decide`, as a pure function. The rest reads the store, applies a decision by
//! compare-and-set, and publishes what follows from it. Any number of coordinators may run at once.

mod admit;
mod annex;
mod api;
mod calls;
mod csrs;
mod decide;
mod doctor;
mod driver;
mod hosts;
mod inquiry;
mod jobs;
mod metrics;
mod pins;
mod presence;
mod prune;
mod recognise;
mod refusals;
mod sources;
mod steer;
mod store;
mod throttle;
mod transfers;

use std::sync::Arc;

use muster_bus::{Bus, Error, Signer, Storage};
use muster_messages::value::Period;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::jobs::Jobs;
use crate::presence::Presence;
use crate::store::Store;

/// How many reads or writes of the store one piece of work has in flight.
const OVERLAP: usize = 64;

/// A running coordinator.
pub struct Coordinator(Arc<Shared>);

/// What the coordinator's parts have in common.
struct Shared {
    bus: Bus,
    signer: Signer,
    store: Store,
    jobs: Jobs,
    presence: Presence,
    throttle: throttle::Throttle,
    stopping: CancellationToken,
    running: TaskTracker,
}

impl Coordinator {
    /// Makes the streams, takes up the jobs that have not ended, and starts to answer.
    pub async fn start(bus: Bus, signer: Signer, storage: Storage) -> Result<Self, Error> {
        let (store, (), (), ()) = futures::try_join!(
            Store::open(&bus, storage),
            bus.ensure_task_stream(storage),
            bus.ensure_event_stream(storage),
            bus.ensure_transfer_stream(storage)
        )?;
        let shared = Arc::new(Shared {
            bus,
            signer,
            store,
            jobs: Jobs::default(),
            presence: Presence::default(),
            throttle: throttle::Throttle::new(),
            stopping: CancellationToken::new(),
            running: TaskTracker::new(),
        });
        presence::listen(&shared).await?;
        jobs::follow(&shared).await?;
        calls::serve(&shared).await?;
        csrs::serve_renewals(&shared).await?;
        api::serve(&shared).await?;
        shared.spawn(prune::run(
            shared.clone(),
            storage.keep_jobs.unwrap_or(Period::MAX.duration()),
        ));
        Ok(Self(shared))
    }

    /// Starts to listen for samples. The result adds the whole fleet's gauges to a page, each time that it is called.
    pub async fn gauges(&self) -> Result<impl Fn(&mut muster_metrics::Page) + use<>, Error> {
        metrics::gauges(&self.0).await
    }

    /// The jobs that have not ended.
    pub fn unfinished(&self) -> Vec<muster_messages::api::JobSummary> {
        self.0
            .jobs
            .running()
            .iter()
            .map(|view| view.summary())
            .collect()
    }

    /// Answers the requests in hand, then stops. All state is in the store, so nothing else needs saving.
    pub async fn stop(self) {
        self.0.stopping.cancel();
        self.0.running.close();
        self.0.running.wait().await;
        self.0.bus.flush().await;
    }
}

impl Shared {
    /// Runs `work` until it ends or the coordinator stops.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.running
            .spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Waits for `event`, but no longer than `limit` or than the coordinator runs.
    async fn wait(&self, limit: std::time::Duration, event: impl Future) {
        self.stopping
            .run_until_cancelled(tokio::time::timeout(limit, event))
            .await;
    }
}
