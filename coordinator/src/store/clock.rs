//! The clock by which claims are timed.

use std::sync::Arc;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// A smaller difference is taken for the delay of a reply. It is far less than a claim lasts.
const OFFSET_TOLERANCE: SignedDuration = SignedDuration::from_secs(3);

/// The clock of NATS, as far as it is known. Clones share it.
///
/// One coordinator may renew a claim, and another expire it, so they need one clock. All other times
/// are by the coordinator's own, so that a wrong clock on the NATS server can't move a window.
///
/// Between two readings it goes by the monotonic clock, so setting the coordinator's ends no claim.
#[derive(Clone, Default)]
pub(crate) struct ClaimClock {
    last_reading: Arc<Mutex<Option<(Timestamp, Instant)>>>,
}

impl ClaimClock {
    pub(crate) fn now(&self) -> Timestamp {
        let reading = *self.last_reading.lock();
        let time = reading.and_then(|(time, read)| time.checked_add(read.elapsed()).ok());
        time.unwrap_or_else(Timestamp::now)
    }

    /// Returns how far this clock is ahead of the coordinator's, in whole seconds.
    pub(crate) fn offset(&self) -> SignedDuration {
        SignedDuration::from_secs(self.now().duration_since(Timestamp::now()).as_secs())
    }

    /// Takes in a time that NATS has just sent, in answer to a request of the time `asked`.
    pub(super) fn note(&self, time: Timestamp, asked: Instant) {
        // A slow reply, or a process that was frozen, says little about the clocks.
        if asked.elapsed() >= OFFSET_TOLERANCE.unsigned_abs() {
            return;
        }
        let own_time = Timestamp::now();
        let is_same = time.duration_since(own_time).abs() < OFFSET_TOLERANCE;
        *self.last_reading.lock() = Some((if is_same { own_time } else { time }, Instant::now()));
    }
}
