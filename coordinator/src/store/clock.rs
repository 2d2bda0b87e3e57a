//! The clock by which claims are timed.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::{SignedDuration, Timestamp};

/// A smaller difference is taken for the delay of a reply. It is far less than a claim lasts.
const LEAST_OFFSET: SignedDuration = SignedDuration::from_secs(3);

/// The clock of NATS, as far as it is known. Clones share it.
///
/// One coordinator may renew a claim, and another expire it, so they need one clock. All other times
/// are by the coordinator's own, so that a wrong clock on the NATS server can't move a window.
#[derive(Clone, Default)]
pub(crate) struct ClaimClock(Arc<AtomicI64>);

impl ClaimClock {
    pub(crate) fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.offset()).unwrap_or(now)
    }

    /// Returns how far this clock is ahead of the coordinator's.
    pub(crate) fn offset(&self) -> SignedDuration {
        SignedDuration::from_secs(self.0.load(Ordering::Relaxed))
    }

    /// Takes in a time that NATS has read between the local times `asked` and `answered`.
    pub(super) fn note(&self, time: Timestamp, asked: Timestamp, answered: Timestamp) {
        // A slow reply, or a process that was frozen, says little about the clocks.
        if answered.duration_since(asked).abs() >= LEAST_OFFSET {
            return;
        }
        let offset = time.duration_since(answered);
        let seconds = if offset.abs() < LEAST_OFFSET {
            0
        } else {
            offset.as_secs()
        };
        self.0.store(seconds, Ordering::Relaxed);
    }
}
