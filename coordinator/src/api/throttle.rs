//! Limits on what users ask for at once. A request past a limit is refused, and never queued.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use muster_messages::api::ApiError;
use muster_messages::failure::Code;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The most bytes of all requests in progress.
const MAX_BYTES: usize = 128 << 20;
/// What even an empty request is taken to cost.
const MIN_REQUEST_BYTES: usize = 64 << 10;
const MAX_JOBS_PER_SECOND: u32 = 100;
const MAX_RUNNING_JOBS: usize = 2000;
/// The most that the audit log takes in a minute of one user's refused or invalid requests. It is
/// about 600 of them.
const MAX_REFUSAL_BYTES_PER_MINUTE: usize = 256 << 10;

/// Admits or refuses requests and new jobs.
pub(crate) struct Throttle {
    free_bytes: Semaphore,
    window: Mutex<Window>,
}

/// The second in which new jobs are being counted.
struct Window {
    start: Instant,
    jobs: u32,
}

impl Throttle {
    pub(crate) fn new() -> Self {
        Self {
            free_bytes: Semaphore::new(MAX_BYTES),
            window: Mutex::new(Window {
                start: Instant::now(),
                jobs: 0,
            }),
        }
    }

    /// Admits a request of this size, which counts as in progress until the permit is dropped.
    pub(super) fn admit_request(&self, bytes: usize) -> Result<SemaphorePermit<'_>, ApiError> {
        let cost = bytes.clamp(MIN_REQUEST_BYTES, MAX_BYTES) as u32;
        self.free_bytes
            .try_acquire_many(cost)
            .map_err(|_| busy("the coordinator is handling too many requests"))
    }

    /// Admits a new job, given how many are running.
    pub(super) fn admit_job(&self, running: usize, now: Instant) -> Result<(), ApiError> {
        let mut window = self.window.lock();
        if now.duration_since(window.start) >= Duration::from_secs(1) {
            window.start = now;
            window.jobs = 0;
        }
        window.jobs += 1;

        if window.jobs > MAX_JOBS_PER_SECOND {
            return Err(busy(&format!(
                "more than {MAX_JOBS_PER_SECOND} jobs were submitted in one second (one job \
                 can have many hosts)"
            )));
        }
        if running >= MAX_RUNNING_JOBS {
            return Err(busy(&format!(
                "{running} jobs are unfinished, which is the limit"
            )));
        }
        Ok(())
    }
}

/// Keeps a user who may change nothing from filling the audit log with refusals.
#[derive(Default)]
pub(crate) struct RefusalLimit {
    /// By the name of a verified user. All other users share one count.
    counts: Mutex<HashMap<Option<String>, RefusalCount>>,
}

struct RefusalCount {
    start: Instant,
    bytes: usize,
    left_out: u32,
}

impl RefusalLimit {
    /// Counts a refusal of this size. If it may be stored, returns how many were left out just before it.
    pub(super) fn admit(
        &self,
        verified_user: Option<&str>,
        bytes: usize,
        now: Instant,
    ) -> Option<u32> {
        let mut counts = self.counts.lock();
        let count = counts
            .entry(verified_user.map(str::to_owned))
            .or_insert(RefusalCount {
                start: now,
                bytes: 0,
                left_out: 0,
            });
        if now.duration_since(count.start) >= Duration::from_secs(60) {
            count.start = now;
            count.bytes = 0;
        }

        if count.bytes >= MAX_REFUSAL_BYTES_PER_MINUTE {
            count.left_out = count.left_out.saturating_add(1);
            return None;
        }
        count.bytes += bytes;
        Some(std::mem::take(&mut count.left_out))
    }
}

fn busy(cause: &str) -> ApiError {
    ApiError::new(Code::SERVICE_BUSY, format!("{cause}; try again later"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_admitted_again_once_others_have_ended() {
        let throttle = Throttle::new();
        let permits: Vec<_> = (0..3000).flat_map(|_| throttle.admit_request(10)).collect();
        assert_eq!(permits.len(), 2048);

        drop(permits);
        assert!(throttle.admit_request(1 << 20).is_ok());
    }

    #[test]
    fn a_flood_of_refusals_is_counted_and_hides_no_other_users() {
        let limit = RefusalLimit::default();
        let now = Instant::now();
        let stored = (0..1000).flat_map(|_| limit.admit(Some("ana"), 1024, now));
        assert_eq!(stored.count(), 256);
        assert_eq!(limit.admit(Some("bo"), 1024, now), Some(0));

        let later = now + Duration::from_secs(60);
        assert_eq!(limit.admit(Some("ana"), 1024, later), Some(744));
        assert_eq!(limit.admit(Some("ana"), 1024, later), Some(0));
    }

    #[test]
    fn jobs_are_admitted_again_in_the_next_second() {
        let throttle = Throttle::new();
        let now = Instant::now();
        let admitted = (0..300).flat_map(|_| throttle.admit_job(0, now)).count();
        assert_eq!(admitted, 100);

        let later = now + Duration::from_secs(1);
        assert!(throttle.admit_job(1999, later).is_ok());
        assert!(throttle.admit_job(2000, later).is_err());
    }
}
