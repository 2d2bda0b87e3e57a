//! Decides how many bytes a sender may have in flight.
//!
//! A session shares its connection with heartbeats and with jobs, which wait behind whatever it has
//! queued. No fixed window suits both a fast link and a slow one. So the window is what the link
//! has been seen to deliver in one round trip plus [`QUEUE_DELAY`].

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The largest window. It bounds the receiver's memory.
pub(super) const MAX_BYTES: u64 = 1 << 20;
/// One frame, since many sessions may start at once on a slow link.
const INITIAL_BYTES: u64 = 16 << 10;
const MIN_BYTES: u64 = 4 << 10;
/// The most that the window is multiplied by in one round trip.
const MAX_GROWTH: u64 = 4;

/// How long a session may delay other traffic.
const QUEUE_DELAY: Duration = Duration::from_millis(250);
/// A longer round trip is blamed on other sessions' queues, so that their delays do not add up.
const MAX_BASE_ROUND_TRIP: Duration = Duration::from_secs(1);

/// The sender's record of what the receiver has not acknowledged.
pub(super) struct Window {
    size: u64,
    sent: u64,
    acknowledged: u64,
    unacknowledged: VecDeque<SentFrame>,
    /// The shortest round trip so far.
    base_round_trip: Duration,
}

struct SentFrame {
    at: Instant,
    /// The bytes that had been sent, up to its end.
    end: u64,
    /// How many of those were unacknowledged at the time.
    in_flight: u64,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            size: INITIAL_BYTES,
            sent: 0,
            acknowledged: 0,
            unacknowledged: VecDeque::new(),
            base_round_trip: MAX_BASE_ROUND_TRIP,
        }
    }

    /// Returns whether another frame may be sent. That frame may end past the window.
    pub(super) fn has_room(&self) -> bool {
        self.in_flight() < self.size
    }

    pub(super) fn on_sent(&mut self, bytes: u64, now: Instant) {
        self.sent += bytes;
        self.unacknowledged.push_back(SentFrame {
            at: now,
            end: self.sent,
            in_flight: self.in_flight(),
        });
    }

    /// Takes in the number of bytes that the receiver has consumed in all.
    pub(super) fn on_acknowledged(&mut self, total: u64, now: Instant) {
        while let Some(frame) = self.unacknowledged.pop_front_if(|frame| frame.end <= total) {
            self.acknowledged = frame.end;
            self.resize(frame.in_flight, now - frame.at);
        }
    }

    fn in_flight(&self) -> u64 {
        self.sent - self.acknowledged
    }

    /// Adapts the window to the fact that `bytes` were delivered within `round_trip`.
    fn resize(&mut self, bytes: u64, round_trip: Duration) {
        self.base_round_trip = self.base_round_trip.min(round_trip);
        let target = self.base_round_trip + QUEUE_DELAY;
        let deliverable = (bytes as f64 * target.div_duration_f64(round_trip)) as u64;

        // A sender with little to send says nothing about the link, so only a delay shrinks it.
        let size = if round_trip > target {
            self.size.min(deliverable)
        } else {
            self.size.max(deliverable.min(bytes * MAX_GROWTH))
        };
        self.size = size.clamp(MIN_BYTES, MAX_BYTES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME_BYTES: u64 = 16 << 10;
    const FRAMES: u32 = 2000;

    /// Simulates sessions that send all they can over one link.
    ///
    /// Returns the share of the link that they use from their start on, and the longest wait in its
    /// queue.
    fn simulate(sessions: usize, bytes_per_second: f64, round_trip_ms: u64) -> (f64, Duration) {
        let frame_time = Duration::from_secs_f64(FRAME_BYTES as f64 / bytes_per_second);
        let round_trip = Duration::from_millis(round_trip_ms);
        let mut windows: Vec<_> = (0..sessions).map(|_| Window::new()).collect();

        let start = Instant::now();
        let mut now = start;
        let mut link_is_free = start;
        let mut longest_wait = Duration::ZERO;
        let mut acknowledgments = VecDeque::new();
        for _ in 0..FRAMES {
            for (session, window) in windows.iter_mut().enumerate() {
                while window.has_room() {
                    window.on_sent(FRAME_BYTES, now);
                    link_is_free = link_is_free.max(now) + frame_time;
                    longest_wait = longest_wait.max(link_is_free - now);
                    acknowledgments.push_back((link_is_free + round_trip, session, window.sent));
                }
            }

            let (at, session, total) = acknowledgments.pop_front().unwrap();
            now = at;
            windows[session].on_acknowledged(total, now);
        }
        let used = (frame_time * FRAMES).div_duration_f64(now - start);
        (used, longest_wait)
    }

    #[test]
    fn sessions_fill_a_link_and_keep_its_queue_short() {
        for (sessions, bytes_per_second, round_trip_ms, longest_wait_ms) in [
            (1, 32e3, 100, 1600),
            (1, 250e3, 50, 500),
            (1, 1e6, 600, 700),
            (1, 12e6, 30, 100),
            (10, 250e3, 50, 1700),
        ] {
            let (used, longest_wait) = simulate(sessions, bytes_per_second, round_trip_ms);

            let case = format!("{sessions} at {bytes_per_second} B/s: {used}, {longest_wait:?}");
            assert!(used > 0.85, "{case}");
            assert!(longest_wait.as_millis() < longest_wait_ms, "{case}");
        }
    }

    #[test]
    fn acknowledging_more_than_was_sent_buys_no_room() {
        let mut window = Window::new();
        let now = Instant::now();
        window.on_acknowledged(u64::MAX, now);
        window.on_sent(INITIAL_BYTES, now);

        assert!(!window.has_room());
    }
}
