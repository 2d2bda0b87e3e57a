//! Notices when the store is unavailable, has been lost, or has gone back to an earlier state.

use std::time::{Duration, Instant};

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::response::Response;
use jiff::{SignedDuration, Timestamp};
use muster_bus::Bus;
use muster_messages::check::Check;
use muster_messages::failure::{Code, describe};
use muster_messages::subject::STATE_STREAM;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch;

use super::jobs::JobStore;
use crate::lifetime::retry_forever;

const INTERVAL: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// A larger difference between the clocks of NATS and of the coordinator gives a warning.
const MAX_SKEW: SignedDuration = SignedDuration::from_secs(30);
const PAUSE_REASON: &str =
    "the store has gone back to an earlier state, so some targets may be done";

/// For how long `doctor` mentions that the store was replaced.
const REPLACEMENT_NOTICE: SignedDuration = SignedDuration::from_hours(24);

/// When this process last found its store replaced. The coordinator that found it has been
/// replaced too by then, and the store is no place for it.
static LAST_REPLACEMENT: Mutex<Option<(Timestamp, Replacement)>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Replacement {
    Lost,
    Rewound,
}

impl Replacement {
    fn warning(self, at: Timestamp) -> Check {
        let (what, fix) = match self {
            Self::Lost => (
                "was lost",
                "run `muster restore FILE` with your last backup, unless that is done",
            ),
            Self::Rewound => (
                "went back to an earlier state",
                "for each job in `muster jobs --state paused`, check its targets, and then cancel or resume it",
            ),
        };
        Check::warning(
            Code::STORE_RESTORED,
            format!("the store {what} at {at:.0}"),
            fix,
        )
    }
}

/// What is known of the store. Clones share it.
#[derive(Clone)]
pub(crate) struct StoreMonitor {
    bus: Bus,
    jobs: JobStore,
    health: watch::Sender<Health>,
}

#[derive(Clone, Debug, PartialEq)]
enum Health {
    Available,
    /// It can't be used now, for this reason.
    Unavailable(String),
    /// It is not the store that this coordinator has read. That is final.
    Replaced(Replacement),
}

/// The part of a stream's info that is needed. async-nats leaves out the server's time.
#[derive(Deserialize)]
struct StreamInfo {
    state: StreamState,
    cluster: Option<StreamCluster>,
    /// nats-server sends it from 2.10.
    ts: Option<Timestamp>,
}

#[derive(Deserialize)]
struct StreamState {
    last_seq: u64,
}

#[derive(Deserialize)]
struct StreamCluster {
    leader: Option<String>,
}

/// The result of one look at the store.
enum Reading {
    /// It has had this many writes.
    Position(u64),
    Missing,
    Unavailable(String),
}

impl StoreMonitor {
    pub(crate) fn new(bus: Bus, jobs: JobStore) -> Self {
        Self {
            bus,
            jobs,
            health: watch::Sender::new(Health::Available),
        }
    }

    pub(crate) fn is_available(&self) -> bool {
        *self.health.borrow() == Health::Available
    }

    /// Waits until the store has turned out to be lost, or to have gone back to an earlier state.
    pub(crate) async fn replaced(&self) {
        let mut health = self.health.subscribe();
        // This fails only if the sender is dropped, and the sender is borrowed.
        let _ = health
            .wait_for(|health| matches!(health, Health::Replaced(_)))
            .await;
    }

    /// Reads the clock of NATS, which must be known before any claim is timed.
    pub(crate) async fn prepare(&self) {
        self.read().await;
    }

    /// Looks at the store until it has been replaced.
    pub(crate) async fn run(self) {
        loop {
            // What the coordinator has read or written before the request must be in the answer.
            let known = self.jobs.kv.latest_revision();
            let health = match self.read_to_compare_with(known).await {
                Reading::Position(position) if position >= known => Health::Available,
                Reading::Position(_) => self.handle_rewind().await,
                Reading::Missing => {
                    tracing::error!("NATS has lost the store; restore it with `muster restore`");
                    Health::Replaced(Replacement::Lost)
                }
                Reading::Unavailable(cause) => Health::Unavailable(cause),
            };

            if let Health::Replaced(how) = health {
                *LAST_REPLACEMENT.lock() = Some((Timestamp::now(), how));
            }
            match (self.health.send_replace(health.clone()), health) {
                (_, Health::Replaced(_)) => return,
                (Health::Available, Health::Unavailable(cause)) => {
                    tracing::warn!("the store is unavailable: {cause}");
                }
                (Health::Unavailable(_), Health::Available) => {
                    tracing::info!("the store is available again");
                }
                _ => {}
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Returns the checks of `doctor` that do not pass.
    pub(crate) async fn checks(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        if let Reading::Unavailable(cause) = self.read().await {
            checks.push(Check::failed(
                Code::STORE_UNAVAILABLE,
                format!("the store is unavailable: {cause}"),
                "read the log of each nats-server, and check its disk; a cluster needs most of \
                 its servers, and one that has lost its data needs `muster restore`",
            ));
        }

        if let Some((at, how)) = *LAST_REPLACEMENT.lock()
            && Timestamp::now().duration_since(at) < REPLACEMENT_NOTICE
        {
            checks.push(how.warning(at));
        }

        let offset = self.jobs.clock.offset();
        if offset.abs() > MAX_SKEW {
            let direction = if offset.is_positive() {
                "behind"
            } else {
                "ahead of"
            };
            checks.push(Check::warning(
                Code::SERVICE_CLOCK,
                format!(
                    "the coordinator's clock is {:#} {direction} that of NATS",
                    offset.abs()
                ),
                "correct the clock that is wrong; deadlines and windows go by the coordinator's",
            ));
        }
        checks
    }

    /// Pauses the jobs that have not ended in the earlier state, which may have run or been canceled since.
    async fn handle_rewind(&self) -> Health {
        let cause = "it has gone back to an earlier state".to_owned();
        self.health.send_replace(Health::Unavailable(cause));
        retry_forever(INTERVAL, || self.jobs.pause_all_stored(PAUSE_REASON)).await;

        tracing::error!("the store has gone back to an earlier state; its running jobs are paused");
        Health::Replaced(Replacement::Rewound)
    }

    /// Reads the store, and does so once more if a cluster's new leader may only be catching up.
    async fn read_to_compare_with(&self, known: u64) -> Reading {
        let reading = self.read().await;
        let is_behind = matches!(reading, Reading::Position(position) if position < known);
        if is_behind && self.bus.client().server_info().cluster.is_some() {
            tokio::time::sleep(INTERVAL).await;
            return self.read().await;
        }
        reading
    }

    async fn read(&self) -> Reading {
        // A request would wait in the client's buffer.
        if !self.bus.is_connected() {
            return Reading::Unavailable("NATS is not connected".to_owned());
        }
        let asked = Instant::now();
        let subject = format!("STREAM.INFO.{STATE_STREAM}");
        let request = self.bus.jetstream().request(subject, &());

        let info: StreamInfo = match tokio::time::timeout(ANSWER_TIMEOUT, request).await {
            Ok(Ok(Response::Ok(info))) => info,
            Ok(Ok(Response::Err { error }))
                if error.error_code() == ErrorCode::STREAM_NOT_FOUND =>
            {
                return Reading::Missing;
            }
            Ok(Ok(Response::Err { error })) => return Reading::Unavailable(error.to_string()),
            Ok(Err(error)) => return Reading::Unavailable(describe(&error)),
            Err(_) => return Reading::Unavailable("JetStream does not answer".to_owned()),
        };
        if let Some(time) = info.ts {
            self.jobs.clock.note(time, asked);
        }

        // Without a leader, a replica answers, and it may lag.
        match info.cluster {
            Some(StreamCluster { leader: None }) => {
                Reading::Unavailable("its NATS servers have no leader".to_owned())
            }
            _ => Reading::Position(info.state.last_seq),
        }
    }
}
